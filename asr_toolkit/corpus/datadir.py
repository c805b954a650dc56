"""Kaldi data directories. Files are joined by key, so their order never matters."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from asr_toolkit.corpus.faults import Fault, refuse
from asr_toolkit.corpus.grouping import grouped
from asr_toolkit.corpus.tables import Table, scan_table
from asr_toolkit.corpus.utterance import Utterance, checked_span
from asr_toolkit.errors import UserError, some_of
from asr_toolkit.text.normalize import split_words
from asr_toolkit.text.tables import clean_key, write_table

__all__ = ["Utterance", "read_data_dir", "scan_data_dir", "write_data_dir"]

_JOINED_FILES = ("wav.scp", "segments", "text", "utt2spk", "utt2speed")
FILES = (*_JOINED_FILES, "spk2utt")
# Python holds bytes that aren't UTF-8 as surrogates.
_UNWRITABLE = re.compile("[\n\r\ud800-\udfff]")


@dataclass
class Scan:
    """What a directory holds: its sound utterances, and what is wrong with the rest."""

    utterances: list[Utterance] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    tables: dict[str, Table] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)  # why each faulty utterance is left out
    all_files_read: bool = True

    def add(self, name: str, read: Callable[[Path, list[Fault]], Table], file: Path) -> None:
        """Read one more table. A file that isn't text is a fault like any other."""
        try:
            self.tables[name] = read(file, self.faults)
        except UserError as error:
            where, _, message = str(error).rpartition(": ")
            self.faults.append(Fault(where, message))
            self.all_files_read = False


def read_data_dir(path: Path) -> list[Utterance]:
    """A directory's utterances, sorted by id. All of its faults are raised together."""
    scan = scan_data_dir(path)
    advice = f"`asrtk data check {path}` lists every fault; `asrtk data fix` drops what is faulty."
    refuse(scan.faults, advice)
    return scan.utterances


def scan_data_dir(path: Path) -> Scan:
    """Read a directory's tables, without opening the audio and without stopping at a fault."""
    if not (path / "wav.scp").is_file():
        raise UserError(
            f"{path} is not a data directory: there is no {path / 'wav.scp'}. "
            "Make one with a recipe's stage 0, or with `asrtk data import`."
        )
    scan = Scan()
    for name in _JOINED_FILES:
        if (path / name).exists():
            scan.add(name, scan_table, path / name)
    if not (path / "utt2spk").exists() and (path / "spk2utt").exists():
        scan.add("utt2spk", speakers_in_spk2utt, path / "spk2utt")
    for name in ("wav.scp", "segments"):
        if (path / name).exists() and name not in scan.tables:
            return scan
    # wav.scp is keyed by recording when there are segments.
    skipped = "wav.scp" if "segments" in scan.tables else None
    joined = [table for name, table in scan.tables.items() if name != skipped]
    for key in sorted({key for table in joined for key in table.values}):
        if utterance := _join(key, joined, scan):
            scan.utterances.append(utterance)
    if not scan.utterances and not scan.faults:
        scan.faults.append(Fault(str(path / "wav.scp"), "there are no utterances."))
    return scan


def speakers_in_spk2utt(path: Path, faults: list[Fault]) -> Table:
    """Each utterance's speaker, as utt2spk would give it."""
    by_speaker, table = scan_table(path, faults), Table(path)
    for speaker, keys in by_speaker.values.items():
        for key in map(clean_key, keys.split()):
            table.values[key], table.lines[key] = speaker, by_speaker.lines[speaker]
    return table


def _join(key: str, joined: list[Table], scan: Scan) -> Utterance | None:
    """The utterance `key`, or None with its faults added to `scan`."""
    found_before, recordings = len(scan.faults), scan.tables["wav.scp"]
    having = [table for table in joined if key in table.values]
    if len(having) < len(joined):
        lacking = " or ".join(table.path.name for table in joined if key not in table.values)
        scan.faults.append(Fault(having[0].where(key), f"{key} has no line in {lacking}."))
    fields: dict = {"text": None}
    for table in having:
        try:
            fields.update(_parse(table.path.name, table.values[key], recordings))
        except ValueError as error:
            scan.faults.append(Fault(table.where(key), f"{key}: {error}."))
    reasons = [str(fault) for fault in scan.faults[found_before:]]
    keys = [(table, key) for table in having] + [(recordings, fields.get("recording", ""))]
    reasons += [
        f"{table.where(name)}: {name} is there again with another value."
        for table, name in keys
        if name in table.ambiguous
    ]
    if reasons:
        scan.dropped[key] = " ".join(reasons)
        return None
    return Utterance(key, **{"speaker": key, **fields})


