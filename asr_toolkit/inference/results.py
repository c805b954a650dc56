"""What transcribing and aligning give. Times are seconds from the start of the recording."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Word:
    word: str
    start: float
    end: float
    confidence: float  # 0 to 1


@dataclass(frozen=True, slots=True)
class Segment:
    """What was said between two cuts, or one line of an aligned transcript."""

    text: str
    start: float
    end: float
    words: list[Word]


@dataclass(frozen=True, slots=True)
class Alternative:
    text: str
    score: float  # the search's log score, summed over the pieces of a long recording


@dataclass(frozen=True)
class Result:
    audio: str | None  # the file; None for an array
    text: str
    words: list[Word]
    segments: list[Segment]
    nbest: list[Alternative]  # best first; empty for an alignment

    @classmethod
    def of(cls, audio: str | None, segments: list[Segment], nbest: list[Alternative]) -> "Result":
        text = " ".join(segment.text for segment in segments)
        words = [word for segment in segments for word in segment.words]
        return cls(audio, text, words, segments, nbest)
