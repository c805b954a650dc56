"""How a delimited table is laid out: its delimiter, its header and its columns."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from asr_toolkit.corpus.finding import split_audio_name
from asr_toolkit.corpus.importers.columns import (
    find_columns,
    names_a_column,
    numbered_columns,
    recognised_columns,
)
from asr_toolkit.corpus.settings import TableSettings
from asr_toolkit.errors import UserError

_DELIMITERS = "|\t;,"
_HEADER_WITHIN = 50  # lines that aren't blank
_LINE = re.compile(r"[^\n]*\n|[^\n]+")

_Top = list[tuple[int, list[str]]]  # a table's first rows, each with its line


class Layout(NamedTuple):
    delimiter: str
    first_line: int
    width: int
    columns: dict[str, int]
    header: list[str] | None = None


def lines_of(text: str) -> Iterator[str]:
    """With their ends, and without a second copy of the text."""
    return (line.group() for line in _LINE.finditer(text))


def trimmed(cells: list[str]) -> list[str]:
    """Without the padding that spreadsheets add: spaces around cells, and empty last cells."""
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def find_layout(
    path: Path, text: str, settings: TableSettings, is_audio: Callable[[str], bool]
) -> Layout:
    """`is_audio` tells whether a cell names a file that exists."""
    tops = {delimiter: _top_rows(text, delimiter) for delimiter in _DELIMITERS}
    if layout := _with_header(path, tops, settings):
        return layout
    for delimiter, top in tops.items():
        if layout := _without_header(delimiter, top, settings, is_audio):
            if (needed := max(layout.columns.values()) + 1) > layout.width:
                raise UserError(f"{path} has {layout.width} columns, not {needed}.")
            return layout
    # The widest row is the likeliest header. If a column is lacking, this names those it has.
    rows = [row for top in tops.values() for row in top]
    number, cells = max(rows, key=lambda row: (len(row[1]), -row[0]), default=(1, []))
    find_columns(cells, settings, f"{path}:{number}")
    raise UserError(f"{path}: no audio file in its first rows exists. Check --audio-dir.")


def _top_rows(text: str, delimiter: str) -> _Top:
    """Each line is parsed alone, so that a quote in a title can't swallow the header."""
    rows = []
    lines = (each for each in enumerate(lines_of(text), start=1) if each[1].strip())
    for number, line in islice(lines, _HEADER_WITHIN):
        with suppress(csv.Error):
            cells = trimmed(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
            if len(cells) > 1:
                rows.append((number, cells))
    return rows


def _with_header(path: Path, tops: dict[str, _Top], settings: TableSettings) -> Layout | None:
    found = [
        (number, -len(columns), delimiter, cells)
        for delimiter, top in tops.items()
        for number, cells in top
        if (columns := recognised_columns(cells, settings)).keys() & {"audio", "text"}
        and (columns | numbered_columns(settings)).keys() >= {"audio", "text"}
        and not any(split_audio_name(cell)[1] for cell in cells)
    ]
    if not found:
        return None
    number, _, delimiter, header = min(found)
    columns = find_columns(header, settings, f"{path}:{number}")
    return Layout(delimiter, number, len(header), columns, header)


def _without_header(
    delimiter: str, top: _Top, settings: TableSettings, is_audio: Callable[[str], bool]
) -> Layout | None:
    """Columns given by number, `audio,text`, or LJSpeech's `id|text|normalised text`."""
    numbered = numbered_columns(settings)
    audio = numbered.get("audio", 0)
    rows = {number: cells for number, cells in top if len(cells) > audio}
    if not (sound := {number: cells for number, cells in rows.items() if is_audio(cells[audio])}):
        return None
    width = len(next(iter(sound.values())))
    if "text" in numbered:  # a row above every file's name is a header
        named = [number for number, cells in rows.items() if split_audio_name(cells[audio])[1]]
        return Layout(delimiter, min([*sound, *named]), width, {"audio": audio, **numbered})
    first = min(rows)
    has_unknown_header = first not in sound and delimiter != "|"
    if has_unknown_header or names_a_column(settings):
        return None
    if delimiter == "|":  # LJSpeech's last column may be empty
        width = max(map(len, sound.values()))
    if width == 2:
        return Layout(delimiter, first, width, {"audio": 0, "text": 1})
    if width == 3 and _third_column_is_text(list(sound.values())):
        return Layout(delimiter, first, width, {"audio": 0, "raw text": 1, "text": 2})
    return None


def _third_column_is_text(rows: list[list[str]]) -> bool:
    """In LJSpeech the last two columns share words. A speaker or a length there would not."""
    pairs = [[set(re.findall(r"\w+", cell.lower())) for cell in row[1:3]] for row in rows]
    alike = [len(pair) < 2 or not pair[1] or bool(pair[0] & pair[1]) for pair in pairs]
    return 2 * sum(alike) >= len(rows)
