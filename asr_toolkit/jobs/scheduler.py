"""What a scheduler's adapter provides, and the helpers that the adapters share."""

import re
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

_ANSWER_SECONDS = 120


class SchedulerError(Exception):
    """A scheduler's command failed. The message is what it printed."""


class Seen(Enum):
    """Where a scheduler says that a task is."""

    PENDING = auto()
    RUNNING = auto()
    EXITED = auto()  # its script came to an end, so its status file tells how it went
    EVICTED = auto()  # ended by a time limit or pre-emption
    LOST = auto()  # cancelled, killed, or never going to start


@dataclass(frozen=True)
class Report:
    seen: Seen
    reason: str = ""
    may_be_cancelled: bool = True  # False when the scheduler rules that out


@dataclass(frozen=True)
class Submission:
    name: str
    tasks: int  # more than one make an array, numbered from 1
    at_once: int  # 0 for no limit
    nodes: int
    queue: str


class Scheduler(ABC):
    queue_file: str  # where a site's rules are looked for
    default_rules: str
    task_variables: tuple[str, ...]  # where a task of an array finds its number
    cores_variables: tuple[str, ...]  # where a job finds how many cores it was given
    id_pattern: str  # its first group is the job's id, in a line that the submit command printed

    @abstractmethod
    def submit_command(self, words: list[str], submission: Submission) -> list[str]:
        """The site's and the user's `words`, completed up to the script's name."""

    def submit(self, command: list[str]) -> str:
        return ask(*command)

    @abstractmethod
    def query(self, job: str) -> dict[int, Report]:
        """A report on each task that the scheduler still lists. A plain job is task 1."""

    @abstractmethod
    def cancel(self, job: str) -> None: ...

    def is_queued(self, job: str) -> bool:
        return any(r.seen in (Seen.PENDING, Seen.RUNNING) for r in self.query(job).values())

    def history(self, job: str) -> dict[int, Report]:
        """Reports on tasks that are no longer listed, from a source too slow to ask routinely."""
        return {}

    def warn_after(self, words: Sequence[str]) -> float | None:
        """When the job must warn its command of the time limit, if the scheduler won't."""
        return None


def ask(*command: str, gone: str = "") -> str:
    """A scheduler command's output, or nothing if its complaint matches `gone`."""
    try:
        # In its own session, so that Ctrl-C can't end a submission before its id is known.
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_ANSWER_SECONDS,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SchedulerError(str(error)) from None
    if done.returncode:
        said = (done.stderr + done.stdout).strip()
        if gone and re.search(gone, said):
            return ""
        raise SchedulerError(said or f"{command[0]} exited with status {done.returncode}")
    return done.stdout


def warning_margin(limit: float | None) -> float:
    """Seconds before the time limit at which a command is told to save its work."""
    return min(180, limit / 4) if limit else 180
