"""A folder stands for the audio files in it."""

from pathlib import Path

from asr_toolkit.corpus.finding import split_audio_name, walk
from asr_toolkit.errors import UserError


def audio_in(folder: Path) -> list[Path]:
    """Those of its subfolders too, in the order of their names."""
    found = [
        parent / name
        for parent, names in walk(folder)
        for name in names
        if split_audio_name(name)[1]
    ]
    if not found:
        raise UserError(
            f"{folder} holds no file with the suffix of audio or video. Name the files."
        )
    return found
