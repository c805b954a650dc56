"""Finding a corpus and its audio files on disk."""

import os
from collections.abc import Iterator
from pathlib import Path

from asr_toolkit.errors import UserError
from asr_toolkit.text.tables import clean_key

# Lossless first: that is the choice when one stem has several files.
AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".sph", ".aiff", ".aif", ".aifc", ".au", ".caf", ".w64", ".rf64"),
    *(".shn", ".wv", ".ape", ".tta"),
    *(".opus", ".ogg", ".oga", ".mp3"),
    *(".m4a", ".m4b", ".aac", ".wma", ".mka", ".weba", ".mp2", ".ac3", ".spx", ".amr", ".3ga"),
    *(".webm", ".mp4", ".m4v", ".mov", ".mkv", ".avi", ".ogv", ".wmv", ".flv", ".3gp"),
    *(".mpg", ".mpeg", ".mts", ".m2ts", ".mxf"),
)


class CorpusMissing(UserError):
    """A folder doesn't hold the corpus at all."""


def split_audio_name(name: str) -> tuple[str, str]:
    """A file name's stem and lower-case audio suffix, or the whole name and no suffix."""
    stem, dot, ending = name.rpartition(".")
    suffix = dot + ending.lower()
    return (stem, suffix) if stem and suffix in AUDIO_SUFFIXES else (name, "")


def walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder under `root` with its files' names, sorted. Hidden ones are passed over."""
    seen = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:  # links can form a loop
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield Path(folder), sorted(name for name in names if not name.startswith("."))


def audio_by_stem(names: list[str]) -> dict[str, str]:
    """The audio files among `names`, by stem."""
    audio = [(*split_audio_name(name), name) for name in names]
    ranked = [(AUDIO_SUFFIXES.index(suffix), stem, name) for stem, suffix, name in audio if suffix]
    return {clean_key(stem): name for _, stem, name in sorted(ranked, reverse=True)}


def find_audio(root: Path) -> dict[str, str]:
    """Every audio file under `root`, by stem, for corpora whose stems are unique."""
    return {
        stem: f"{folder}/{name}"
        for folder, names in walk(root.resolve())
        for stem, name in audio_by_stem(names).items()
    }
