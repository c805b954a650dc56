"""CSV and TSV files as spreadsheets and corpora really save them, and LJSpeech's metadata.csv."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from asr_toolkit.corpus.faults import Fault
from asr_toolkit.corpus.finding import AUDIO_SUFFIXES, split_audio_name
from asr_toolkit.corpus.importers.columns import find_columns, numbered_columns, recognised_columns
from asr_toolkit.corpus.settings import TableSettings
from asr_toolkit.errors import UserError

Row = tuple[int, dict[str, str]]  # a line's number, and its cells by role

_DELIMITERS = "|\t;,"
_HEADER_WITHIN = 50  # rows
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_AUDIO_NAME = re.compile(rf"({'|'.join(map(re.escape, AUDIO_SUFFIXES))})\s*([|\t;,]|$)", re.I)


def read_delimited(
    path: Path,
    text: str,
    settings: TableSettings,
    is_audio: Callable[[str], bool],
    faults: list[Fault],
) -> Iterator[Row]:
    """The rows below the header. `is_audio` tells whether a cell names a file that exists."""
    tops = {delimiter: _top_rows(text, delimiter) for delimiter in _DELIMITERS}
    layout = _with_header(path, tops, settings) or _without_header(path, tops, settings, is_audio)
    if not layout:  # the widest row is the likeliest header; this raises, naming its columns
        rows = [row for top in tops.values() for row in top]
        number, cells = max(rows, key=lambda row: (len(row[1]), -row[0]), default=(1, []))
        find_columns(cells, settings, f"{path}:{number}")
        raise UserError(f"{path}: no audio file in its first rows exists. Check --audio-dir.")
    delimiter, first_line, header, columns = layout
    width = len(header) or len(next(cells for n, cells in tops[delimiter] if n >= first_line))
    for number, cells in _rows(path, text, delimiter, first_line):
        if cells == header:  # also where tables were joined end to end
            continue
        if any(cells[width:]):
            advice = f"Put a cell that holds {delimiter!r} in double quotes."
            faults.append(Fault(f"{path}:{number}", f"{len(cells)} cells, not {width}. {advice}"))
            continue
        cells += [""] * (width - len(cells))
        row = {role: cells[place] for role, place in columns.items()}
        row["text"] = row["text"] or row.pop("raw_text", "")
        yield number, row


_Tops = dict[str, list[tuple[int, list[str]]]]
_Layout = tuple[str, int, list[str], dict[str, int]]  # delimiter, first line, header, columns


def _top_rows(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """The first lines, each parsed alone so that a quote in a title can't swallow the header."""
    rows = []
    lines = ((n, line.group()) for n, line in enumerate(_LINE.finditer(text), start=1))
    for number, line in islice((each for each in lines if each[1].strip()), _HEADER_WITHIN):
        with suppress(csv.Error):
            parsed = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            if any(cells := [cell.strip() for cell in parsed]):
                rows.append((number, cells))
    return rows


def _with_header(path: Path, tops: _Tops, settings: TableSettings) -> _Layout | None:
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
    return delimiter, number, header, find_columns(header, settings, f"{path}:{number}")


def _without_header(
    path: Path, tops: _Tops, settings: TableSettings, is_audio: Callable[[str], bool]
) -> _Layout | None:
    """`audio,text`, LJSpeech's `id|text|normalised text`, or columns given by number."""
    numbered = numbered_columns(settings)
    audio = numbered.get("audio", 0)
    for delimiter, top in tops.items():
        rows = [(number, cells) for number, cells in top if len(cells) > max(1, audio)]
        if not (sound := [(number, cells) for number, cells in rows if is_audio(cells[audio])]):
            continue
        number, cells = sound[0]
        if "text" in numbered:  # what lies above the first file that exists may be a header
            named = [n for n, row in rows if split_audio_name(row[audio])[1]]
            return (
                delimiter,
                min([number, *named]),
                [],
                {"audio": audio, **_within(path, numbered, cells)},
            )
        if settings.text_column or settings.audio_column:
            return None
        if delimiter != "|" and rows[0][0] != number:
            return None
        if len(cells) == 2:
            return delimiter, rows[0][0], [], {"audio": 0, "text": 1}
        if len(cells) == 3 and _third_column_is_text([row for _, row in sound]):
            return delimiter, rows[0][0], [], {"audio": 0, "raw_text": 1, "text": 2}
    return None


def _within(path: Path, columns: dict[str, int], cells: list[str]) -> dict[str, int]:
    if max(columns.values()) >= len(cells):
        raise UserError(f"{path} has {len(cells)} columns, not {max(columns.values()) + 1}.")
    return columns


def _third_column_is_text(rows: list[list[str]]) -> bool:
    """In LJSpeech the last two columns share words. A speaker or a length there would not."""
    pairs = [[set(re.findall(r"\w+", cell.lower())) for cell in row[1:3]] for row in rows]
    alike = [len(pair) < 2 or not pair[1] or bool(pair[0] & pair[1]) for pair in pairs]
    return 2 * sum(alike) >= len(rows)


def _rows(
    path: Path, text: str, delimiter: str, first_line: int
) -> Iterator[tuple[int, list[str]]]:
    """Each row that isn't empty, with the line that it starts on."""
    quoted = True
    if delimiter in "|\t" and '"' in text:
        # Spreadsheets quote such files, but in Common Voice and LJSpeech a quote is just text.
        try:
            for _ in _parse(path, text, delimiter, first_line, quoted):
                pass
        except UserError:
            quoted = False
    return _parse(path, text, delimiter, first_line, quoted)


def _parse(
    path: Path, text: str, delimiter: str, first_line: int, quoted: bool
) -> Iterator[tuple[int, list[str]]]:
    lines = islice((line.group() for line in _LINE.finditer(text)), first_line - 1, None)
    reader = csv.reader(
        lines,
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=True,
    )
    number = first_line
    try:
        for cells in reader:
            if first_line + reader.line_num > number + 1 and _swallows_rows(cells, delimiter):
                raise csv.Error("it runs on into the next rows")
            if any(cells := [cell.strip() for cell in cells]):
                yield number, cells
            number = first_line + reader.line_num
    except csv.Error as error:
        raise UserError(
            f"{path}:{number}: a quoted cell is not closed properly ({error}). "
            'Put the whole cell in quotes, and write a quote inside it as "".'
        ) from None


def _swallows_rows(cells: list[str], delimiter: str) -> bool:
    """Whether a cell of several lines is really the span between two stray quotes."""
    spans = [cell.partition("\n")[2] for cell in cells]
    return any(
        _AUDIO_NAME.search(span) or (delimiter in "|\t" and delimiter in span) for span in spans
    )
