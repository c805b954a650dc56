"""The channel that a table's row stands for."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from asr_toolkit.corpus.importers.audio_files import AudioFiles
from asr_toolkit.corpus.importers.columns import Row
from asr_toolkit.corpus.settings import TableSettings
from asr_toolkit.errors import UserError

logger = logging.getLogger(__name__)

_NAMED = {"a": 0, "l": 0, "left": 0, "b": 1, "r": 1, "right": 1}
_ALL = ("", "both", "all", "mix", "mono", "stereo")
_NUMBERED = re.compile(r"(?:ch|chan|channel)?[ _-]?(\d{1,3})(?:\.0)?", re.IGNORECASE)


class Channels:
    def __init__(
        self, path: Path, rows: Sequence[Row], settings: TableSettings, audio: AudioFiles
    ) -> None:
        self._audio = audio
        numbers = {
            (int(match[1]), audio.facts_of(row).channels)
            for row in rows
            if (match := _NUMBERED.fullmatch(row.get("channel")))
        }
        self._first = 0
        if any(count > 1 for _, count in numbers):
            self._first = _first_number(path, numbers, settings)
            logger.info("%s: channels are counted from %d.", path, self._first)

    def of(self, row: Row, file: str) -> int | None:
        """From 0. A mono file is the side that its row says, so there is nothing to choose."""
        cell = row.get("channel").lower()
        if cell in _ALL or (count := self._audio.facts(file).channels) < 2:
            return None
        match = _NUMBERED.fullmatch(cell)
        channel = int(match[1]) - self._first if match else _NAMED.get(cell, -1)
        if not 0 <= channel < count:
            raise ValueError(
                f"{row.get('channel')!r:.60} is none of its file's {count} channels. Write a "
                "number, left or right, or pass --channel-column none"
            )
        return channel


def _first_number(path: Path, numbers: set[tuple[int, int]], settings: TableSettings) -> int:
    """`numbers` has each number in the column, with its file's count of channels."""
    if settings.first_channel != "auto":
        return int(settings.first_channel)
    if any(number == 0 for number, _ in numbers):
        return 0
    # If every number is its file's count, the column may be just that.
    if {number == count for number, count in numbers if count > 1} == {True, False}:
        return 1
    raise UserError(
        f"{path}: can't tell whether its channels are counted from 0 or from 1. Pass "
        "--first-channel 0 or 1, or --channel-column none if the column chooses no channel."
    )
