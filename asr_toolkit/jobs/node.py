"""The part of a runner that runs inside a queued job, between the scheduler and the command."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from asr_toolkit.errors import EXIT_RESUBMIT
from asr_toolkit.files import write_json
from asr_toolkit.jobs import processes, slurm
from asr_toolkit.jobs.request import Request
from asr_toolkit.jobs.task import Task, shell_status

# Starts this package with the standard library alone, whatever the job's environment holds.
PYTHON = [sys.executable, "-I", "-S", "-X", "utf8", str(Path(__file__).with_name("__main__.py"))]
# USR2 is what Grid Engine's -notify sends before it kills a job.
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR2)


@dataclass(frozen=True)
class Orders:
    """What a job script tells its tasks."""

    log: str
    command: list[str]
    variable: str
    indices: list[int]  # the scheduler's task K runs indices[K - 1]
    status_folder: str
    nodes: int
    warn_after: float | None
    task_variables: Sequence[str]
    cores_variables: Sequence[str]


@dataclass(frozen=True)
class Result:
    """What a task leaves in its status file, which is named after its index."""

    status: int
    was_stopped: bool  # by the scheduler or a person, as opposed to warned


def run_task() -> int:
    """Run this task of the orders on standard input."""
    start = time.monotonic()
    stops, warnings = processes.catch(*_STOP_SIGNALS), processes.catch(signal.SIGUSR1)
    orders = Orders(**json.load(sys.stdin))
    index = orders.indices[_number(orders.task_variables) - 1 if len(orders.indices) > 1 else 0]
    status_file = Path(orders.status_folder, str(index))
    saved_mark = status_file.with_suffix(".saved")
    for stale in (status_file, saved_mark):  # of an earlier run that the scheduler requeued
        stale.unlink(missing_ok=True)

    wrapper, environment = slurm.on_every_node() if orders.nodes > 1 else ([], {})
    if wrapper:
        wrapper += [*PYTHON, "copy", str(saved_mark)]
    request = Request(orders.log, orders.command, orders.variable)
    cores = _number(orders.cores_variables)
    task = Task(request.log_of(index), request.command_of(index), cores, environment, wrapper)
    warn_time = None if orders.warn_after is None else start + orders.warn_after
    status = _supervise(task.process, stops, warnings, warn_time)
    if status == 0 and saved_mark.exists():
        status = EXIT_RESUBMIT
    if status == EXIT_RESUBMIT:
        time.sleep(0.5)  # A cancellation may have reached the command before this process.
    status = task.finish(stops[0] if stops else 0, status)
    write_json(status_file, asdict(Result(status, was_stopped=bool(stops))))
    return 1 if status else 0  # Never the command's own: Grid Engine acts on 99 and 100.


def run_copy(saved_mark: str, command: Sequence[str]) -> int:
    """Run one node's copy of a command, under `srun -K`.

    That kills every node when one fails, so a copy that saved its work must not look as if it had
    failed: the others may still be saving theirs.
    """
    stops, warnings = processes.catch(*_STOP_SIGNALS), processes.catch(signal.SIGUSR1)
    status = _supervise(subprocess.Popen(command), stops, warnings, None)
    if status != EXIT_RESUBMIT:
        return status
    Path(saved_mark).touch()
    return 0


def _number(variables: Sequence[str]) -> int:
    values = (os.environ.get(name, "") for name in variables)
    return next((int(value) for value in values if value.isdigit()), 1)


def _supervise(
    process: subprocess.Popen[bytes], stops: list[int], warnings: list[int], warn_time: float | None
) -> int:
    """Wait for the command. A scheduler itself stops all of a job, but warns only this process."""
    warned = False
    while True:
        try:
            return shell_status(process.wait(timeout=0.25))
        except subprocess.TimeoutExpired:
            pass
        is_due = stops or warnings or (warn_time is not None and time.monotonic() > warn_time)
        if is_due and not warned:
            # USR1 would kill a command that has no handler. It may finish in the time that is
            # left, or it may be a trainer that is still starting, so keep looking.
            members = processes.family([process.pid])
            listeners = [pid for pid in members if processes.handles(pid, signal.SIGUSR1)]
            processes.send(listeners, signal.SIGUSR1)
            warned = bool(listeners)
