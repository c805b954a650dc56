"""Turning the rows of a table into clips."""

import gzip
import os
import re
import zlib
from pathlib import Path

from asr_toolkit.corpus.commands import is_command
from asr_toolkit.corpus.faults import Fault, refuse
from asr_toolkit.corpus.finding import split_audio_name
from asr_toolkit.corpus.importers.audio_files import AudioFiles
from asr_toolkit.corpus.importers.channels import Channels
from asr_toolkit.corpus.importers.clips import Clip, safe_id
from asr_toolkit.corpus.importers.columns import Row
from asr_toolkit.corpus.importers.delimited import read_delimited
from asr_toolkit.corpus.importers.json_lines import read_json_lines
from asr_toolkit.corpus.importers.layout import find_layout
from asr_toolkit.corpus.importers.missing import names_nobody
from asr_toolkit.corpus.importers.review import reviewed
from asr_toolkit.corpus.importers.spans import Spans
from asr_toolkit.corpus.importers.transcripts import TRANSCRIPT_SUFFIXES, Transcripts
from asr_toolkit.corpus.settings import TableSettings
from asr_toolkit.corpus.splitting import role_of
from asr_toolkit.corpus.utterance import Utterance
from asr_toolkit.errors import UserError
from asr_toolkit.files import read_text

_JSON_SUFFIXES = (".jsonl", ".json", ".ndjson", ".jsonl.gz", ".json.gz")
TABLE_SUFFIXES = (".csv", ".tsv", *_JSON_SUFFIXES, ".csv.gz", ".tsv.gz")
_OTHER_SUFFIXES = (".xlsx", ".xls", ".ods", ".numbers", ".parquet")
_MAX_BYTES = 2 * 2**30
_LONGEST_NAME = 4096  # Linux's longest path
_FILE_NAME = re.compile(r"\S*(/\S+|\.[^\W\d]\w{1,3})")
# Common Voice's speakers are 128 hexadecimal digits; the first 16 tell them apart.
_LONG_HASH = re.compile(r"^([0-9a-f]{16})[0-9a-f]{112}$")


def read_table_clips(path: Path, settings: TableSettings) -> list[Clip]:
    """No clips if the table has no rows."""
    if not (text := _text_of(path)).strip():
        return []
    if settings.audio_dir and not Path(settings.audio_dir).is_dir():
        raise UserError(f"--audio-dir {settings.audio_dir} is not a folder.")
    audio = AudioFiles(Path(settings.audio_dir or path.parent))
    faults: list[Fault] = []
    is_json = path.name.lower().endswith(_JSON_SUFFIXES) or bool(re.match(r"\s*(\[\s*)?\{", text))
    if is_json:
        rows = list(read_json_lines(path, text, settings, faults))
    else:
        layout = find_layout(path, text, settings, audio.exists)
        rows = list(read_delimited(path, text, layout, faults))
    del text
    if not rows:
        refuse(faults)
        return []
    rows = reviewed(path, rows, settings, audio)
    spans, channels = Spans(rows, settings, audio, is_json), Channels(path, rows, settings, audio)
    clips, sources = [], (str(path),)
    for row in rows:
        try:
            utterance = _utterance(row, audio, spans, channels)
            clips.append(Clip(utterance, _role(row), f"{path}:{row.line}", sources))
        except ValueError as error:
            faults.append(Fault(f"{path}:{row.line}", f"{error}."))
    refuse(faults)
    if not any(clip.utterance.text for clip in clips):
        raise UserError(f"{path}: the text column is empty. Fill it, or pass --text-column.")
    return _with_transcript_files(path, clips, settings, audio)


def _text_of(path: Path) -> str:
    if path.suffix.lower() in _OTHER_SUFFIXES:
        raise UserError(f"{path}: save this table as CSV (UTF-8) first.")
    if split_audio_name(path.name)[1]:
        raise UserError(f"{path} is audio. Give its folder, or a table that lists it.")
    too_large = UserError(f"{path} is over 2 GiB. Import it in pieces, then `asrtk data combine`.")
    if path.stat().st_size > _MAX_BYTES:
        raise too_large
    if path.suffix.lower() != ".gz":
        return read_text(path)
    try:
        with gzip.open(path, "rt", encoding="utf-8-sig") as file:
            text = file.read(_MAX_BYTES + 1)
    except (gzip.BadGzipFile, zlib.error, EOFError, UnicodeDecodeError) as error:
        raise UserError(f"{path}: not a whole gzip file of UTF-8 text ({error}).") from None
    if len(text) > _MAX_BYTES:
        raise too_large
    return text


def _utterance(row: Row, audio: AudioFiles, spans: Spans, channels: Channels) -> Utterance:
    if not (cell := row.get("audio")):
        raise ValueError("this row names no audio file")
    for role in ("audio", "id", "speaker"):
        if (length := len(row.get(role))) > _LONGEST_NAME:
            raise ValueError(
                f"its {role} has {length:,} characters, too many for a name. Check --{role}-column"
            )
    if is_command(cell) or is_command(file := audio.find(cell)):
        raise ValueError(f"{cell!r:.200} is a command, but a table may only name files")
    name = row.get("speaker")
    speaker = "" if names_nobody(name) else safe_id(_LONG_HASH.sub(r"\1", name))
    text = row.get("text") or row.get("raw text") or None
    start, end = spans.of(row, file)
    channel = channels.of(row, file)
    return Utterance(safe_id(row.get("id")), file, text, speaker, "", start, end, channel=channel)


def _role(row: Row) -> str:
    name = row.get("split")
    if name and not role_of(name):
        raise ValueError(
            f"the split {name!r:.60} is not train, dev or test. Change it, or pass "
            "--split-column none"
        )
    return name and role_of(name)


def _with_transcript_files(
    path: Path, clips: list[Clip], settings: TableSettings, audio: AudioFiles
) -> list[Clip]:
    """Where the text column holds paths, the texts are those of the files."""

    def file_of(clip: Clip) -> str | None:
        """Empty if there is no such file, and None if the text is no path."""
        text = (clip.utterance.text or "").replace("\\", "/")
        is_known = text.lower().endswith(TRANSCRIPT_SUFFIXES)
        if len(text) > _LONGEST_NAME or not (is_known or _FILE_NAME.fullmatch(text)):
            return None
        candidates = [os.path.normpath(path.parent.resolve() / text), *audio.candidates(text)]
        file = next(filter(os.path.isfile, candidates), "")
        if file and not is_known:
            raise UserError(
                f"{clip.where}: the text is the path of a file, {text}, but not of a transcript "
                f"({', '.join(TRANSCRIPT_SUFFIXES)}). Rename it, or pass --text-column."
            )
        return file if is_known else None

    files = list(map(file_of, clips))
    if not any(files):
        are_mostly_paths = 2 * files.count("") > sum(bool(clip.utterance.text) for clip in clips)
        if not are_mostly_paths:
            return clips
        raise UserError(
            f"{path}: the text column holds paths, but none of those files exists. They are "
            "sought from the table's folder and from --audio-dir."
        )
    transcripts, found = Transcripts(settings.tier), []
    for clip, file in zip(clips, files, strict=True):
        if file:
            found += transcripts.clips(clip, Path(file))
        else:
            found.append(clip if file is None else clip.changed(text=None))
    transcripts.finish(f"{path}: the text column names files")
    return found
