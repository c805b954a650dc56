"""Faults in a corpus are gathered, so that one run shows them all."""

from collections.abc import Sequence
from typing import NamedTuple

from asr_toolkit.errors import UserError

_MOST_SHOWN = 20


class Fault(NamedTuple):
    where: str  # a file and line, or an utterance
    message: str

    def __str__(self) -> str:
        return f"{self.where}: {self.message}"


def listing(faults: Sequence[Fault]) -> str:
    """The first faults, one a line, and how many more there are."""
    lines = [f"  {fault}" for fault in faults[:_MOST_SHOWN]]
    if len(faults) > _MOST_SHOWN:
        lines.append(f"  and {len(faults) - _MOST_SHOWN} more")
    return "\n".join(lines)


def refuse(faults: Sequence[Fault], advice: str = "") -> None:
    """Raise one error for all of `faults`, if there are any."""
    if len(faults) == 1:
        raise UserError(f"{faults[0]} {advice}".strip())
    if faults:
        raise UserError(f"{len(faults)} faults:\n{listing(faults)}\n{advice}".strip())
