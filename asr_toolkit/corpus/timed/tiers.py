"""Which tiers of an annotated recording hold what was said."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import combinations
from pathlib import Path

from asr_toolkit.corpus.grouping import grouped
from asr_toolkit.corpus.timed.times import TimedText
from asr_toolkit.errors import UserError, some_of

# What a word of a tier's name says of it. The tiers of the highest rank are read.
_WORDS, _UNKNOWN, _TRANSCRIPT = 1, 2, 3
_RANKS = {
    0: "phone phones phoneme phonemes phon mau kan syllable syllables tone tones pos gloss glosses "
    "ge gl mb morph morpheme morphemes translation translations ft fte note notes nt comment "
    "comments ref id segnum gesture gestures gaze noise noises event events",
    _WORDS: "word words wrd",
    _TRANSCRIPT: "transcript transcription tx text orthography orthographic ortho ort utterance "
    "utterances sentence sentences speech",
}
_SILENCE = {"sil", "sp", "<sil>", "<eps>", "<p:>"}
_PAUSE, _LONGEST = 0.3, 15.0  # seconds: words are joined into utterances within these
_SAME_SPEECH = 0.75  # speakers overlap for less than this share of their time
# A name that stands for another person in the next recording.
_PLACEHOLDER = re.compile(r"(speaker|spk|talker|voice|person|tier|s)?[\W_]*(\d{1,2}|[a-z])", re.I)

_Tiers = dict[str, list[TimedText]]


def spoken_texts(path: Path, texts: Sequence[TimedText], wanted: str) -> list[TimedText]:
    """The texts of the tiers that `wanted` names, or else of those that are the transcript."""
    tiers = grouped(texts, lambda each: each.tier)
    chosen = _named(path, tiers, wanted) if wanted and any(tiers) else _likeliest(path, tiers)
    spoken = []
    for name, members in chosen.items():
        for each in _joined(members) if _rank(name) == _WORDS else members:
            speaker = each.speaker or (_speaker_in(name) if len(chosen) > 1 else "")
            if _PLACEHOLDER.fullmatch(speaker):
                speaker = f"{path.stem}-{speaker}"
            spoken.append(each._replace(speaker=speaker))
    return sorted(spoken)


def _named(path: Path, tiers: _Tiers, wanted: str) -> _Tiers:
    patterns = [wanted, *(pattern.strip() for pattern in wanted.split(","))]
    chosen = {
        name: members
        for name, members in tiers.items()
        if any(name == each or fnmatchcase(name.lower(), each.lower()) for each in patterns)
    }
    if not chosen:
        raise UserError(f"{path}: --tier {wanted} is none of its tiers: {some_of(list(tiers))}.")
    return chosen


def _likeliest(path: Path, tiers: _Tiers) -> _Tiers:
    ranks = {name: _rank(name) for name in tiers}
    for name, (first, *_) in tiers.items():
        # What hangs from a transcript is about it, as a translation is.
        if first.parent and ranks.get(first.parent, 0) >= _UNKNOWN >= ranks[name]:
            ranks[name] = 0
    best = max(ranks.values(), default=0)
    chosen = {name: tiers[name] for name in tiers if ranks[name] == best}
    # Beside a named transcript, another speaker's tier is told by covering other times.
    unnamed = [name for name in tiers if ranks[name] == _UNKNOWN and best == _TRANSCRIPT]
    unclear = [
        name
        for name in unnamed
        if not any(_share(tiers[name], each) > _SAME_SPEECH for each in chosen.values())
    ]
    layered = any(_share(*pair) > _SAME_SPEECH for pair in combinations(chosen.values(), 2))
    if layered or unclear or (tiers and not best):
        raise UserError(
            f"{path}: can't tell which of its tiers hold the speech: {some_of(list(tiers), 15)}. "
            "Name them with --tier, with commas between them."
        )
    return chosen


def _rank(name: str) -> int:
    words = set(re.findall(r"[^\W\d_]+", name.partition("@")[0].casefold()))
    return next((rank for rank, known in _RANKS.items() if words & set(known.split())), _UNKNOWN)


def _speaker_in(tier: str) -> str:
    """Ann, from `Ann`, `tx@Ann` or `Ann - words`."""
    return tier.partition("@")[2] or tier.partition(" - ")[0]


def _share(one: Sequence[TimedText], other: Sequence[TimedText]) -> float:
    """How much of the shorter of two tiers lies within the other."""
    both, reached = 0.0, 0.0
    for start, end, *_ in sorted([*one, *other]):
        both += max(0.0, min(end, reached) - start)
        reached = max(reached, end)
    shorter = min(sum(each.end - each.start for each in tier) for tier in (one, other))
    return both / shorter if shorter > 0 else 0.0


def _joined(words: Sequence[TimedText]) -> Iterator[TimedText]:
    """An aligner's words as utterances, which end at pauses."""
    run = None
    for word in (each for each in words if each.text not in _SILENCE):
        if run and word.start - run.end < _PAUSE and word.end - run.start <= _LONGEST:
            run = run._replace(end=word.end, text=f"{run.text} {word.text}")
            continue
        yield from [run] if run else []
        run = word
    yield from [run] if run else []
