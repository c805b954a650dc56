"""ESPnet's dictionary file: `token id` a line, ids from 1, with blank and `<eos>` left out."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from asr_toolkit.errors import UserError
from asr_toolkit.files import read_text
from asr_toolkit.text.tables import Row, table_from, write_table

BLANK = "<blank>"
EOS = "<eos>"
UNKNOWN = "<unk>"
SPACE = "<space>"  # the word gap among characters
WORD_START = "▁"  # the word gap among subwords

# ESPnet's scripts make a token of a wide or no-break space, so a token may be one of those.
_ENTRY = re.compile(r"\s*(\S+|[^\S \t])\s+([0-9]{1,9})\s*")


def _rows(path: Path) -> Iterator[Row]:
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if not line.strip():
            continue
        entry = _ENTRY.fullmatch(line)
        if not entry:
            raise UserError(f"{path}:{number}: expected a token and its id, like `<unk> 1`.")
        if entry[1] in (BLANK, EOS):
            raise UserError(
                f"{path}:{number}: remove {entry[1]}. A dictionary lists neither blank, "
                "which is id 0, nor <eos>, which follows the last id."
            )
        yield number, entry[1], entry[2]


def read_dictionary(path: Path) -> list[str]:
    """The listed tokens, in the order of their ids."""
    ids = {token: int(text) for token, text in table_from(path, _rows(path)).items()}
    if not ids:
        raise UserError(f"{path}: the dictionary is empty. Make one with `asrtk units`.")
    units = sorted(ids, key=ids.__getitem__)
    for expected, token in enumerate(units, start=1):
        if ids[token] != expected:
            raise UserError(
                f"{path}: {token} has id {ids[token]} where {expected} is due. "
                "Number the tokens from 1, with no gap or repeat."
            )
    return units


def write_dictionary(path: Path, units: Sequence[str]) -> None:
    write_table(path, ((token, number) for number, token in enumerate(units, start=1)))
