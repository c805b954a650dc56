"""Importing a user's corpus: telling its layout, and keeping or making its sets."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from asr_toolkit.corpus.datadir import require_writable
from asr_toolkit.corpus.editing import set_aside
from asr_toolkit.corpus.faults import Fault
from asr_toolkit.corpus.finding import CorpusMissing, walk
from asr_toolkit.corpus.grouping import grouped
from asr_toolkit.corpus.importers.clips import Clip, named_sets
from asr_toolkit.corpus.importers.folders import (
    read_folder_clips,
    read_kaldi_clips,
    read_transcript_clips,
)
from asr_toolkit.corpus.importers.missing import without_placeholders
from asr_toolkit.corpus.importers.paths import with_sets_of_paths
from asr_toolkit.corpus.importers.set_lists import with_sets_of_lists
from asr_toolkit.corpus.importers.table import TABLE_SUFFIXES, read_table_clips
from asr_toolkit.corpus.importers.transcripts import TRANSCRIPT_SUFFIXES
from asr_toolkit.corpus.preparing import write_set
from asr_toolkit.corpus.screening import screen
from asr_toolkit.corpus.settings import NO_COLUMN, ImportSettings, ScreenSettings, TableSettings
from asr_toolkit.corpus.speakers import with_guessed_speakers
from asr_toolkit.corpus.splitting import Sets, complete_sets, role_of
from asr_toolkit.corpus.timed import TIMED_SUFFIXES
from asr_toolkit.errors import UserError, some_of
from asr_toolkit.text.normalize_settings import NormalizeSettings

__all__ = ["ImportSettings", "import_corpus", "import_data_dir", "read_corpus"]

logger = logging.getLogger(__name__)
_DEFAULTS = ImportSettings()
_MAIN_TABLES = ("metadata", "manifest", "validated")


def import_corpus(source: Path | str, settings: ImportSettings = _DEFAULTS) -> Sets:
    """The sets `train`, `dev` and `test`, with faulty training clips logged and left out."""
    own, left_out = _screened(read_corpus(Path(source), settings), settings, default="train")
    if any(each.text is None for utterances in own.values() for each in utterances):
        raise UserError(f"{source} has a set with no transcripts.")
    for fault in left_out:
        logger.warning("Left out %s", fault)
    if settings.guess_speakers:
        own, _ = with_guessed_speakers(own)
    return complete_sets(own, settings)


def import_data_dir(
    source: Path, path: Path, settings: ImportSettings, text: NormalizeSettings
) -> None:
    """Write every utterance to `path`, and each of the corpus's own sets to `path`/<set>."""
    # A table that is imported as data/test, or is named test.csv, is a test set.
    default = role_of(path.resolve().name) or role_of(source.resolve().stem) or "train"
    own, left_out = _screened(read_corpus(source, settings), settings, default, keep_long=True)
    own, guess = (own, "") if settings.speaker_column == NO_COLUMN else with_guessed_speakers(own)
    everything = [each for utterances in own.values() for each in utterances]
    require_writable(everything)
    # An earlier import's sets go too, so that none is left over from another corpus.
    for role in ("", "train", "dev", "test") if (path / "wav.scp").exists() else {"", *own}:
        set_aside(path / role)
    write_set(path, everything, text, left_out, guess)
    for role in sorted(own.keys() - {""}):
        write_set(path / role, own[role], text, [], guess)


def _screened(
    own: Sets, settings: ScreenSettings, default: str, keep_long: bool = False
) -> tuple[Sets, list[Fault]]:
    # Rows in no set, such as a spreadsheet's total, are judged with the set that they join.
    groups: Sets = defaultdict(list)
    for role, utterances in own.items():
        groups[role or default] += utterances
    roles = {each.id: role for role, utterances in own.items() for each in utterances}
    kept, left_out = [], []
    for name, utterances in groups.items():
        sound, faults = screen(name, utterances, settings, keep_long)
        kept += sound
        left_out += faults
    return grouped(kept, lambda each: roles[each.id]), left_out


