"""Fingerprints of settings, files and data directories. They follow content, never file times."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from asr_toolkit.corpus.commands import is_command
from asr_toolkit.corpus.datadir import FILES, read_data_dir
from asr_toolkit.errors import UserError
from asr_toolkit.files import read_json, write_json
from asr_toolkit.text.tables import read_table

RECORD_VERSION = 1
# In a dry run, what depends on data that isn't prepared yet.
UNKNOWN = "X" * 32

_COMMAND_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|((?:\\.|[^\s'"|<>;=])+)""")


def digest(*values: Any) -> str:
    if UNKNOWN in values:
        return UNKNOWN
    return digest_each(json.dumps(value, sort_keys=True, default=str) for value in values)


def digest_each(lines: Iterable[str]) -> str:
    total = hashlib.sha256()
    for line in lines:
        total.update(f"{line}\n".encode(errors="surrogateescape"))
    return total.hexdigest()[:32]


def file_digest(path: Path | str) -> str:
    """Empty for what isn't a file that can be read."""
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises for some names
        return ""
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError:
        return ""


def stamp(path: str) -> str:
    """What changes whenever a file is written; empty if it isn't there."""
    try:
        status = os.stat(path)  # noqa: PTH116 - called for every audio file, so no Path is built
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def table_digests(folder: Path) -> dict[str, str]:
    """Of the files that a data directory has, byte for byte."""
    return {name: file_digest(folder / name) for name in FILES if (folder / name).is_file()}


def read_record(path: Path) -> dict[str, Any]:
    """Empty when the record is missing, damaged or of another version: its work is then redone."""
    try:
        record = read_json(path)
    except (UserError, FileNotFoundError, NotADirectoryError):
        return {}
    return record if isinstance(record, dict) and record.get("version") == RECORD_VERSION else {}


def write_record(path: Path, **values: Any) -> None:
    # A path that isn't UTF-8 can't be stored as text; records only compare paths.
    stored = json.dumps({"version": RECORD_VERSION, **values}, ensure_ascii=False, default=str)
    write_json(path, json.loads(stored.encode(errors="replace")))


@dataclass(frozen=True)
class SetFingerprint:
    """What a set holds, whatever its files' order, line ends, times and place."""

    audio: str = UNKNOWN
    text: str = UNKNOWN
    speakers: str = UNKNOWN
    utterances: int = 0
    has_text: bool = True
    absent: Sequence[str] = ()  # audio files that aren't there now


def set_fingerprint(folder: Path, cache_file: Path, *, may_write: bool) -> SetFingerprint:
    """Reads the audio only when a table, or a file's size or time, differs from last time."""
    cached, tables = read_record(cache_file), table_digests(folder)
    unedited = cached.get("tables") == tables
    utterances = [] if unedited else read_data_dir(folder)
    sources = sorted(set(read_table(folder / "wav.scp").values()))
    found = [(path, stamp(path)) for source in sources for path in _files_of(source)]
    stamps = digest_each(f"{path} {mark}" for path, mark in found)
    # Features outlive a corpus that was deleted or isn't mounted here.
    is_gone = not any(mark for _, mark in found)
    missing = {path for path, mark in found if not mark}
    absent = [source for source in sources if source in missing]
    if unedited and (cached["stamps"] == stamps or is_gone):
        return replace(SetFingerprint(**cached["print"]), absent=absent)

    utterances = utterances or read_data_dir(folder)
    spans = digest_each(f"{u.id} {u.audio} {u.start} {u.end} {u.speed}" for u in utterances)
    if cached.get("spans") == spans and (cached["stamps"] == stamps or is_gone):
        audio, stamps = cached["print"]["audio"], cached["stamps"]
    else:
        content = cache(_source_digest)
        audio = digest_each(
            f"{u.id} {content(u.audio)} {u.start} {u.end} {u.speed}" for u in utterances
        )
    result = SetFingerprint(
        audio,
        digest_each(f"{u.id} {u.text}" for u in utterances),
        digest_each(u.speaker for u in utterances),
        len(utterances),
        utterances[0].text is not None,
    )
    if may_write:
        write_record(cache_file, tables=tables, spans=spans, stamps=stamps, print=asdict(result))
    return replace(result, absent=absent)


def _files_of(source: str) -> list[str]:
    """The file of a wav.scp value, or the words of its command that may be files."""
    if not is_command(source):
        return [source]
    words = (a or b or re.sub(r"\\(.)", r"\1", c) for a, b, c in _COMMAND_WORD.findall(source))
    return [word for word in words if word.strip("/.") and not word.startswith(("-", "/dev/"))]


def _source_digest(source: str) -> str:
    contents = [file_digest(path) for path in _files_of(source)]
    return digest(source, contents) if is_command(source) else contents[0]
