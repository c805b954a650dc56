"""Reading users' text files, and writing files so that a crash never leaves half of one."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from asr_toolkit.errors import UserError


def read_text(path: Path) -> str:
    """A UTF-8 file's text, without a BOM and with every line end as a newline."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{line}: not UTF-8 text. Save the file as UTF-8.") from None


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines of a file that aren't blank, stripped, each with its number from 1."""
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        if stripped := line.strip():
            yield number, stripped


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}:{error.lineno}: not valid JSON ({error.msg}).") from None


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """A hidden path to write to, which replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Random, since jobs on different machines can share a folder and a process id.
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_path_in_own_folder(path: Path) -> Iterator[Path]:
    """For a library that makes private files beside its target, and leaves them if it is killed."""
    with atomic_path(path) as partial, TemporaryDirectory(".partial", ".", path.parent) as folder:
        yield (written := Path(folder, path.name))
        partial.touch()
        shutil.copymode(partial, written)
        written.replace(partial)


def remove_partial_files(folder: Path) -> None:
    """Delete what killed writers left. Only for a folder that nobody else is writing to."""
    for partial in list(folder.rglob(".*.partial")):
        shutil.rmtree(partial, ignore_errors=True)  # which passes over a file
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False, indent=2) + "\n")
