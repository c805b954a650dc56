"""Making data directories from others."""

import logging
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from asr_toolkit.corpus.datadir import FILES, read_data_dir, require_writable, write_data_dir
from asr_toolkit.corpus.faults import Fault, refuse
from asr_toolkit.corpus.preparing import NORMALIZATION_FILE, report_written
from asr_toolkit.corpus.splitting import seeded_order
from asr_toolkit.corpus.tables import scan_table
from asr_toolkit.corpus.utterance import Utterance
from asr_toolkit.errors import UserError, some_of
from asr_toolkit.files import read_text, write_text
from asr_toolkit.text.tables import write_table

logger = logging.getLogger(__name__)

SPEEDS = (0.9, 1.0, 1.1)
# Kaldi's other tables, by what their keys are. They are carried along but never used.
_EXTRAS = {
    "id": ("utt2*", "feats.scp", "vad.scp"),
    "speaker": ("spk2*", "cmvn.scp"),
    "recording": ("reco2*",),
}


def _extras(path: Path) -> dict[str, str]:
    return {
        file.name: key
        for key, patterns in _EXTRAS.items()
        for pattern in patterns
        for file in path.glob(pattern)
        if file.name not in FILES and file.is_file()
    }


def _tables_in(path: Path) -> list[Path]:
    names = (*FILES, *_extras(path), NORMALIZATION_FILE)
    return [path / name for name in names if (path / name).exists()]


def set_aside(path: Path) -> None:
    """Move a data directory's tables into a new numbered folder in its .backup."""
    if not (tables := _tables_in(path)):
        return
    backup = next(each for n in count(1) if not (each := path / ".backup" / str(n)).exists())
    backup.mkdir(parents=True)
    for table in tables:  # all are copied before any goes, so a crash loses nothing
        shutil.copyfile(table, backup / table.name)
    for table in tables:
        table.unlink()
    logger.info("The files that were in %s are kept in %s.", path, backup)


def write_derived(path: Path, utterances: Sequence[Utterance], sources: Sequence[Path]) -> None:
    """Write `utterances`, with their lines of the other tables that all `sources` have."""
    extras = {}
    for name, kind in _extras(sources[0]).items():
        if all((source / name).exists() for source in sources):
            rows = [scan_table(source / name, []).values for source in sources]
            keys = {getattr(each, kind) or each.id for each in utterances}
            extras[name] = {key: table[key] for table in rows for key in keys & table.keys()}
    normalization = _shared_normalization(sources)
    require_writable(utterances)
    set_aside(path)
    write_data_dir(path, utterances)
    for name, table in extras.items():
        write_table(path / name, sorted(table.items()))
    if normalization:
        write_text(path / NORMALIZATION_FILE, normalization)
    report_written(path, utterances)


def _shared_normalization(sources: Sequence[Path]) -> str:
    files = [source / NORMALIZATION_FILE for source in sources]
    records = {read_text(file) if file.exists() else "" for file in files}
    if len(records - {""}) > 1:
        logger.warning("The sources' text was normalised in different ways: see %s.", files[0].name)
    return records.pop() if len(records) == 1 else ""


def perturb(source: Path, destination: Path) -> None:
    """Write `source` at each of `SPEEDS`. The audio itself changes only when it is read."""
    utterances = read_data_dir(source)
    if any(each.speed != 1 or re.match(r"sp\d\.\d+-", each.id) for each in utterances):
        raise UserError(f"{source} is already perturbed. Use the set that it was made from.")
    if source.resolve() == destination.resolve():
        raise UserError(f"the perturbed set needs a folder of its own, such as {source}_perturb.")
    copies = [
        replace(each, id=f"sp{speed}-{each.id}", speaker=f"sp{speed}-{each.speaker}", speed=speed)
        if speed != 1
        else each
        for speed in SPEEDS
        for each in utterances
    ]
    write_data_dir(destination, copies)
    if normalization := _shared_normalization([source]):
        write_text(destination / NORMALIZATION_FILE, normalization)
    report_written(destination, copies)


def combine(sources: Sequence[Path]) -> list[Utterance]:
    """The utterances of all `sources`. One that is the same in several counts once."""
    found: dict[str, tuple[Utterance, Path]] = {}
    faults = []
    for source in sources:
        for each in read_data_dir(source):
            first, where = found.setdefault(each.id, (each, source))
            if first != each:
                faults.append(Fault(str(source), f"{each.id} is another utterance in {where}."))
    refuse(faults, "Give them different ids.")
    return [each for each, _ in found.values()]


def listed(utterances: Sequence[Utterance], attribute: str, file: Path) -> list[Utterance]:
    """The utterances whose `attribute`, id or speaker, starts a line of `file`."""
    wanted = scan_table(file, []).values
    present = {getattr(each, attribute) for each in utterances}
    if unknown := [key for key in wanted if key not in present]:
        raise UserError(f"{file} names what the data directory lacks: {some_of(unknown)}.")
    if not wanted:
        raise UserError(f"{file} is empty. Expected one {attribute} a line.")
    return [each for each in utterances if getattr(each, attribute) in wanted]


def sample(utterances: Sequence[Utterance], size: int, seed: int | None) -> list[Utterance]:
    """`size` utterances: the first ones when there is no seed."""
    if not 0 < size <= len(utterances):
        raise UserError(f"can't take {size} of {len(utterances)} utterances.")
    by_id = {each.id: each for each in utterances}
    order = sorted(by_id) if seed is None else seeded_order(by_id, seed)
    return [by_id[key] for key in order[:size]]


def in_parts(utterances: Sequence[Utterance], parts: int) -> list[Sequence[Utterance]]:
    """Runs of nearly equal size, none empty: there are fewer when there are few utterances."""
    if parts < 1:
        raise UserError(f"--parts must be at least 1, not {parts}.")
    size, parts = len(utterances), min(parts, len(utterances))
    return [utterances[size * n // parts : size * (n + 1) // parts] for n in range(parts)]
