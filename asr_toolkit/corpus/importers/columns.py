"""Which column of a table holds what, going by its name."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from asr_toolkit.corpus.settings import NO_COLUMN, TableSettings
from asr_toolkit.errors import UserError, did_you_mean, some_of
from asr_toolkit.text.tables import clean_key

# The usual names, best first, without case, spaces or underscores.
_USUAL = {
    "audio": "audiofilepath audiopath audiofile audiofilename wavfilename wavpath wavfile audio "
    "path filepath filename file wav clip",
    "text": "text sentence transcript transcription normalizedtext txt words wrd annotation "
    "textpath textfile transcriptpath transcriptfile",
    "speaker": "speaker speakerid clientid spk spkid speakername talker participant participantid "
    "spkr spkrid speakerlabel reader readerid actor actorid voiceid userid subjectid",
    "id": "uttid utteranceid id key",
    "start": "start begin beg onset tmin xmin offset from",
    "end": "end stop finish tmax xmax until to",
    "duration": "duration dur length",
    "channel": "channel chan ch channelid channelindex channelnumber audiochannel channelselector",
    "split": "split set subset partition",
}
TIMES = ("start", "end", "duration")
_UNITS = {
    "seconds": "s|secs?|seconds?|ssmsec|hhmmss(?:ms)?",
    "milliseconds": "ms|msecs?|millis|milliseconds?",
    "samples": "samples?",
}
_TIME_NAME = re.compile(
    r"(?:seg|segment|utt|utterance|clip|audio|speech)?(?:t|time)??"
    rf"(?P<word>{'|'.join(word for role in TIMES for word in _USUAL[role].split())})"
    r"(?:time|timestamp|at)?(?:in)?"
    rf"(?:{'|'.join(f'(?P<{unit}>{names})' for unit, names in _UNITS.items())})?"
)
_NUMBER = re.compile(r"[1-9][0-9]{0,3}")


class Columns(NamedTuple):
    header: Sequence[str]
    places: Mapping[str, int]  # by role

    def name(self, role: str) -> str:
        return self.header[self.places[role]]

    def unused(self) -> dict[str, int]:
        taken = set(self.places.values())
        return {name: place for place, name in enumerate(self.header) if place not in taken}


class Row(NamedTuple):
    line: int
    cells: Sequence[str]
    columns: Columns  # the rows of a JSON file may differ in theirs

    def get(self, role: str) -> str:
        place = self.columns.places.get(role)
        return "" if place is None else self.cells[place]


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """`Start time (s)` as `starttimes`."""
    return re.sub(r"[\W_]+", "", clean_key(name).casefold())


def time_word(name: str) -> str:
    """`begin` for `Begin Time - msec`, or nothing for a name that isn't a time's."""
    match = _TIME_NAME.fullmatch(plain(name))
    return match["word"] if match else ""


@lru_cache(maxsize=4096)
def time_unit(name: str) -> str:
    match = _TIME_NAME.fullmatch(plain(name))
    return next((unit for unit in _UNITS if match and match[unit]), "seconds")


def chosen(settings: TableSettings, role: str) -> str:
    return getattr(settings, f"{role}_column", "")


def names_a_column(settings: TableSettings) -> bool:
    return any(chosen(settings, role) not in ("", NO_COLUMN) for role in _USUAL)


def numbered_columns(settings: TableSettings) -> dict[str, int]:
    """The columns that the user gave by number."""
    given = {role: chosen(settings, role) for role in _USUAL}
    return {role: int(name) - 1 for role, name in given.items() if _NUMBER.fullmatch(name)}


def recognised_columns(header: Sequence[str], settings: TableSettings) -> dict[str, int]:
    """The place of each role that `header` names."""
    names = [plain(name) for name in header]
    wanted = {role: plain(chosen(settings, role)) for role in _USUAL}
    columns = {
        role: names.index(name)
        for role, name in wanted.items()
        if name and name != NO_COLUMN and name in names
    }
    taken = {*columns.values(), *numbered_columns(settings).values()}
    free = ["" if place in taken else time_word(name) or name for place, name in enumerate(names)]
    # An offset is a start, except where phoneticians pair it with an onset.
    usual = _USUAL | ({"end": f"{_USUAL['end']} offset"} if "onset" in free else {})
    for role in (role for role in usual if not chosen(settings, role)):
        if found := [name for name in usual[role].split() if name in free]:
            columns[role] = free.index(found[0])
    return columns


def find_columns(header: Sequence[str], settings: TableSettings, where: str) -> dict[str, int]:
    """Like `recognised_columns`, for a row that has to be a usable header."""
    columns = recognised_columns(header, settings) | numbered_columns(settings)
    shown = some_of([name[:40] for name in header if name], limit=15)
    for role in _USUAL:
        name = chosen(settings, role)
        if name not in ("", NO_COLUMN) and columns.get(role, len(header)) >= len(header):
            nearest = did_you_mean(name, header)
            raise UserError(f"{where}: there is no column {name} among: {shown}.{nearest}")
    if missing := [role for role in ("audio", "text") if role not in columns]:
        flags = " and ".join(f"--{role}-column" for role in missing)
        raise UserError(
            f"{where}: found no {' or '.join(missing)} column among: {shown}. "
            f"Give its name or number with {flags}."
        )
    names = [plain(name) for name in header]
    for role, place in columns.items():
        if names.count(names[place]) > 1 and role not in numbered_columns(settings):
            raise UserError(
                f"{where}: several columns are named {header[place]}. "
                f"Rename one, or give a number with --{role}-column."
            )
    return columns
