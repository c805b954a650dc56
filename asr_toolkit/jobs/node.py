"""The part of a runner that runs inside a queued job, between the scheduler and the command."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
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
    orders = Orders(**json.load(sys.stdin))
    supervisor = _Supervisor(signal.SIGUSR1, orders.warn_after)
    index = orders.indices[_number(orders.task_variables) - 1 if len(orders.indices) > 1 else 0]
    status_file = Path(orders.status_folder, str(index))
    saved_mark = status_file.with_suffix(".saved")
    for stale in (status_file, saved_mark):  # of an earlier run that the scheduler requeued
        stale.unlink(missing_ok=True)

    wrapper, environment = slurm.on_every_node() if orders.nodes > 1 else ([], {})
    if orders.command[0] == "srun":  # ESPnet's launcher brings its own.
        wrapper = []
    if wrapper:
        wrapper += [*PYTHON, "copy", str(saved_mark)]
    request = Request(orders.log, orders.command, orders.variable)
    cores = _number(orders.cores_variables)
    task = Task(request.log_of(index), request.command_of(index), cores, environment, wrapper)
    status = supervisor.wait(task.process, is_srun=bool(wrapper))
    if status == 0 and saved_mark.exists():
        status = EXIT_RESUBMIT
    if status == EXIT_RESUBMIT:
        time.sleep(0.5)  # A cancellation may have reached the command before this process.
    stop_signal = next(iter(supervisor.stops), 0)
    status = task.finish(stop_signal, status)
    write_json(status_file, asdict(Result(status, was_stopped=bool(stop_signal))))
    return 1 if status else 0  # Never the command's own: Grid Engine acts on 99 and 100.


def run_copy(saved_mark: str, command: Sequence[str]) -> int:
    """Run one node's copy of a command, under `srun -K`.

    That kills every node when one fails, so a copy that saved its work must not look as if it had
    failed: the others may still be saving theirs.
    """
    supervisor = _Supervisor(slurm.NODE_WARNING)
    status = supervisor.wait(subprocess.Popen(command))
    if status != EXIT_RESUBMIT:
        return status or int(bool(supervisor.stops))
    Path(saved_mark).touch()
    return 0


def _number(variables: Sequence[str]) -> int:
    values = (os.environ.get(name, "") for name in variables)
    return next((int(value) for value in values if value.isdigit()), 1)


class _Supervisor:
    """Catches the scheduler's signals and passes them on to the command."""

    def __init__(self, warning: int, warn_after: float | None = None) -> None:
        self.stops = processes.catch(*_STOP_SIGNALS)
        self._warnings = processes.catch(signal.SIGUSR1, warning)
        self._warn_time = time.monotonic() + (float("inf") if warn_after is None else warn_after)

    def wait(self, process: subprocess.Popen[bytes], *, is_srun: bool = False) -> int:
        warned = stopped = False
        while True:
            with suppress(subprocess.TimeoutExpired):
                return shell_status(process.wait(timeout=0.25))
            is_due = self._warnings or time.monotonic() > self._warn_time
            if is_srun:  # It answers TERM by killing the copies, so they are only ever warned.
                if is_due or self.stops:
                    slurm.warn_every_node()
                    time.sleep(2)
            elif self.stops and not stopped:
                processes.send(processes.family([process.pid]), signal.SIGTERM)
                stopped = True
            elif is_due and not warned:
                warned = _warn(process.pid)


def _warn(pid: int) -> bool:
    """Whether any process took the warning.

    USR1 would kill one that has no handler. That one may finish in the time that is left, or it may
    be a trainer that is still starting.
    """
    listeners = [p for p in processes.family([pid]) if processes.handles(p, signal.SIGUSR1)]
    processes.send(listeners, signal.SIGUSR1)
    return bool(listeners)
