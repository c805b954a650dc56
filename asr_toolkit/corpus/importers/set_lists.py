"""A corpus's own sets, where files such as testing_list.txt name their clips."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from asr_toolkit.corpus.finding import split_audio_name
from asr_toolkit.corpus.importers.clips import Clip
from asr_toolkit.corpus.splitting import role_of
from asr_toolkit.errors import UserError
from asr_toolkit.files import read_lines

logger = logging.getLogger(__name__)

_SUFFIXES = ("", ".txt", ".lst", ".list", ".fileids", ".csv", ".tsv")


def with_sets_of_lists(clips: list[Clip], root: Path) -> list[Clip]:
    """Each list in `root` gives its role to the clips that it names. The rest are for training."""
    used = {file for clip in clips for file in clip.sources}
    lists = [
        path
        for path in sorted(root.glob("[!.]*"))
        if role_of(path.stem) and path.suffix.lower() in _SUFFIXES and path.is_file()
        if str(path) not in used
    ]
    places = defaultdict(list)
    for place, clip in enumerate(clips if lists else ()):
        for name in {clip.utterance.id, *_endings(clip.utterance.audio)} - {""}:
            places[name].append(place)
    # A name that several files go by names none of them.
    places_of = {
        name: found
        for name, found in places.items()
        if len({clips[place].utterance.audio for place in found}) == 1
    }
    clips = list(clips)
    for path in lists:
        role = role_of(path.stem)
        lines = [
            next(filter(None, map(places_of.get, _names(line))), []) for _, line in read_lines(path)
        ]
        if not any(lines) or 2 * sum(map(bool, lines)) < len(lines):
            continue
        named = {place for found in lines for place in found}
        for place in sorted(named):
            clip = clips[place]
            if clip.role not in ("", role):
                raise UserError(
                    f"{path} names {clip.utterance.audio}, which another list puts in "
                    f"{clip.role}. Remove it from one, or pass --split-column none."
                )
            clips[place] = clip._replace(role=role, sources=(*clip.sources, str(path)))
        logger.info("%s puts %d clips in %s.", path, len(named), role)
    if not any(clip.role for clip in clips):
        return clips
    return [clip._replace(role=clip.role or "train") for clip in clips]


def _endings(file: str) -> Iterator[str]:
    """`b` and `a/b`, for /a/b.wav."""
    parts = split_audio_name(file)[0].split("/")
    return ("/".join(parts[place:]) for place in range(len(parts)))


def _names(line: str) -> Iterator[str]:
    """What may name a clip: the whole line, its first cell, or a cell with an audio file."""
    line = line.replace("\\", "/")
    cells = [cell.strip(' "') for cell in re.split(r"[\t,;|]", line)]
    for name in (line, cells[0], *(cell for cell in cells if split_audio_name(cell)[1])):
        yield split_audio_name(name.removeprefix("./"))[0]
