"""Cutting timed words into cues that can be read."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from asr_toolkit.inference.results import Segment

LINE_WIDTH = 42  # columns; a cue has one line or two
MAX_SECONDS = 7.0
MIN_SECONDS = 1.0  # a shorter cue stays on screen, if the next one lets it
_LONG_PAUSE = 1.0
_CLAUSE_ENDS = tuple(".,;:?!。、，？！")


@dataclass(frozen=True)
class Cue:
    start: float
    end: float
    lines: list[str]
    channel: int | None = None


def cues(segments: Sequence[Segment]) -> list[Cue]:
    """In the order of time. Those of different channels may overlap."""
    channels = dict.fromkeys(segment.channel for segment in segments)
    sides = ([each for each in segments if each.channel == channel] for channel in channels)
    return sorted((cue for side in sides for cue in _one_side(side)), key=lambda cue: cue.start)


def _one_side(segments: Sequence[Segment]) -> list[Cue]:
    found = [cue for segment in segments for cue in _cues_of(segment)]
    # The last may stay to the end of its segment, which is sure to lie within the audio.
    limits = [cue.start for cue in found[1:]] + [segment.end for segment in segments[-1:]]
    return [
        replace(cue, end=max(cue.end, min(cue.start + MIN_SECONDS, limit)))
        for cue, limit in zip(found, limits, strict=True)
    ]


def _cues_of(segment: Segment) -> Iterator[Cue]:
    words, texts = segment.words, _with_own_spaces(segment)
    pauses = [after.start - before.end for before, after in pairwise(words)]

    def lines(first: int, end: int) -> list[str] | None:
        too_slow = words[end - 1].end - words[first].start > MAX_SECONDS
        if too_slow or max(pauses[first : end - 1], default=0) >= _LONG_PAUSE:
            return None
        return _wrapped(texts[first:end])

    first = 0
    while first < len(words):
        end = first + 1
        while end < len(words) and lines(first, end + 1):
            end += 1
        if end < len(words):  # end at the best break in the cue's second half
            end = max(
                range(end, (first + end) // 2, -1),
                key=lambda at: pauses[at - 1] + 0.5 * words[at - 1].word.endswith(_CLAUSE_ENDS),
            )
        shown = lines(first, end) or [words[first].word]
        yield Cue(words[first].start, words[end - 1].end, shown, segment.channel)
        first = end


def _with_own_spaces(segment: Segment) -> list[str]:
    """Each word after the space that it has in the text, if it has one."""
    texts, place = [], 0
    for word in segment.words:
        texts.append(" " * segment.text.startswith(" ", place) + word.word)
        place += len(texts[-1])
    return texts


def _wrapped(texts: Sequence[str]) -> list[str] | None:
    """One line, or the two most equal; None if those are too wide."""
    if _width(whole := "".join(texts).strip()) <= LINE_WIDTH:
        return [whole]
    pairs = (["".join(texts[:at]).strip(), "".join(texts[at:]).strip()] for at in range(len(texts)))
    best = min(pairs, key=lambda pair: max(map(_width, pair)))
    return best if max(map(_width, best)) <= LINE_WIDTH else None


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
