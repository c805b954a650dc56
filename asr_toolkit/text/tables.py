"""Kaldi's `key value` files: `text`, `utt2spk`, `feats.scp` and the like."""

import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from asr_toolkit.errors import UserError
from asr_toolkit.files import read_lines, write_text

Row = tuple[int, str, str]  # line number, key, value


def clean_key(key: str) -> str:
    """An id in NFC, so that files saved on different systems still join."""
    return unicodedata.normalize("NFC", key)


def read_rows(path: Path) -> Iterator[Row]:
    """Each line's number, first word and rest. The rest may be empty."""
    for number, line in read_lines(path):
        # Joining files with `cat` leaves their byte order marks at the start of lines.
        if fields := line.lstrip("\ufeff").split(maxsplit=1):
            yield number, clean_key(fields[0]), "".join(fields[1:])


def table_from(path: Path, rows: Iterable[Row]) -> dict[str, str]:
    """The rows of `path` by key. A repeated key is an error that gives both lines."""
    table: dict[str, str] = {}
    first_lines: dict[str, int] = {}
    for number, key, value in rows:
        if first_lines.setdefault(key, number) != number:
            raise UserError(
                f"{path}:{number}: {key} is already on line {first_lines[key]}. "
                "Remove or rename one of them."
            )
        table[key] = value
    return table


def read_table(path: Path) -> dict[str, str]:
    return table_from(path, read_rows(path))


def write_table(path: Path, rows: Iterable[tuple[str, object]]) -> None:
    write_text(path, "".join(f"{key} {value}".rstrip() + "\n" for key, value in rows))
