"""What the waiting loop needs from a place that runs jobs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Protocol


class Phase(Enum):
    PENDING = "pending"
    RUNNING = "running"
    DONE = "done"
    SAVED = "saved"  # it saved its work and asks to be submitted again
    FAILED = "failed"


@dataclass(frozen=True)
class State:
    phase: Phase
    reason: str = ""

    @property
    def has_ended(self) -> bool:
        return self.phase not in (Phase.PENDING, Phase.RUNNING)


class Backend(Protocol):
    def describe(self, indices: Sequence[int]) -> str:
        """The command lines that `submit` would run."""

    def submit(self, indices: Sequence[int]) -> None:
        """Start these jobs, once those of the previous call have ended."""

    def poll(self) -> dict[int, State]:
        """The state of each job of the last `submit`."""

    def stop(self, in_a_hurry: Callable[[], bool]) -> None:
        """End whatever is left of the last `submit`."""
