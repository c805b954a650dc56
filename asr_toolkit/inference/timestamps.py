"""From the marks of tokens to words with times and confidences."""

import math
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asr_toolkit.features.framing import joined
from asr_toolkit.features.speech import runs
from asr_toolkit.inference.results import Word
from asr_toolkit.inference.segmenter import Piece
from asr_toolkit.inference.token_marks import TokenMarks
from asr_toolkit.text.normalize import is_unspaced
from asr_toolkit.text.tokenizer import Tokenizer

_REACH = 0.4  # seconds that a word may extend to each side of its tokens
_EDGE = 0.1  # seconds of sound that take in the marks from the quiet beside them
_PAUSE = 0.2  # seconds: a shorter quiet may lie within a word


class Spelling(NamedTuple):
    """A word, and where its tokens are in a sequence."""

    word: str
    first: int
    end: int


def parts_words(before: str, after: str) -> bool:
    """In scripts without spaces, a word is one token or character, with its marks."""
    is_mark = unicodedata.category(after[0]).startswith("M")
    return (is_unspaced(before[-1]) or is_unspaced(after[0])) and not is_mark


def spellings(tokens: Sequence[int], tokenizer: Tokenizer) -> list[Spelling]:
    """The words of a hypothesis. Tokens that are only a gap belong to none."""
    spans: list[list[int]] = []
    before = ""  # the last token's text, if its word may go on
    for first, end, opens in tokenizer.stretches(tokens):
        text = tokenizer.decode(tokens[first:end])
        if text and before and not opens and not parts_words(before, text):
            spans[-1][1] = end
        elif text:
            spans.append([first, end])
        before = text
    return [Spelling(tokenizer.decode(tokens[first:end]), first, end) for first, end in spans]


def timed_words(
    words: Sequence[Spelling], marks: TokenMarks, piece: Piece, stride: float
) -> list[Word]:
    """Models mark only a moment of each token, so words are widened over the sound around them."""
    if not words:
        return []
    frame_seconds = piece.frame_seconds
    # The last encoder frame may cover fewer feature frames than the others.
    encoder_frames = np.arange(math.ceil(len(piece.sound) / stride) + 1)
    edges = np.minimum(encoder_frames * stride, len(piece.sound))
    cores = [(marks.starts[word.first], marks.ends[word.end - 1]) for word in words]
    frames = np.interp(cores, encoder_frames, edges)
    if marks.hold_pauses:
        speech = np.array(joined(runs(piece.sound), _PAUSE / frame_seconds))
        frames = np.array([_without_pauses(span, speech) for span in frames])
    on_sound = _drawn_in(frames, piece.sound, _EDGE / frame_seconds)
    spans = _widened(on_sound, piece.sound, _REACH / frame_seconds)
    times = np.round((piece.first + spans) * frame_seconds, 3).tolist()
    return [
        Word(word, start, stop, round(math.exp(marks.log_probs[first:end].min()), 4), piece.channel)
        for (word, first, end), (start, stop) in zip(words, times, strict=True)
    ]


def _without_pauses(span: np.ndarray, speech: np.ndarray) -> np.ndarray:
    """The longest part of a span that lies in one of these, (stretches, 2), if any does."""
    parts = speech.clip(*span)
    return parts[lengths.argmax()] if (lengths := np.diff(parts)).any() else span


def _drawn_in(frames: np.ndarray, sound: np.ndarray, edge: float) -> np.ndarray:
    """A model that sees the whole piece may mark a word in the quiet at either end of it."""
    first, last = np.flatnonzero(sound)[[0, -1]] + [0, 1]
    edge = min(edge, (last - first) / 3)
    inner = [first + edge, last - edge]
    return np.interp(frames, [0, *inner, len(sound)], [first, *inner, last])


def _widened(cores: np.ndarray, sound: np.ndarray, reach: float) -> np.ndarray:
    """(words, 2) frames. Neighbours meet halfway, unless a pause lies between them."""
    edges = np.concatenate([[0], cores.ravel(), [len(sound)]])
    gaps = edges.reshape(-1, 2)  # a view: before each word, and after the last
    for number, (left, right) in enumerate(gaps.tolist()):
        first = math.ceil(left)
        quiet = first + np.flatnonzero(~sound[first : math.floor(right)])
        if len(quiet):
            end, start = quiet[0], quiet[-1] + 1
        elif 0 < number < len(cores):
            end = start = (left + right) / 2
        else:
            end, start = right, left
        gaps[number] = min(end, left + reach), max(start, right - reach)
    return edges[1:-1].reshape(-1, 2)
