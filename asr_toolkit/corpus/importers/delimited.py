"""CSV and TSV files as spreadsheets and corpora really save them, and LJSpeech's metadata.csv."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from asr_toolkit.corpus.faults import Fault
from asr_toolkit.corpus.finding import AUDIO_SUFFIXES
from asr_toolkit.corpus.importers.columns import Columns, Row
from asr_toolkit.corpus.importers.layout import Layout, lines_of, trimmed
from asr_toolkit.errors import UserError

_AUDIO_NAME = re.compile(rf"({'|'.join(map(re.escape, AUDIO_SUFFIXES))})\s*([|\t;,]|$)", re.I)
# By default a cell may hold 131,072 characters, which is a talk of two hours.
csv.field_size_limit(2**31 - 1)


def read_delimited(path: Path, text: str, layout: Layout, faults: list[Fault]) -> Iterator[Row]:
    names = layout.header or [f"column {place + 1}" for place in range(layout.width)]
    columns = Columns(names, layout.columns)
    for number, cells in _parse(path, text, layout, _is_quoted(path, text, layout)):
        if cells == layout.header:  # also where tables were joined end to end
            continue
        if len(cells) > layout.width:
            message = (
                f"{len(cells)} cells, not {layout.width}. Put a cell that holds "
                f"{layout.delimiter!r} in double quotes, and give every column a name."
            )
            faults.append(Fault(f"{path}:{number}", message))
            continue
        yield Row(number, cells + [""] * (layout.width - len(cells)), columns)


def _is_quoted(path: Path, text: str, layout: Layout) -> bool:
    """Spreadsheets quote every kind of table, but in Common Voice and LJSpeech a quote is text."""
    if layout.delimiter in "|\t" and '"' in text:
        try:
            for _ in _parse(path, text, layout, quoted=True):
                pass
        except UserError:
            return False
    return True


def _parse(path: Path, text: str, layout: Layout, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    """Each row that isn't empty, with the line that it starts on."""
    reader = csv.reader(
        islice(lines_of(text), layout.first_line - 1, None),
        delimiter=layout.delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=True,
    )
    number = layout.first_line
    try:
        for cells in reader:
            following = layout.first_line + reader.line_num
            if following > number + 1 and _swallows_rows(cells, layout.delimiter):
                raise csv.Error("it runs on into the next rows")
            if cells := trimmed(cells):
                yield number, cells
            number = following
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
