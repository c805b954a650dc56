"""Turning the rows of a table into clips."""

import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from asr_toolkit.corpus.commands import is_command
from asr_toolkit.corpus.faults import Fault, refuse
from asr_toolkit.corpus.finding import audio_by_stem, split_audio_name
from asr_toolkit.corpus.importers.clips import Clip, safe_id
from asr_toolkit.corpus.importers.delimited import read_delimited
from asr_toolkit.corpus.importers.json_lines import read_json_lines
from asr_toolkit.corpus.importers.layout import find_layout
from asr_toolkit.corpus.settings import TableSettings
from asr_toolkit.corpus.splitting import role_of
from asr_toolkit.corpus.tables import clean_key
from asr_toolkit.corpus.utterance import Utterance, checked_span
from asr_toolkit.errors import UserError
from asr_toolkit.files import read_text

_JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", *_JSON_SUFFIXES)
_OTHER_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers", ".parquet")
_MAX_BYTES = 2 * 2**30
_AUDIO_FOLDERS = ("", "clips", "wavs", "wav", "audio")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)")
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2},\d{3}")
_SURELY_DECIMAL_COMMA = re.compile(r"0,\d+|\d+,(\d\d?|\d{4,})")
# Common Voice's speakers are 128 hexadecimal digits; the first 16 tell them apart.
_LONG_HASH = re.compile(r"^([0-9a-f]{16})[0-9a-f]{112}$")


def read_table_clips(path: Path, settings: TableSettings) -> list[Clip]:
    if path.suffix.lower() in _OTHER_SUFFIXES:
        raise UserError(f"{path}: save this table as CSV (UTF-8) first.")
    if split_audio_name(path.name)[1]:
        raise UserError(f"{path} is audio. Give its folder, or a table that lists it.")
    if path.stat().st_size > _MAX_BYTES:
        raise UserError(f"{path} is over 2 GiB. Import it in pieces, then `asrtk data combine`.")
    if not (text := read_text(path)).strip():
        raise UserError(f"{path} is empty.")
    if settings.audio_dir and not Path(settings.audio_dir).is_dir():
        raise UserError(f"--audio-dir {settings.audio_dir} is not a folder.")
    audio = _AudioFinder(Path(settings.audio_dir or path.parent))
    faults: list[Fault] = []
    if path.suffix.lower() in _JSON_SUFFIXES or re.match(r"\s*(\[\s*)?\{", text):
        rows = list(read_json_lines(path, text, settings, faults))
    else:
        layout = find_layout(path, text, settings, audio.exists)
        rows = list(read_delimited(path, text, layout, faults))
    times = (row.get(role, "") for _, row in rows for role in ("start", "end", "duration"))
    decimal_commas = any(_SURELY_DECIMAL_COMMA.fullmatch(time) for time in times)
    clips = []
    for number, row in rows:
        try:
            utterance = _utterance(row, audio, _span(row, decimal_commas))
            clips.append(Clip(utterance, _role(row), f"{path}:{number}"))
        except ValueError as error:
            faults.append(Fault(f"{path}:{number}", f"{error}."))
    refuse(faults)
    if clips and not any(clip.utterance.text for clip in clips):
        raise UserError(f"{path}: the text column is empty. Fill it, or pass --text-column.")
    return clips


class _AudioFinder:
    """Finds a cell's file below the table's folder, even if its extension is left off."""

    def __init__(self, folder: Path) -> None:
        folders = (folder.resolve() / name for name in _AUDIO_FOLDERS)
        self._folders = [str(each) for each in folders if each.is_dir()]
        self._stems = cache(self._list_stems)

    def find(self, cell: str) -> str:
        """An absolute path: where the file is, or else where it should have been."""
        return next(self._matches(cell), None) or self._candidates(cell)[0]

    def exists(self, cell: str) -> bool:
        return bool(cell) and any(self._matches(cell))

    def _candidates(self, cell: str) -> list[str]:
        cell = cell.replace("\\", "/")
        starts = [""] if cell.startswith("/") else [f"{folder}/" for folder in self._folders]
        return [os.path.normpath(start + cell) for start in starts]

    def _matches(self, cell: str) -> Iterator[str]:
        candidates = self._candidates(cell)
        yield from filter(os.path.isfile, candidates)
        for candidate in candidates:
            folder, _, name = candidate.rpartition("/")
            if found := self._stems(folder).get(clean_key(split_audio_name(name)[0])):
                yield f"{folder}/{found}"

    @staticmethod
    def _list_stems(folder: str) -> dict[str, str]:
        try:
            return audio_by_stem([entry.name for entry in os.scandir(folder)])
        except (OSError, ValueError):
            return {}


def _utterance(
    row: dict[str, str], finder: _AudioFinder, span: tuple[float, float | None]
) -> Utterance:
    if not row.get("audio"):
        raise ValueError("this row names no audio file")
    if is_command(row["audio"]) or is_command(audio := finder.find(row["audio"])):
        raise ValueError(f"{row['audio']!r} is a command, but a table may only name files")
    speaker = safe_id(_LONG_HASH.sub(r"\1", row.get("speaker", "")))
    return Utterance(safe_id(row.get("id", "")), audio, row.get("text") or None, speaker, "", *span)


def _role(row: dict[str, str]) -> str:
    if not (role := role_of(name := row.get("split", ""))) and name:
        raise ValueError(
            f"the split {name!r} is not train, dev or test. Change it, or pass --split-column none"
        )
    return role


def _span(row: dict[str, str], decimal_commas: bool) -> tuple[float, float | None]:
    start, end = _seconds(row.get("start") or "0", decimal_commas), -1.0
    if row.get("end"):
        end = _seconds(row["end"], decimal_commas)
    elif row.get("start") and row.get("duration"):  # alone, a duration is just the file's length
        end = round(start + _seconds(row["duration"], decimal_commas), 6)
    return checked_span(start, end)


def _seconds(cell: str, decimal_commas: bool) -> float:
    """From 75.5, 75,5, 1:15.5 or 0:01:15.500."""
    if clock := _CLOCK.fullmatch(cell):
        hours, minutes, seconds = (float(part.replace(",", ".")) for part in clock.groups("0"))
        return round(3600 * hours + 60 * minutes + seconds, 6)
    if _THOUSANDS_OR_DECIMALS.fullmatch(cell) and not decimal_commas:
        readings = f"{cell.replace(',', '.')} or {cell.replace(',', '')}"
        raise ValueError(f"the time {cell} is unclear. Write {readings}")
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        raise ValueError(f"expected a time in seconds, such as 75.5, not {cell!r}") from None
