"""The audio files that a table's cells name."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from asr_toolkit.corpus.audio import AudioError
from asr_toolkit.corpus.commands import is_command
from asr_toolkit.corpus.finding import audio_by_stem, split_audio_name
from asr_toolkit.corpus.importers.columns import Row
from asr_toolkit.corpus.recording import open_recording
from asr_toolkit.text.tables import clean_key

_AUDIO_FOLDERS = ("", "clips", "wavs", "wav", "audio")
_ROOT = re.compile(r"^(\{data_root\}|\$data_root)/")  # as in SpeechBrain's manifests


class AudioFacts(NamedTuple):
    seconds: float
    rate: int
    channels: int


class AudioFiles:
    """Finds a cell's file below the table's folder, even if its extension is left off."""

    def __init__(self, folder: Path) -> None:
        folders = (folder.resolve() / name for name in _AUDIO_FOLDERS)
        self._folders = [str(each) for each in folders if each.is_dir()]
        self._stems = cache(self._list_stems)
        self.facts = cache(facts_of)

    def find(self, cell: str) -> str:
        """An absolute path: where the file is, or else where it should have been."""
        return next(self._matches(cell), None) or self.candidates(cell)[0]

    def facts_of(self, row: Row) -> AudioFacts:
        return self.facts(self.find(row.get("audio")))

    def exists(self, cell: str) -> bool:
        return bool(cell) and any(self._matches(cell))

    def candidates(self, cell: str) -> list[str]:
        cell = _ROOT.sub("", cell.replace("\\", "/"))
        starts = [""] if cell.startswith("/") else [f"{folder}/" for folder in self._folders]
        return [os.path.normpath(start + cell) for start in starts]

    def _matches(self, cell: str) -> Iterator[str]:
        candidates = self.candidates(cell)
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


def facts_of(file: str) -> AudioFacts:
    """Zeros for a file that can't be read, which screening reports. Never runs a command."""
    with suppress(AudioError):
        if not is_command(file):
            with open_recording(file) as sound:
                return AudioFacts(sound.seconds(decode=False), sound.rate, sound.channels)
    return AudioFacts(0.0, 0, 0)
