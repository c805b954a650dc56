"""Runs jobs on this machine, sharing out its cores and GPUs."""

import os
import shutil
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Sequence

from asr_toolkit.errors import EXIT_RESUBMIT, UserError
from asr_toolkit.jobs import processes
from asr_toolkit.jobs.backend import Phase, State
from asr_toolkit.jobs.request import Request
from asr_toolkit.jobs.shell import command_line
from asr_toolkit.jobs.task import Task

_SECONDS_TO_SAVE = 60  # between TERM and KILL


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _visible_gpus() -> list[str]:
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [
            gpu for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if gpu not in ("", "-1")
        ]
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    return [str(n) for n in range(sum(line.startswith("GPU ") for line in listing.splitlines()))]


class Local:
    def __init__(self, request: Request) -> None:
        if request.count("num_nodes", 1) > 1:
            raise UserError("run.pl uses one machine. --num-nodes needs Slurm (slurm.pl).")
        self._request = request
        self._states: dict[int, State] = {}
        self._waiting: deque[int] = deque()
        self._running: dict[int, tuple[Task, dict[str, str]]] = {}
        self._free_seats: list[dict[str, str]] = []  # a seat is its job's environment
        self._threads = 1

    def describe(self, indices: Sequence[int]) -> str:
        request = self._request
        return "\n".join(
            f"{command_line(request.command_of(index))}  # log: {request.log_of(index)}"
            for index in indices
        )

    def submit(self, indices: Sequence[int]) -> None:
        cores, request = usable_cores(), self._request
        at_once = request.count("max_jobs_run", max(1, cores // request.count("num_threads", 1)))
        self._free_seats = self._seats(min(at_once, len(indices)))
        share = max(1, cores // len(self._free_seats))
        self._threads = min(share, request.count("num_threads", share))
        self._waiting = deque(indices)
        self._states = dict.fromkeys(indices, State(Phase.PENDING))

    def _seats(self, most: int) -> list[dict[str, str]]:
        wanted = self._request.count("gpu", 0)
        gpus = _visible_gpus() if wanted else []
        if not gpus:
            return [{} for _ in range(most)]
        # With too few GPUs one job at a time sees them all, and decides whether they will do.
        starts = range(0, max(1, len(gpus) - wanted + 1), wanted)[:most]
        return [{"CUDA_VISIBLE_DEVICES": ",".join(gpus[at : at + wanted])} for at in starts]

    def poll(self) -> dict[int, State]:
        for index, (task, seat) in list(self._running.items()):
            if task.process.poll() is not None:
                del self._running[index]
                self._free_seats.append(seat)
                status = task.finish()
                phase = {0: Phase.DONE, EXIT_RESUBMIT: Phase.SAVED}.get(status, Phase.FAILED)
                self._states[index] = State(phase, f"exit status {status}")
        while self._waiting and self._free_seats:
            index, seat = self._waiting.popleft(), self._free_seats.pop(0)
            log, command = self._request.log_of(index), self._request.command_of(index)
            self._running[index] = Task(log, command, self._threads, seat), seat
            self._states[index] = State(Phase.RUNNING)
        return self._states

    def stop(self, in_a_hurry: Callable[[], bool]) -> None:
        tasks = [task for task, _ in self._running.values()]
        if not tasks:
            return
        members = processes.family(task.process.pid for task in tasks)
        processes.send(members, signal.SIGTERM)
        deadline = time.monotonic() + _SECONDS_TO_SAVE
        while time.monotonic() < deadline and not in_a_hurry():
            members = processes.family(filter(processes.is_alive, members))
            if not members and all(task.process.poll() is not None for task in tasks):
                break
            time.sleep(0.05)
        processes.send(members, signal.SIGKILL)
        for task in tasks:
            task.process.kill()
            task.finish(stop_signal=signal.SIGTERM)
