"""Which column of a table holds what."""

import re
from collections.abc import Sequence
from functools import lru_cache

from asr_toolkit.corpus.settings import TableSettings
from asr_toolkit.corpus.tables import clean_key
from asr_toolkit.errors import UserError, did_you_mean, some_of

Row = tuple[int, dict[str, str]]  # a line's number, and its cells by role

# The usual names, best first, without case, spaces or underscores.
_USUAL = {
    "audio": "audiofilepath audiopath audiofile audiofilename wavfilename wavpath wavfile audio "
    "path filepath filename file wav clip",
    "text": "text sentence transcript transcription normalizedtext txt words",
    "speaker": "speaker speakerid clientid spk spkid speakername",
    "id": "uttid utteranceid id key",
    "start": "start starttime startsec begin begintime offset",
    "end": "end endtime endsec stop",
    "duration": "duration",
    "split": "split set subset partition",
}
_NO_COLUMN = "none"
_OTHER_START = re.compile("(start|begin|offset)(time)?(ms|s|secs|seconds|sample)")
_NUMBER = re.compile(r"[1-9][0-9]{0,3}")


@lru_cache(maxsize=4096)
def _plain(name: str) -> str:
    """`Start time (s)` as `starttime`."""
    name = re.sub(r"[(\[](s|sec|secs|seconds)[)\]]", "", clean_key(name).casefold())
    return re.sub(r"[\W_]+", "", name)


def _chosen(settings: TableSettings, role: str) -> str:
    return getattr(settings, f"{role}_column", "")


def names_a_column(settings: TableSettings) -> bool:
    return any(_chosen(settings, role) for role in _USUAL)


def numbered_columns(settings: TableSettings) -> dict[str, int]:
    """The columns that the user gave by number."""
    given = {role: _chosen(settings, role) for role in _USUAL}
    return {role: int(name) - 1 for role, name in given.items() if _NUMBER.fullmatch(name)}


def recognised_columns(header: Sequence[str], settings: TableSettings) -> dict[str, int]:
    """The place of each role that `header` names."""
    names = [_plain(name) for name in header]
    wanted = {role: _plain(_chosen(settings, role)) for role in _USUAL}
    columns = {}
    for role, usual in _USUAL.items():
        free = [name for name in usual.split() if name not in wanted.values()]
        if found := [name for name in ([wanted[role]] if wanted[role] else free) if name in names]:
            columns[role] = names.index(found[0])
    return columns


def find_columns(header: Sequence[str], settings: TableSettings, where: str) -> dict[str, int]:
    """Like `recognised_columns`, for a row that has to be a usable header."""
    columns = recognised_columns(header, settings) | numbered_columns(settings)
    shown = some_of([name[:40] for name in header if name], limit=15)
    for role in _USUAL:
        chosen = _chosen(settings, role)
        if chosen not in ("", _NO_COLUMN) and columns.get(role, len(header)) >= len(header):
            nearest = did_you_mean(chosen, header)
            raise UserError(f"{where}: there is no column {chosen} among: {shown}.{nearest}")
    if missing := [role for role in ("audio", "text") if role not in columns]:
        flags = " and ".join(f"--{role}-column" for role in missing)
        raise UserError(
            f"{where}: found no {' or '.join(missing)} column among: {shown}. "
            f"Give its name or number with {flags}."
        )
    names = [_plain(name) for name in header]
    for role, place in columns.items():
        if names.count(names[place]) > 1 and role not in numbered_columns(settings):
            raise UserError(
                f"{where}: several columns are named {header[place]}. "
                f"Rename one, or give a number with --{role}-column."
            )
    # Read as whole files, rows with such times would train on the wrong audio.
    starts = [name for name in header if _OTHER_START.fullmatch(_plain(name))]
    if starts and "start" not in columns and not settings.start_column:
        raise UserError(
            f"{where}: if {starts[0]} is in seconds, pass it as --start-column. "
            "To use whole files, pass --start-column none."
        )
    return columns
