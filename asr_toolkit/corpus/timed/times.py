"""A text with its times, and times as people write them."""

import re
from typing import NamedTuple

_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")


class TimedText(NamedTuple):
    start: float  # seconds
    end: float
    text: str
    speaker: str = ""  # empty if the file doesn't say
    tier: str = ""
    parent: str = ""  # the tier that this one's tier depends on, in ELAN


def seconds_in(cell: str) -> float:
    """From 75.5, 75,5, 1:15.5 or 0:01:15.500."""
    if clock := _CLOCK.fullmatch(cell):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
        return round(3600 * hours + 60 * minutes + seconds, 6)
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        raise ValueError(f"expected a time in seconds, such as 75.5, not {cell!r:.60}") from None
