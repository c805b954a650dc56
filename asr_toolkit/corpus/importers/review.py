"""Holding the choice of a table's columns against its cells, and telling the user of it."""

import logging
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from asr_toolkit.corpus.grouping import grouped
from asr_toolkit.corpus.importers.audio_files import AudioFiles
from asr_toolkit.corpus.importers.columns import TIMES, Columns, Row, chosen, plain, time_word
from asr_toolkit.corpus.settings import TableSettings
from asr_toolkit.corpus.splitting import role_of
from asr_toolkit.corpus.timed.times import seconds_in
from asr_toolkit.errors import UserError, some_of

logger = logging.getLogger(__name__)

_A_TIME = r"\d+(?::\d\d){0,3}(?:[.,]\d+)?"
_TIME = re.compile(_A_TIME)
_TIME_OR_RANGE = re.compile(rf"\W*{_A_TIME}\s*(?:m?s|sec)?(?:\W+{_A_TIME}\W*)?")
_SIDE = re.compile(r"(?:ch|channel)?\W?[0-2ab]|l|r|left|right", re.IGNORECASE)
_VAGUE = ("from", "to", "until", "length")  # names of times only if their cells are times
_EDGE = re.compile(r"start|begin|onset|offset|^end|end$|stop|t(ime)?(in|out|[012])$|^(in|out)$")
_MOMENT = re.compile(r"time|span|interval|range")
_OF_CHANNELS = re.compile(r"chan(?!nels$|nelcount|ge)|^side$|^track$")
_LEFT_OR_RIGHT = re.compile("left|right", re.IGNORECASE)
_SAMPLE = 20  # rows whose audio is opened to judge a column


def reviewed(
    path: Path, rows: Sequence[Row], settings: TableSettings, audio: AudioFiles
) -> list[Row]:
    """The rows with their final columns. Refuses an unused column that may choose audio."""
    layouts = grouped(rows, lambda row: id(row.columns))
    final = {key: _by_cells(members, settings) for key, members in layouts.items()}
    for key, members in layouts.items():
        _Unused(path, members, final[key], audio).refuse_suspects(settings)
    _tell(path, list(final.values()))
    return [Row(line, cells, final[id(columns)]) for line, cells, columns in rows]


def _by_cells(rows: Sequence[Row], settings: TableSettings) -> Columns:
    columns = rows[0].columns
    places = dict(columns.places)
    for role in TIMES:
        if role in places and not chosen(settings, role) and plain(columns.name(role)) in _VAGUE:
            cells = [row.get(role) for row in rows]
            # Alone, a whole length may as well be the text's.
            is_count = "start" not in places and role == "duration" and "".join(cells).isdigit()
            if is_count or not any(map(_TIME.fullmatch, cells)):
                del places[role]
    if "split" not in places and not settings.split_column:
        for place in columns.unused().values():
            if all(role_of(row.cells[place]) for row in rows):
                roles = {role_of(row.cells[place]) for row in rows}
                places |= {"split": place} if len(roles) > 1 and "train" in roles else {}
    return Columns(columns.header, places)


def _tell(path: Path, layouts: Sequence[Columns]) -> None:
    used = {f"{role} = {each.name(role)!r:.40}": 0 for each in layouts for role in each.places}
    unused = {f"{name:.40}": 0 for each in layouts for name in each.unused() if name}
    rest = f" Not used: {some_of(list(unused), 20)}." if unused else ""
    logger.info("The columns of %s: %s.%s", path, ", ".join(used), rest)