def read_corpus(source: Path, settings: TableSettings = _DEFAULTS) -> Sets:
    """A corpus's utterances by its own sets, unchecked. Those in no set are under ""."""
    if not source.exists():
        raise CorpusMissing(f"{source}: no such file or folder.")
    if not (clips := _read(source, settings)):
        raise UserError(f"{source} is empty, or has no rows below its header.")
    are_files = all(clip.utterance.audio.startswith(os.sep) for clip in clips)
    if are_files and not settings.split_column and not any(clip.role for clip in clips):
        clips = with_sets_of_paths(clips)
        if source.is_dir() and not any(clip.role for clip in clips):
            clips = with_sets_of_lists(clips, source.resolve())
    if source.is_dir():
        _tell_of_unused_files(source.resolve(), clips)
    return named_sets(without_placeholders(clips))


def _tell_of_unused_files(root: Path, clips: list[Clip]) -> None:
    used = {file for clip in clips for file in (clip.utterance.audio, *clip.sources)}
    unused = defaultdict(list)
    for folder, names in walk(root):
        real = folder.resolve()
        for name in names:
            if (file := f"{folder}/{name}") not in used and f"{real}/{name}" not in used:
                unused[name.rpartition(".")[2]].append(file.removeprefix(f"{root}/"))
    if lines := [f"\n  {some_of(files, 5)}" for files in unused.values()]:
        logger.warning("Files in %s that are not used:%s", root, "".join(lines))


def _read(source: Path, settings: TableSettings) -> list[Clip]:
    if not source.is_dir():
        if clips := read_transcript_clips(source, settings):
            return clips
        if source.suffix.lower() in TIMED_SUFFIXES:
            raise UserError(f"{source} has no audio beside it, such as {source.stem}.wav.")
        return read_table_clips(source, settings)
    source = source.resolve()
    if (source / "wav.scp").exists():
        return read_kaldi_clips(source)
    tables, folders = _tables_in(source), [each for each in _visible(source) if each.is_dir()]
    described = [each for each in folders if (each / "wav.scp").exists() or _main_table(each)]
    for candidates in (tables, described):
        if sets := _own_sets(candidates):
            logger.info(
                "Reading %s.", ", ".join(f"{each} as {role}" for each, role in sets.items())
            )
            return [
                clip._replace(role=clip.role or role)
                for each, role in sets.items()
                for clip in _read(each, settings)
            ]
    if table := _main_table(source):
        return read_table_clips(table, settings)
    if clips := read_folder_clips(source, settings):
        return clips
    # A lone table, or a folder that only wraps the corpus, as those in archives do.
    if len(inner := tables or described or folders) == 1 and not _leads_back(inner[0], source):
        with suppress(CorpusMissing):
            return _read(inner[0], settings)
    hint = f" Name one of: {some_of([each.name for each in inner])}." if tables or described else ""
    raise CorpusMissing(
        f"{source} has no wav.scp, no train and test tables, no metadata.csv, and no audio with "
        f"a transcript of the same name ({', '.join(TRANSCRIPT_SUFFIXES)}).{hint}"
    )


def _leads_back(link: Path, folder: Path) -> bool:
    return folder.resolve().is_relative_to(link.resolve())


def _own_sets(paths: Iterable[Path]) -> dict[Path, str]:
    """The role of each path that names one, if there is a training set among them."""
    roles = {path: role for path in paths if (role := role_of(path.stem))}
    # Beside `train`, the likes of train_sp and train_10k are made from it.
    if plain := [path for path in roles if path.stem.lower().partition(".")[0] == "train"]:
        roles = {path: role for path, role in roles.items() if role != "train" or path in plain}
    return roles if "train" in roles.values() else {}


def _visible(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*"))


def _tables_in(folder: Path) -> list[Path]:
    names = (each for each in _visible(folder) if each.name.lower().endswith(TABLE_SUFFIXES))
    return [each for each in names if each.is_file()]


def _main_table(folder: Path) -> Path | None:
    tables = (folder / f"{stem}{suffix}" for stem in _MAIN_TABLES for suffix in TABLE_SUFFIXES)
    return next((table for table in tables if table.is_file()), None)
