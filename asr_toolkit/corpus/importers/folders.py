"""Corpora that are folders: audio with transcripts beside it, and Kaldi data directories."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import zip_longest
from pathlib import Path

from asr_toolkit.corpus.commands import is_command
from asr_toolkit.corpus.datadir import FILES, read_data_dir
from asr_toolkit.corpus.finding import audio_by_stem, split_audio_name, walk
from asr_toolkit.corpus.importers.audio_files import facts_of
from asr_toolkit.corpus.importers.clips import Clip, safe_id
from asr_toolkit.corpus.importers.paths import with_sets_of_paths
from asr_toolkit.corpus.importers.transcripts import TRANSCRIPT_SUFFIXES, Transcripts
from asr_toolkit.corpus.librispeech import LISTS, read_list
from asr_toolkit.corpus.settings import NO_COLUMN, TableSettings
from asr_toolkit.corpus.speakers import may_be_speakers
from asr_toolkit.corpus.splitting import role_of
from asr_toolkit.corpus.timed import TIMED_SUFFIXES
from asr_toolkit.corpus.utterance import Utterance
from asr_toolkit.errors import UserError, some_of
from asr_toolkit.text.tables import clean_key

logger = logging.getLogger(__name__)

_LANGUAGE = re.compile(r"\.[a-z]{2,3}([-_]\w+)?$")  # as in talk.en.srt
_LONGEST_CLIP = 30  # seconds; a longer file is better cut by its times

_ByStem = dict[str, list[Path]]


def read_folder_clips(root: Path, settings: TableSettings) -> list[Clip]:
    """Each audio file, with the text of the transcript file that has its stem."""
    root = root.resolve()
    clips, pairs = [], []
    strays: _ByStem = defaultdict(list)  # transcripts with no audio beside them
    for folder, names in walk(root):
        audio = {stem: f"{folder}/{name}" for stem, name in sorted(audio_by_stem(names).items())}
        lists = [folder / name for name in names if name.endswith(LISTS)]
        for path in lists:
            for each in read_list(path, audio):
                clips.append(Clip(each, "", str(path), (str(path),)))
                audio.pop(each.id, None)
        files = _by_stem([folder / name for name in names if not name.endswith(LISTS)], audio)
        pairs += [(file, stem, files.pop(stem, [])) for stem, file in audio.items()]
        for stem, paths in files.items():
            strays[stem] += paths
    transcripts = Transcripts(settings.tier)
    for file, paths in _with_strays(pairs, strays):
        clip = Clip(Utterance("", file, None), "", file)
        clips += transcripts.clips(clip, _best(file, paths)) if paths else [clip]
    transcripts.finish(f"{root}: the transcripts are in files with the audio's names")
    if not any(clip.utterance.text for clip in clips):
        return []
    if settings.split_column != NO_COLUMN:
        clips = with_sets_of_paths(clips, str(root))
    return _with_folders(root, clips, settings)


def read_transcript_clips(path: Path, settings: TableSettings) -> list[Clip] | None:
    """For one transcript file. None if it is none, or there is no audio of its name beside it."""
    if path.suffix.lower() not in TRANSCRIPT_SUFFIXES:
        return None
    folder = path.parent.resolve()
    audio = audio_by_stem([each.name for each in folder.iterdir()])
    [stem] = _by_stem([path], audio)
    if stem not in audio:
        return None
    file, transcripts = f"{folder}/{audio[stem]}", Transcripts(settings.tier)
    clips = transcripts.clips(Clip(Utterance("", file, None), "", file), path)
    transcripts.finish(f"The transcript of {file}")
    if not any(clip.utterance.text for clip in clips):
        raise UserError(f"{path} holds no text.")
    return clips


def _by_stem(paths: list[Path], audio: dict[str, str]) -> _ByStem:
    """The transcripts among `paths`, such as a.txt, a.wav.txt and a.en.srt, by audio's stem."""
    files = defaultdict(list)
    for path in paths:
        if path.suffix.lower() in TRANSCRIPT_SUFFIXES:
            stem = clean_key(path.stem).removesuffix(".normalized")  # as in LibriTTS
            stem = stem if stem in audio else split_audio_name(stem)[0]
            is_subtitles = path.suffix.lower() in TIMED_SUFFIXES and stem not in audio
            files[_LANGUAGE.sub("", stem) if is_subtitles else stem].append(path)
    return files


def _with_strays(
    pairs: list[tuple[str, str, list[Path]]], strays: _ByStem
) -> Iterator[tuple[str, list[Path]]]:
    """Audio in wav/ finds its transcript in txt/, if no other file has that stem."""
    waiting = Counter(stem for _, stem, paths in pairs if not paths)
    for file, stem, paths in pairs:
        is_clear = waiting[stem] == 1 and len({path.parent for path in strays[stem]}) == 1
        yield file, paths or (strays[stem] if is_clear else [])


def _best(audio: str, paths: list[Path]) -> Path:
    paths = sorted(paths, key=lambda path: TRANSCRIPT_SUFFIXES.index(path.suffix.lower()))
    timed = [path for path in paths if path.suffix.lower() in TIMED_SUFFIXES]
    if timed and (timed == paths or facts_of(audio).seconds > _LONGEST_CLIP):
        if len({path.stem for path in timed if _LANGUAGE.search(path.stem)}) > 1:
            names = some_of([path.name for path in timed])
            raise UserError(f"{audio} has several languages: {names}. Keep the one it speaks.")
        return timed[0]
    return paths[0]


def _with_folders(root: Path, clips: list[Clip], settings: TableSettings) -> list[Clip]:
    """Subfolders start the ids, and are the speakers where they differ at one level only."""

    @cache
    def parts_of(folder: str, role: str) -> tuple[str, ...]:
        parts = Path(folder).relative_to(root).parts
        place = next((n for n, part in enumerate(parts) if role and role_of(part) == role), -1)
        return parts[place + 1 :]

    parts = [parts_of(clip.utterance.audio.rpartition("/")[0], clip.role) for clip in clips]
    if len(set(parts)) < 2:
        return clips
    levels = [set(level) for level in zip_longest(*set(parts))]
    names = {each: safe_id("-".join(each)) for each in set(parts)}
    are_speakers = (
        settings.speaker_column != NO_COLUMN
        and sum(len(level) > 1 for level in levels) == 1
        and not any(clip.utterance.speaker for clip in clips)
        and may_be_speakers([names[each] for each in parts], [clip.utterance for clip in clips])
    )
    if are_speakers:
        logger.info("The speakers are the folders: %s.", some_of(sorted(names.values())))
        return [clip.changed(speaker=names[each]) for clip, each in zip(clips, parts, strict=True)]
    return [clip._replace(folder=names[each]) for clip, each in zip(clips, parts, strict=True)]


def read_kaldi_clips(path: Path) -> list[Clip]:
    """A data directory with its paths made absolute. Commands stay as they are."""
    # Kaldi's paths start from the recipe's folder, which is usually two above the directory.
    folders = [Path.cwd(), path.resolve(), *path.resolve().parents[:2]]

    def absolute(audio: str) -> str:
        if is_command(audio) or audio.startswith("/"):
            return audio
        candidates = [f"{folder}/{audio}" for folder in folders]
        return next(filter(os.path.isfile, candidates), candidates[0])

    tables = tuple(str(path / name) for name in FILES)
    return [
        Clip(replace(each, audio=absolute(each.audio)), "", str(path), tables)
        for each in read_data_dir(path)
    ]