def _parse(name: str, value: str, recordings: Table) -> dict:
    """The fields of `Utterance` that one line of the file `name` gives."""
    if name == "text":
        return {"text": " ".join(split_words(value))}
    if name == "wav.scp":
        if not value:
            raise ValueError("expected an audio file or a command after the id")
        return {"audio": value}
    if name in ("utt2spk", "spk2utt"):
        if len(value.split()) != 1:
            raise ValueError(f"expected one speaker id with no spaces, not {value!r}")
        return {"speaker": clean_key(value)}
    if name == "utt2speed":
        if not 0.1 <= (speed := _number(value)) <= 10:
            raise ValueError(f"expected a speed from 0.1 to 10, not {value}")
        return {"speed": speed}
    if len(parts := value.split()) not in (3, 4):
        raise ValueError(
            f"expected a recording, a start and an end, and perhaps a channel, not {value!r}"
        )
    start, end = checked_span(_number(parts[1]), _number(parts[2]))
    if not (audio := recordings.values.get(recording := clean_key(parts[0]))):
        raise ValueError(f"its recording {recording} has no audio in wav.scp")
    channel = _channel(parts[3]) if parts[3:] else None
    return {"audio": audio, "recording": recording, "start": start, "end": end, "channel": channel}


def _channel(text: str) -> int:
    if not text.isdecimal():
        raise ValueError(f"expected a channel, 0 for the left or 1 for the right, not {text!r}")
    return int(text)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"expected a number such as 1.25, not {text!r}") from None


def write_data_dir(path: Path, utterances: Iterable[Utterance]) -> None:
    """Write a directory as Kaldi expects it, and remove the tables that no longer apply."""
    tables = _tables_of(sorted(utterances, key=lambda utterance: utterance.id))
    # wav.scp goes first and comes back last, so a mix of old and new files is never read.
    (path / "wav.scp").unlink(missing_ok=True)
    for name in reversed(FILES):
        if name in tables:
            # Code point order is the byte order of LC_ALL=C, which Kaldi requires.
            write_table(path / name, sorted(tables[name].items()))
        else:
            (path / name).unlink(missing_ok=True)


def _tables_of(utterances: list[Utterance]) -> dict[str, dict[str, str]]:
    require_writable(utterances)
    tables = {"utt2spk": {each.id: each.speaker or each.id for each in utterances}}
    by_speaker = grouped(tables["utt2spk"], tables["utt2spk"].__getitem__)
    tables["spk2utt"] = {speaker: " ".join(keys) for speaker, keys in by_speaker.items()}
    tables["wav.scp"] = {each.recording or each.id: each.audio for each in utterances}
    if any(each.text is not None for each in utterances):
        tables["text"] = {each.id: " ".join(split_words(each.text or "")) for each in utterances}
    if any(each.is_segment for each in utterances):
        tables["segments"] = {
            each.id: f"{each.recording or each.id} {each.start} {each.end or -1}"
            + ("" if each.channel is None else f" {each.channel}")
            for each in utterances
        }
    if any(each.speed != 1 for each in utterances):
        tables["utt2speed"] = {each.id: str(each.speed) for each in utterances}
    return tables


def require_writable(utterances: Sequence[Utterance]) -> None:
    """Refuse what would be read back as something else."""
    counts = Counter(each.id for each in utterances)
    if repeated := [key for key, count in counts.items() if count > 1]:
        raise UserError(f"utterance ids must be unique, but these repeat: {some_of(repeated)}.")
    untranscribed = [each.id for each in utterances if each.text is None]
    if 0 < len(untranscribed) < len(utterances):
        raise UserError(f"some utterances have a transcript, but not {some_of(untranscribed)}.")
    recordings: dict[str, str] = {}
    for each in utterances:
        if recordings.setdefault(recording := each.recording or each.id, each.audio) != each.audio:
            raise UserError(
                f"the recording {recording} is both {recordings[recording]} and {each.audio}. "
                "Give each its own name."
            )
        for name in (each.id, each.speaker or each.id, each.recording or each.id):
            if name.split() != [name]:
                raise UserError(f"the id {name!r} is empty or holds a space. Use _ instead.")
        if _UNWRITABLE.search(each.audio):
            raise UserError(f"{each.audio!r} holds a line break or is not UTF-8. Rename the file.")
