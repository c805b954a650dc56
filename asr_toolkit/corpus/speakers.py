"""Speakers that a corpus doesn't name, and whether a set's voices were heard in training."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from asr_toolkit.corpus.commands import is_command
from asr_toolkit.corpus.importers.clips import safe_id
from asr_toolkit.corpus.splitting import Sets, role_of
from asr_toolkit.corpus.utterance import Utterance
from asr_toolkit.errors import some_of
from asr_toolkit.text.tables import read_table, write_table

logger = logging.getLogger(__name__)

GUESSES_FILE = "spk2guess"
# What speakers' names look like, the surest first: spk12, and then a name or a hash.
_SHAPES = (
    re.compile(r"(speaker|spkr?|talker|user|subj(ect)?|id|[spfm])\d+", re.IGNORECASE),
    re.compile(r"[^\W\d_]{2,}([ _-][^\W\d_]+)*|(?=.*[a-f])[0-9a-f]{8,}"),
)
# TIMIT's regions, and the heaps that files are sorted into.
_HEAP = re.compile(
    r"(dr|part|batch|shard|chunk|disc|disk|fold|vol|wavs?|audio|clips|data|take|mic|male|female"
    r"|men|women|clean|noisy|other|angry|anger|calm|disgust|fear|fearful|happy|neutral|sad"
    r"|surprised?)[\W_]*\d*",
    re.IGNORECASE,
)
_MOST = 0.8


class _Part(NamedTuple):
    """One place in the paths, and what each file has there."""

    description: str
    values: list[str]


def with_guessed_speakers(sets: Sets) -> tuple[Sets, str]:
    """If no speaker is known, those that the paths show, and where they show them."""
    utterances = [each for members in sets.values() for each in members]
    if any(each.has_speaker or is_command(each.audio) for each in utterances):
        return sets, ""
    files = {each.audio: each for each in utterances}
    parts = [part for part in _parts(list(files)) if _groups(part.values, list(files.values()))]
    if not parts:
        return sets, ""
    best = min(parts, key=_doubt)
    speakers = dict(zip(files, map(safe_id, best.values), strict=True))
    logger.info(
        "No speakers are given, so they are guessed from %s: %s. If these are no speakers, give "
        "the real ones, or import with --speaker-column none.",
        *(best.description, some_of(sorted(set(speakers.values())))),
    )
    named = {
        name: [replace(each, speaker=speakers[each.audio]) for each in members]
        for name, members in sets.items()
    }
    return named, best.description


def record_guess(path: Path, utterances: Sequence[Utterance], description: str) -> None:
    """Note in a data directory that its speakers are a guess, if they are."""
    if description:
        speakers = sorted({each.speaker for each in utterances})
        write_table(path / GUESSES_FILE, ((speaker, description) for speaker in speakers))


def may_be_speakers(names: Sequence[str], utterances: Sequence[Utterance]) -> bool:
    """Not if they are heaps, or stand for what is said, as in a folder for each word."""
    if all(_HEAP.fullmatch(name) for name in set(names)):
        return False
    texts: dict[str, Counter[str | None]] = defaultdict(Counter)
    for name, each in zip(names, utterances, strict=True):
        texts[name][each.text] += 1
    repeats = sum(max(counts.values()) - 1 for counts in texts.values())
    has_one_text = len({each.text for each in utterances}) == 1
    return has_one_text or repeats <= _MOST * (len(names) - len(texts))


def _parts(files: Sequence[str]) -> Iterator[_Part]:
    """Each level of folders from the top, and each field of the names from the left."""
    paths = [file.split("/") for file in files]
    for level, folders in enumerate(zip(*(path[:-1] for path in paths), strict=False)):
        if level:
            yield _Part("the folders", list(folders))
    fields = [_fields(path[-1].rpartition(".")[0] or path[-1]) for path in paths]
    for place, values in enumerate(zip(*fields, strict=False), start=1):
        is_counter = all(value.isdigit() for value in values) and place == min(map(len, fields))
        if not is_counter:
            yield _Part(f"part {place} of the files' names", list(values))


def _fields(stem: str) -> list[str]:
    """Of ann_12, ann12, or s1u12."""
    if len(fields := re.split(r"[\s_.-]+", stem)) > 1:
        return fields
    if len(fields := re.findall(r"\D+\d*|\d+", stem)) > 1:
        return fields
    return re.findall(r"\D+|\d+", stem)


def _groups(values: Sequence[str], utterances: Sequence[Utterance]) -> bool:
    """Whether these values gather the files into groups that could be speakers."""
    sizes = Counter(values)
    grouped = sum(size for size in sizes.values() if size > 1)
    return (
        len(sizes) > 1
        and grouped >= _MOST * len(values)
        and all(sizes)
        and not all(map(role_of, sizes))
        and may_be_speakers(values, utterances)
    )


def _doubt(part: _Part) -> tuple[bool, int]:
    names = set(part.values)
    return len(names) < 3, _shape_of(names)


def _shape_of(names: set[str]) -> int:
    """Its place in `_SHAPES`. Names of no such shape may as well be those of recordings."""
    fits = [sum(bool(shape.fullmatch(name)) for name in names) for shape in _SHAPES]
    return next((n for n, count in enumerate(fits) if count >= _MOST * len(names)), len(fits))


def voices_note(scored: Path, train: Path) -> str:
    """What to say beside a score of the data directory `scored`. Nothing if its voices are new."""
    speakers, trained = (_known_speakers(path) for path in (scored, train))
    voices = set(speakers.values())
    if heard := voices & set(trained.values()) - {""}:
        count = sum(speaker in heard for speaker in speakers.values())
        return (
            f"{count} of its {len(speakers)} utterances are by voices heard in training. "
            "Expect more errors on new voices."
        )
    if not (speakers and trained) or "" in voices or "" in trained.values():
        return (
            "The speakers are unknown, so take this as a score on voices heard in training. "
            "Expect more errors on new voices."
        )
    if not (scored / GUESSES_FILE).exists():
        return ""
    if _shape_of(voices | set(trained.values())) < len(_SHAPES):
        return "Its speakers were guessed from the paths, and kept out of training by that guess."
    return (
        "Its speakers were guessed from the paths. If those show only recordings, this may be a "
        "score on voices heard in training."
    )


def _known_speakers(path: Path) -> dict[str, str]:
    """By utterance, and empty for one whose speaker is unknown."""
    if not (path / "utt2spk").exists():
        return {}
    return {key: name * (name != key) for key, name in read_table(path / "utt2spk").items()}
