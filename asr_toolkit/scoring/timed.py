"""sclite's STM segments and CTM words, and which segment each word belongs to."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asr_toolkit.corpus.grouping import grouped
from asr_toolkit.errors import UserError, some_of
from asr_toolkit.files import read_lines

_IGNORED = "ignore_time_segment_in_scoring"
_ALTERNATION = {"<ALT_BEGIN>": "{", "<ALT>": "/", "<ALT_END>": "}"}
_SIDES = {"A": "1", "B": "2"}
_STM_LINE = "a recording, a channel, a speaker, a start, an end and then the words"
_CTM_LINE = "a recording, a channel, a start, a duration, a word and perhaps a confidence"


class Span(NamedTuple):
    """A reference's segment or a hypothesis's word, with its times in seconds."""

    start: float
    end: float
    text: str
    channel: str = ""
    speaker: str = ""
    id: str = ""

    @property
    def is_ignored(self) -> bool:
        return _IGNORED in self.text.lower()


def read_stm(path: Path) -> dict[str, list[Span]]:
    """Each recording's segments. As in sclite, their ids count a speaker's segments."""
    recordings, counts = defaultdict(list), Counter[str]()
    for place, fields in _records(path):
        start, end = _times(place, fields[3:5], _STM_LINE)
        if end < start:
            raise UserError(f"{place}: this segment ends before it starts.")
        recording, channel, speaker, words = *fields[:3], fields[5:]
        has_labels = bool(words) and words[0].startswith("<") and words[0].endswith(">")
        name = f"{speaker}-{counts[speaker]:03}"
        segment = Span(start, end, " ".join(words[has_labels:]), channel, speaker, name)
        counts[speaker] += not segment.is_ignored
        recordings[recording].append(segment)
    return recordings


def read_ctm(path: Path) -> dict[str, list[Span]]:
    """Each recording's words. A set of alternatives counts as one, as late as its last word."""
    recordings: dict[str, list[Span]] = defaultdict(list)
    tokens, timed, depth = [], [], 0
    for place, fields in _records(path):
        if len(fields) < 5 or (len(fields) > 5 and not _is_confidence(fields[5])):
            raise UserError(f"{place}: expected {_CTM_LINE}.")
        if mark := _ALTERNATION.get(fields[4].upper()):
            if not depth and mark != "{":
                raise UserError(f"{place}: there is no <ALT_BEGIN> before this line.")
            depth += (mark == "{") - (mark == "}")
        else:
            start, duration = _times(place, fields[2:4], _CTM_LINE)
            timed.append(Span(start, start + duration, "", fields[1]))
        tokens.append(mark or fields[4])
        if not depth:
            if timed:
                recordings[fields[0]].append(
                    max(timed, key=_middle)._replace(text=" ".join(tokens))
                )
            tokens, timed = [], []
    if depth:
        raise UserError(f"{path}: an <ALT_BEGIN> has no <ALT_END>.")
    return recordings


def in_order(spans: Sequence[Span]) -> list[Span]:
    return sorted(spans, key=lambda span: span.start)


def heard_in(segments: Sequence[Span], words: Sequence[Span]) -> Iterator[tuple[Span, str]]:
    """Each segment of a recording, with the words that sclite gives it.

    A word goes to the first segment of its channel that ends after its middle, or else the last.
    """
    said, heard = _by_channel(segments), _by_channel(words)
    if len(said) == 1 and (len(heard) == 1 or "" in said):
        heard = dict.fromkeys(said, in_order(words))
    if unknown := sorted(heard.keys() - said.keys()):
        raise UserError(
            f"the hypothesis has words in channel {unknown[0] or 'none'}, and the reference's "
            f"channels are {some_of(sorted(said))}. Transcribe it with the same channels"
        )
    for channel, members in said.items():
        waiting, first = heard.get(channel, []), 0
        for segment in members:
            # sclite holds a segment's end in single precision, which decides a word right on it.
            end = math.inf if segment is members[-1] else float(np.float32(segment.end))
            past = first
            while past < len(waiting) and _middle(waiting[past]) < end:
                past += 1
            yield segment, " ".join(word.text for word in waiting[first:past])
            first = past


def _by_channel(spans: Sequence[Span]) -> dict[str, list[Span]]:
    return grouped(in_order(spans), lambda span: _SIDES.get(span.channel.upper(), span.channel))


def _middle(word: Span) -> float:
    return (word.start + word.end) / 2


def _records(path: Path) -> Iterator[tuple[str, list[str]]]:
    for number, line in read_lines(path):
        if (line := line.lstrip("\ufeff")) and not line.startswith(";;"):
            yield f"{path}:{number}", line.split()


def _times(place: str, fields: list[str], expected: str) -> tuple[float, float]:
    try:
        first, second = map(float, fields)
    except ValueError:
        first = second = math.nan
    if not math.isfinite(first + second):
        raise UserError(f"{place}: expected {expected}. Times are seconds, such as 1.25.")
    return first, second


def _is_confidence(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return text in ("NA", "<NA>")
    return True
