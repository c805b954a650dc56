"""The stretch of its file that a table's row stands for."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from asr_toolkit.corpus.importers.audio_files import AudioFiles
from asr_toolkit.corpus.importers.columns import TIMES, Row, time_unit
from asr_toolkit.corpus.settings import TableSettings
from asr_toolkit.corpus.timed.times import seconds_in
from asr_toolkit.corpus.utterance import checked_span

_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9]\d{0,2},\d{3}")
_SURELY_DECIMAL_COMMA = re.compile(r"0,\d+|\d+,(\d\d?|\d{4,})")
_PADDING = 0.15  # seconds by which programs may disagree on a compressed file's length


class Spans:
    def __init__(
        self, rows: Sequence[Row], settings: TableSettings, audio: AudioFiles, is_json: bool
    ) -> None:
        self._audio, self._end_is_waived = audio, bool(settings.end_column)
        # In NeMo's manifests a duration cuts the file. In a spreadsheet it may only describe it.
        self._durations_cut = is_json or bool(settings.duration_column)
        times = (row.get(role) for row in rows for role in TIMES)
        self._decimal_commas = any(map(_SURELY_DECIMAL_COMMA.fullmatch, times))
        self._cut_files = {row.get("audio") for row in rows if row.get("start")}
        self._open_ended = Counter(
            (row.get("audio"), row.get("channel"))
            for row in rows
            if row.get("start") and not (row.get("end") or row.get("duration"))
        )

    def of(self, row: Row, file: str) -> tuple[float, float | None]:
        lacks_start = "start" in row.columns.places and not row.get("start")
        if lacks_start and row.get("audio") in self._cut_files:
            raise ValueError("it has no start, unlike other rows of its file. Give one, or 0")
        start, end = self._seconds(row, "start", file) if row.get("start") else 0.0, -1.0
        if row.get("end"):
            end = self._seconds(row, "end", file)
        elif row.get("duration") and row.get("start"):
            end = round(start + self._seconds(row, "duration", file), 6)
        elif row.get("duration"):
            end = self._end_by_duration(row, file)
        elif self._open_ended[row.get("audio"), row.get("channel")] > 1 and not self._end_is_waived:
            raise ValueError(
                "it has a start but no end, like other rows of its file. Give each an end, or "
                "pass --end-column none if all run to the file's end"
            )
        return checked_span(start, end)

    def _end_by_duration(self, row: Row, file: str) -> float:
        """-1 if the duration is just the file's length, as it mostly is."""
        cell, length = row.get("duration"), self._audio.facts(file).seconds
        try:
            duration = self._seconds(row, "duration", file)
        except ValueError:
            return -1  # such as NA
        if not math.isfinite(duration):
            return -1
        is_rounded = not re.search(r"[.,]\d*[1-9]", cell) and duration == round(duration)
        slack = 1 if is_rounded and "." not in cell else _PADDING
        if not length or not duration > 0 or abs(duration - length) < slack:
            return -1
        if duration < length and self._durations_cut:
            return duration
        # The whole length in other units: milliseconds, frames or samples.
        scales = (1000, 100, self._audio.facts(file).rate)
        if any(abs(duration / scale - length) < _PADDING for scale in scales):
            return -1
        if duration < length:
            advice = f"To cut it there, pass --duration-column {row.columns.name('duration')!r}"
        else:
            advice = "Check that the file is whole, and that the unit is seconds"
        raise ValueError(
            f"its duration is {cell}, but its file lasts {length:.2f} s. {advice}; "
            "for whole files, pass --duration-column none"
        )

    def _seconds(self, row: Row, role: str, file: str) -> float:
        cell, unit = row.get(role), time_unit(row.columns.name(role))
        if _THOUSANDS_OR_DECIMALS.fullmatch(cell) and not self._decimal_commas:
            readings = f"{cell.replace(',', '.')} or {cell.replace(',', '')}"
            raise ValueError(f"the time {cell} is unclear. Write {readings}")
        time = seconds_in(cell)
        if unit == "seconds" or time == -1 or ":" in cell:
            return time
        # Any rate will do for a file that can't be read, which is reported later.
        return round(
            time / (1000 if unit == "milliseconds" else self._audio.facts(file).rate or 1), 6
        )
