"""What transcribing and aligning give. Times are seconds from the start of the recording."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Word:
    word: str
    start: float
    end: float
    confidence: float  # 0 to 1
    channel: int | None = None  # counted from 0; None if the channels were mixed, or there is one


@dataclass(frozen=True, slots=True)
class Segment:
    """What was said between two cuts, or one line of an aligned transcript."""

    text: str
    start: float
    end: float
    words: list[Word]

    @property
    def channel(self) -> int | None:
        return self.words[0].channel if self.words else None


@dataclass(frozen=True, slots=True)
class Alternative:
    text: str
    score: float  # the search's log score, summed over the pieces of a long recording


@dataclass(frozen=True)
class Result:
    audio: str | None  # the path that was given, if it was one
    text: str
    words: list[Word]
    segments: list[Segment]
    nbest: list[Alternative]  # best first; empty for an alignment
    duration: float = 0.0
    channels: tuple[int, ...] = ()  # those that were heard each by itself

    @classmethod
    def of(
        cls,
        audio: str | None,
        segments: list[Segment],
        nbest: list[Alternative],
        duration: float = 0.0,
        channels: Sequence[int | None] = (),
    ) -> "Result":
        text = " ".join(segment.text for segment in segments)
        words = [word for segment in segments for word in segment.words]
        apart = tuple(channel for channel in channels if channel is not None)
        return cls(audio, text, words, segments, nbest, round(duration, 6), apart)
