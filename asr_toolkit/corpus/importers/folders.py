"""Corpora that are folders: audio with transcripts beside it, and Kaldi data directories."""

import os
import re
from dataclasses import replace
from pathlib import Path

from asr_toolkit.corpus.commands import is_command
from asr_toolkit.corpus.datadir import read_data_dir
from asr_toolkit.corpus.faults import Fault, refuse
from asr_toolkit.corpus.finding import audio_by_stem, walk
from asr_toolkit.corpus.importers.clips import Clip, safe_id
from asr_toolkit.corpus.splitting import role_of
from asr_toolkit.corpus.tables import clean_key
from asr_toolkit.corpus.utterance import Utterance
from asr_toolkit.files import read_text

_TRANSCRIPT_SUFFIXES = ("txt", "lab")
_TIMED_LINE = re.compile(
    r"^[\d.]+[ \t]+[\d.]+[ \t]+[^\d\s]", re.MULTILINE
)  # as in HTK and Audacity


def read_folder_clips(root: Path) -> list[Clip]:
    """Each audio file, with the text in the .txt or .lab of the same stem."""
    root = root.resolve()
    # A speaker may be called Val or Dev, so folders are sets only if one of them is `train`.
    has_sets = any(role_of(each.name) == "train" and each.is_dir() for each in root.iterdir())
    clips, faults = [], []
    for folder, names in walk(root):
        parts = folder.relative_to(root).parts
        role = role_of(parts[0]) if parts and has_sets else ""
        speaker = safe_id("-".join(parts[1:] if role else parts))
        transcripts = _transcripts_by_stem(names)
        for stem, name in sorted(audio_by_stem(names).items()):
            text = None
            if transcript := transcripts.get(stem) or transcripts.get(clean_key(name)):
                text = read_text(folder / transcript).strip() or None
                if text and len(_TIMED_LINE.findall(text)) > 1:
                    faults.append(Fault(str(folder / transcript), "its lines start with times."))
            audio = str(folder / name)
            clips.append(Clip(Utterance("", audio, text, speaker), role, audio))
    refuse(faults, "A transcript is words alone; for times, use a table with start and end.")
    if len({clip.utterance.speaker for clip in clips}) > 1:
        return clips
    return [clip._replace(utterance=replace(clip.utterance, speaker="")) for clip in clips]


def _transcripts_by_stem(names: list[str]) -> dict[str, str]:
    parts = [name.rpartition(".") for name in names]  # sorted, so .txt wins over .lab
    return {
        clean_key(stem): f"{stem}.{suffix}"
        for stem, _, suffix in parts
        if suffix.lower() in _TRANSCRIPT_SUFFIXES
    }


def read_kaldi_clips(path: Path) -> list[Clip]:
    """A data directory with its paths made absolute. Commands stay as they are."""
    # Kaldi's paths start from the recipe's folder, which is usually two above the directory.
    folders = [Path.cwd(), path.resolve(), *path.resolve().parents[:2]]

    def absolute(audio: str) -> str:
        if is_command(audio) or audio.startswith("/"):
            return audio
        candidates = [f"{folder}/{audio}" for folder in folders]
        return next(filter(os.path.isfile, candidates), candidates[0])

    return [
        Clip(replace(each, audio=absolute(each.audio)), "", str(path))
        for each in read_data_dir(path)
    ]