class _Unused:
    """The columns with no role. Read without its times, a row would train on the wrong audio."""

    def __init__(
        self, path: Path, rows: Sequence[Row], columns: Columns, audio: AudioFiles
    ) -> None:
        self._path, self._rows, self._columns, self._audio = path, rows, columns, audio
        self._sample = rows[:: max(1, len(rows) // _SAMPLE)]

    def refuse_suspects(self, settings: TableSettings) -> None:
        has = {role for role in TIMES if role in self._columns.places}
        said = {role for role in TIMES if chosen(settings, role)}
        times = self._matching(_TIME_OR_RANGE)
        if "start" in has:
            words = {time_word(self._columns.name(role)) for role in has}
            rivals = [name for name in times if time_word(name) not in ("", "length", *words)]
            if not said and rivals:
                self._refuse(rivals, "a start or an end too", "Name the right --start-column")
            if has == {"start"} and not said - {"start"} and times:
                advice = "Pass --end-column or --duration-column with its name, or with none"
                self._refuse(list(times), "the end", advice)
        elif "start" not in said and (suspects := self._times_among(times)):
            advice = "Pass --start-column and --end-column, or --start-column none for whole files"
            self._refuse(suspects, "times within the audio", advice)
        if "channel" not in self._columns.places and not settings.channel_column:
            suspects = self._channels_among(has_times="start" in has)
            if suspects and any(self._audio.facts_of(row).channels > 1 for row in self._sample):
                advice = "Pass --channel-column with a column of numbers or sides, or with none"
                self._refuse(suspects, "the channel", advice)

    def _channels_among(self, has_times: bool) -> list[str]:
        """Told by name, by cells, or by rows that have different words for one whole file."""
        sides, suspects = self._matching(_SIDE), list(self._matching(_LEFT_OR_RIGHT))
        for name, place in self._columns.unused().items():
            is_named, is_side = bool(_OF_CHANNELS.search(plain(name))), name in sides
            if (is_named and (is_side or self._parts_a_file(place))) or (
                is_side and not has_times and self._parts_a_file(place)
            ):
                suspects.append(name)
        speaker = self._columns.places.get("speaker")
        if not (suspects or has_times or speaker is None) and self._parts_a_file(speaker):
            return [self._columns.name("speaker")]
        return list(dict.fromkeys(suspects))

    def _times_among(self, times: dict[str, int]) -> list[str]:
        """Told by name, by rows that share a file, or by two columns that could be a span."""
        is_side = self._matching(_SIDE)
        suspects = [
            name
            for name, place in times.items()
            if _EDGE.search(plain(name))
            or (_MOMENT.search(plain(name)) and self._lie_within(place))
            or (name not in is_side and self._parts_a_file(place) and not self._counts(place))
        ]
        for (name, place), (other, later) in pairwise(times.items()):
            if later == place + 1 and (self._lie_within(place, later) or self._trim(place, later)):
                suspects += [name, other]
        return list(dict.fromkeys(suspects))

    def _matching(self, pattern: re.Pattern[str]) -> dict[str, int]:
        return {
            name: place
            for name, place in self._columns.unused().items()
            if (cells := [row.cells[place] for row in self._sample if row.cells[place]])
            and all(map(pattern.fullmatch, cells))
        }

    def _counts(self, place: int) -> bool:
        """Small whole numbers, such as votes or a row's number."""
        cells = [row.cells[place] for row in self._sample]
        return all(cell.isdigit() and int(cell[:9]) <= len(self._rows) for cell in cells)

    def _parts_a_file(self, place: int) -> bool:
        """Whether rows with one file and different texts differ in this column."""
        first: dict[str, Row] = {}
        return any(
            (other := first.setdefault(row.get("audio"), row)).get("text") != row.get("text")
            and other.cells[place] != row.cells[place]
            for row in self._rows
        )

    def _lie_within(self, *places: int) -> bool:
        """Whether these columns hold rising times, with fractions, inside each row's audio."""
        cells = [[row.cells[place] for place in places] for row in self._sample]
        if all(cell.isdigit() for row in cells for cell in row):
            return False
        for row, texts in zip(self._sample, cells, strict=True):
            try:
                times = [seconds_in(time) for text in texts for time in _TIME.findall(text)]
            except ValueError:
                return False
            if not times or any(a >= b for a, b in pairwise(times)):
                return False
            if times[-1] > self._audio.facts_of(row).seconds + 0.5:
                return False
        return True

    def _trim(self, *places: int) -> bool:
        """Whether two columns of milliseconds or samples could mark the speech in each file."""
        cells = [[row.cells[place] for place in places] for row in self._sample]
        if not all(cell.isdecimal() for row in cells for cell in row):
            return False
        if len(cells) > 1 and len({start for start, _ in cells}) == 1:  # such as the sample rate
            return False
        files = [self._audio.facts_of(row) for row in self._sample]
        for units in ([1000] * len(files), [file.rate or 1 for file in files]):
            spans = [
                (float(start) / unit, float(end) / unit, file.seconds)
                for (start, end), unit, file in zip(cells, units, files, strict=True)
            ]
            # Counts, such as an age and a length, would leave the files whole.
            trims = any(start > 0.1 and end < whole - 0.1 for start, end, whole in spans)
            if trims and all(start + whole / 4 < end < whole + 0.1 for start, end, whole in spans):
                return True
        return False

    def _refuse(self, names: list[str], what: str, advice: str) -> None:
        raise UserError(f"{self._path}: {some_of(names)} may give {what}. {advice}.")
