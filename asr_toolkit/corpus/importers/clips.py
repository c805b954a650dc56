"""What importers find, and how it gets ids."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from asr_toolkit.corpus.faults import Fault, refuse
from asr_toolkit.corpus.finding import split_audio_name
from asr_toolkit.corpus.grouping import grouped
from asr_toolkit.corpus.splitting import Sets
from asr_toolkit.corpus.utterance import Utterance
from asr_toolkit.text.tables import clean_key

# Spaces, ASCII other than letters, digits and _ . + -, and dots that could lead out of a folder.
_UNSAFE = re.compile(r"(?:[^\w.+\-\u00a1-\U0010ffff]|\s)+|\.\.+|^[.-]")


class Clip(NamedTuple):
    utterance: Utterance  # its id is empty if the corpus gives none
    role: str  # train, dev or test, or empty if the corpus doesn't say
    where: str  # the file and line
    sources: tuple[str, ...] = ()  # the tables and transcripts that it was read from
    folder: str = ""  # starts a made-up id, if there is no speaker to do so

    def changed(self, **fields: Any) -> "Clip":
        """With these fields of its utterance replaced."""
        return self._replace(utterance=replace(self.utterance, **fields))


def safe_id(name: str) -> str:
    """`name` with _ for whatever means something in a table, a path or a shell."""
    return _UNSAFE.sub("_", clean_key(name))


def named_sets(clips: Sequence[Clip]) -> Sets:
    """The utterances by role, each with an id of its own."""
    given: dict[str, str] = {}
    faults = []
    for utterance, _, where, *_ in clips:
        if utterance.id in given:
            faults.append(Fault(where, f"the id {utterance.id} is also at {given[utterance.id]}."))
        elif utterance.id:
            given[utterance.id] = where
    refuse(
        faults, "Ids must be unique; with --id-column none, they are made from the files' names."
    )

    recordings, ids = _recording_names(clips), _Names(set(given))
    sets = defaultdict(list)
    for utterance, role, *_, folder in clips:
        recording = utterance.recording or recordings[utterance.audio]
        key = utterance.id or ids.unique(_made_up_id(utterance, recording, folder))
        recording = recording if utterance.is_segment else ""
        sets[role].append(replace(utterance, id=key, recording=recording))
    return sets


def _made_up_id(utterance: Utterance, recording: str, folder: str) -> str:
    key = f"{recording}-{round(utterance.start * 1000):08}" if utterance.is_segment else recording
    # Kaldi's scripts need the speaker first, so that ids and speakers sort alike.
    prefix = f"{name}-" if (name := utterance.speaker or folder) else ""
    return key if key.startswith(prefix) else prefix + key


def _recording_names(clips: Sequence[Clip]) -> dict[str, str]:
    """A name for each audio file: its stem, after its folder's name if the stem is not unique."""
    all_files = sorted({clip.utterance.audio for clip in clips})
    by_stem = grouped(all_files, lambda audio: split_audio_name(audio.rpartition(os.sep)[2])[0])
    names, taken = {}, _Names({clip.utterance.recording for clip in clips})
    for stem, files in by_stem.items():
        for audio in files:
            folder = audio.rpartition(os.sep)[0].rpartition(os.sep)[2]
            names[audio] = taken.unique(safe_id(f"{folder}-{stem}" if len(files) > 1 else stem))
    return names


class _Names:
    """Hands out each name once, and numbers those that are asked for again."""

    def __init__(self, taken: set[str]) -> None:
        self._taken = taken
        self._last_number: dict[str, int] = {}

    def unique(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._last_number[wanted] = self._last_number.get(wanted, 1) + 1
            name = f"{wanted}-{self._last_number[wanted]}"
        self._taken.add(name)
        return name
