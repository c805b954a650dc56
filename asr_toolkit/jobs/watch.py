"""Follows one submitted job, and judges how each of its tasks ended.

No scheduler's word that a task went well can be trusted, so one passes only by its status file.
A status file can't tell a time limit from a cancellation, so the scheduler is asked too.
"""

import os
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from asr_toolkit.errors import EXIT_RESUBMIT
from asr_toolkit.files import read_json
from asr_toolkit.jobs import logs
from asr_toolkit.jobs.backend import Phase, State
from asr_toolkit.jobs.node import Result
from asr_toolkit.jobs.request import Request
from asr_toolkit.jobs.scheduler import Report, Scheduler, SchedulerError, Seen

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.25, 15  # seconds between questions to the scheduler
_SILENCE_FACTOR = 30  # a scheduler may be silent for this many times --status-wait
_UNLISTED = Report(Seen.EXITED, "the scheduler no longer lists it")
_ALIVE = {Seen.PENDING: Phase.PENDING, Seen.RUNNING: Phase.RUNNING}


class Watch:
    def __init__(
        self,
        scheduler: Scheduler,
        request: Request,
        job: str,
        indices: Sequence[int],
        status_folder: Path,
        script_output: Path,
    ) -> None:
        self._scheduler, self._request, self._job = scheduler, request, job
        self._folder, self._output = status_folder, script_output
        self._states = dict.fromkeys(indices, State(Phase.PENDING))
        self._started_at: dict[int, float] = {}
        self._ended_at: dict[int, float] = {}  # when the scheduler first said that a task was over
        self._files: set[str] = set()
        self._asked = self._answered = self._changed = self._listed = time.monotonic()

    def poll(self) -> dict[int, State]:
        now = time.monotonic()
        if now - self._listed < _SHORTEST_PAUSE:
            return self._states
        self._listed = now
        files = set(os.listdir(self._folder)) if self._folder.is_dir() else set()  # noqa: PTH208
        if files != self._files:
            self._files = files
            # Only the last file is a reason to hurry: a large array would be asked about nonstop.
            if all(state.has_ended or str(i) in files for i, state in self._states.items()):
                self._changed = now
        if now - self._asked >= min(_LONGEST_PAUSE, (now - self._changed) / 4):
            self._ask()
            self._asked = time.monotonic()
        return self._states

    def _ask(self) -> None:
        open_tasks = {t: i for t, i in enumerate(self._states, 1) if not self._states[i].has_ended}
        try:
            reports = self._scheduler.query(self._job)
        except SchedulerError as error:
            self._bear_silence(list(open_tasks.values()), str(error))
            return
        self._answered = time.monotonic()
        results = {index: self._result(index) for index in open_tasks.values()}
        unexplained = [i for task, i in open_tasks.items() if task not in reports]
        if any(result is None or result.was_stopped for result in map(results.get, unexplained)):
            with suppress(SchedulerError):
                reports = self._scheduler.history(self._job) | reports
        for task, index in open_tasks.items():
            self._settle(index, self._judge(index, reports.get(task, _UNLISTED), results[index]))
        if any(results[index] is None for index in self._ended_at if index in results):
            self._refresh_folder()

    def _judge(self, index: int, report: Report, result: Result | None) -> State:
        if report.seen in _ALIVE:
            self._ended_at.pop(index, None)
            return State(_ALIVE[report.seen], report.reason)
        if report.seen is Seen.LOST:
            return State(Phase.FAILED, report.reason)
        if result is None:
            now = time.monotonic()
            if now - self._ended_at.setdefault(index, now) < self._request.status_wait:
                return State(Phase.RUNNING, "ended; waiting for its status file")
            return State(Phase.FAILED, f"it left no status, and {report.reason}")
        if result.status == EXIT_RESUBMIT and not (result.was_stopped and report.may_be_cancelled):
            return State(Phase.SAVED)
        if result.was_stopped or (report.seen is Seen.EVICTED and result.status):
            return State(Phase.FAILED, f"it was stopped, and {report.reason}")
        return State(Phase.FAILED if result.status else Phase.DONE, f"exit status {result.status}")

    def _bear_silence(self, indices: list[int], error: str) -> None:
        """Jobs outlast a scheduler's restart, so one whose log still grows is not given up."""
        patience = _SILENCE_FACTOR * self._request.status_wait
        for index in indices:
            log = self._request.log_of(index)
            is_quiet = not log.exists() or time.time() - log.stat().st_mtime > patience
            if self._result(index) == Result(0, was_stopped=False):
                self._settle(index, State(Phase.DONE))
            elif is_quiet and time.monotonic() - self._answered > patience:
                reason = f"the scheduler hasn't answered for {patience} s: {error}"
                self._settle(index, State(Phase.FAILED, reason))
            else:
                self._settle(
                    index, State(self._states[index].phase, "no answer from the scheduler")
                )

    def _result(self, index: int) -> Result | None:
        try:
            return Result(**read_json(self._folder / str(index)))
        except OSError:  # not there yet, or a stale NFS handle
            return None

    def _refresh_folder(self) -> None:
        """Writing to a folder makes an NFS client forget what it knew to be missing there."""
        self._folder.mkdir(exist_ok=True)
        (self._folder / "refresh").touch()
        (self._folder / "refresh").unlink()

    def _settle(self, index: int, state: State) -> None:
        self._states[index] = state
        now = time.monotonic()
        if state.phase is Phase.RUNNING:
            self._started_at.setdefault(index, now)
        if state.phase is not Phase.FAILED:
            return
        log = self._request.log_of(index)
        if not logs.final_status(log):  # The log must tell of a failure that the task could not.
            logs.add_notes(log, *logs.tail(self._output, 10), f"Job {self._job}: {state.reason}")
            seconds = self._ended_at.get(index, now) - self._started_at.get(index, now)
            logs.add_footer(log, max(0, seconds), self._request.count("num_threads", 1), 1)

    def close(self, in_a_hurry: Callable[[], bool]) -> bool:
        """Cancel what may still be queued and wait for it to go. Returns whether it went."""
        if any(state.phase not in (Phase.DONE, Phase.SAVED) for state in self._states.values()):
            deadline = time.monotonic() + self._request.status_wait
            while not self._cancel():
                if in_a_hurry() or time.monotonic() > deadline:
                    print(f"Job {self._job} may still be in the queue.", file=sys.stderr)
                    return False
                time.sleep(0.5)
        shutil.rmtree(self._folder, ignore_errors=True)
        return True

    def _cancel(self) -> bool:
        """Whether nothing is left running."""
        with suppress(SchedulerError):  # as when the job has gone already
            self._scheduler.cancel(self._job)
        with suppress(SchedulerError):
            return not self._scheduler.is_queued(self._job)
        return False
