"""Times and texts parted by tabs: ELAN's export, and Audacity's labels."""

import csv
import math
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from asr_toolkit.corpus.timed.times import TimedText, seconds_in
from asr_toolkit.errors import UserError

_TIME = re.compile(r"\d+([:.,]\d+)*")
_TWO_TIMES = re.compile(r'(^|\t)"?\d[\d:.,]*[ "]*\t[ "]*\d[\d:.,]*[ "]*\t', re.MULTILINE)
# ELAN's note of the media file, and Audacity's frequencies.
_NO_LABEL = re.compile(r'"?#file|\\\t')
_FRAMES = re.compile(r"(\d+:){3}\d+")  # a video's time code, which ELAN adds to other forms
_SHORTEST = 0.1  # seconds: if no text is longer, the times were misread

_Row = list[str]


def read_labels(path: Path, text: str) -> list[TimedText] | None:
    """None if the text has no such times.

    A row is `[tier, [participant]], start, end, [duration], text`, with each time in one or
    more forms. Under a header, each tier may have a column instead.
    """
    if not _TWO_TIMES.search(text):
        return None
    lines = [line for line in text.split("\n") if line.strip() and not _NO_LABEL.match(line)]
    rows = [[cell.strip() for cell in _cells(line)] for line in lines]
    header = rows.pop(0) if rows and not any(map(_TIME.fullmatch, rows[0])) else []
    width = max(map(len, rows), default=0)
    rows = [row + [""] * (width - len(row)) for row in rows]
    is_time = [all(_TIME.fullmatch(row[place]) for row in rows) for place in range(width - 1)]
    # A tier or a participant may be a number, so the times may start later than they seem to.
    for first in range(3):
        count = len(list(takewhile(bool, is_time[first:])))
        if spans := _spans([row[first : first + count] for row in rows]):
            break
    else:
        raise UserError(
            f"{path}: its lines hold times, but not a start and a later end in the same columns "
            "of each. From ELAN, export the begin and end times as ss.msec, or give the .eaf file."
        )
    after = first + count
    columns = {after: ""}
    if header and not first:
        names = enumerate(header[after:width], start=after)
        columns = {place: name for place, name in names if name not in ("File", "Filepath")}
    return [
        TimedText(*span, row[place], row[1] if first > 1 else "", row[0] if first else tier)
        for row, span in zip(rows, spans, strict=True)
        for place, tier in columns.items()
    ]


def _cells(line: str) -> _Row:
    """A spreadsheet quotes cells, but in ELAN's own files a quote is text."""
    try:
        return next(csv.reader([line], delimiter="\t", strict=True))
    except csv.Error:
        return line.split("\t")


def _spans(rows: Sequence[_Row]) -> list[tuple[float, float]]:
    """Starts and ends from the columns of times, if one way of reading fits them all."""
    try:
        columns = [_seconds(column) for column in zip(*rows, strict=True)]
    except ValueError:
        return []
    for kinds in (3, 2):  # with and without durations
        forms, rest = divmod(len(columns), kinds)
        if rest or not forms:
            continue
        starts, ends = columns[0], columns[forms]
        lengths = [end - start for start, end in zip(starts, ends, strict=True)]
        expected = [each for each in (starts, ends, lengths)[:kinds] for _ in range(forms)]
        if all(map(_agree, columns, expected)) and min(lengths) >= 0 and max(lengths) > _SHORTEST:
            return list(zip(starts, ends, strict=True))
    return []


def _seconds(column: Sequence[str]) -> list[float]:
    """ELAN writes seconds with a point, and milliseconds without."""
    if all(cell.isdigit() for cell in column):
        return [int(cell) / 1000 for cell in column]
    return [math.nan if _FRAMES.fullmatch(cell) else seconds_in(cell) for cell in column]


def _agree(column: Sequence[float], expected: Sequence[float]) -> bool:
    """A spreadsheet drops the point of whole seconds, which then look like milliseconds."""
    return any(
        not any(abs(scale * a - b) > 0.002 for a, b in zip(column, expected, strict=True))
        for scale in (1, 1000)
    )
