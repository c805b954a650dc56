"""Forced alignment of a recording of any length: words are shared among pieces, then timed."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.inference.listener import Audio, Listener, file_of
from asr_toolkit.inference.pieces import Piece
from asr_toolkit.inference.results import Result, Segment, Word
from asr_toolkit.inference.token_marks import ctc_scores, mark_tokens
from asr_toolkit.inference.transcript import Transcript
from asr_toolkit.inference.word_times import Spelling
from asr_toolkit.models.batch import BLANK
from asr_toolkit.search.alignment import share_words

logger = logging.getLogger(__name__)

MAX_LETTERS_A_SECOND = 50  # several times the speed of ordinary speech
MARGIN = 0.3  # seconds of quiet that a line may keep at each end
POOR_FIT = 0.2  # the mean confidence below which a line is reported
# Without a CTC head, the costs of a word's token where the search heard another, or none.
_SUBSTITUTION, _INSERTION = -4.0, -8.0

Span = tuple[float, float]


def align(listener: Listener, audio: Audio, rate: float | None, transcript: Transcript) -> Result:
    """The audio is read twice, so that nothing of its size is held."""
    spans: list[Span] = []
    scores = _scores(listener, listener.pieces(audio, rate), transcript.tokenizer.unknown_id, spans)
    bounds = np.array([(word.first, word.end) for word in transcript.spoken])
    counts = share_words(scores, transcript.tokens, bounds)
    name, seconds = file_of(audio) or "the array", sum(end - start for start, end in spans)
    if not spans:
        raise UserError(f"{name} is silent, so {transcript.name} can't be aligned with it.")
    letters = sum(len(line.text) for line in transcript.lines)
    if counts is None or letters > MAX_LETTERS_A_SECOND * seconds:
        raise UserError(
            f"{transcript.name} is too long for {name}: its {len(bounds)} words don't fit in "
            f"{seconds:.1f} s of sound. Take out the text that isn't spoken there."
        )
    shares = [transcript.spoken[first:end] for first, end in pairwise([0, *counts])]
    pieces = zip(shares, listener.pieces(audio, rate, warn=False), strict=True)
    timed = _timed(listener, transcript, ((words, piece) for words, piece in pieces if words))
    segments = _segments(transcript, timed)
    _report_poor_fits(transcript, segments)
    return Result.of(file_of(audio), segments, [])


@torch.inference_mode()
def _scores(
    listener: Listener, pieces: Iterable[Piece], wildcard: int | None, spans: list[Span]
) -> Iterator[np.ndarray]:
    """Each piece's (frames, outputs) scores, as CTC's. Adds its times to `spans`."""
    for pool in listener.pools((None, piece) for piece in pieces):
        scores = {}
        for batch, encoded, lengths in listener.batches([piece for _, piece in pool]):
            if listener.model.ctc:
                rows = zip(encoded, lengths.tolist(), strict=True)
                found = [ctc_scores(listener.model, row[:length], wildcard) for row, length in rows]
            else:
                found = _recognized_scores(listener, encoded, lengths)
            for (place, piece), piece_scores in zip(batch, found, strict=True):
                scores[place] = listener.span(piece), piece_scores
        for place in range(len(pool)):
            span, piece_scores = scores.pop(place)
            spans.append(span)
            yield piece_scores


def _recognized_scores(listener: Listener, encoded: Tensor, lengths: Tensor) -> list[np.ndarray]:
    """Scores under which the best path is the closest match of the text to what a search hears."""
    heard = [list(found[0].tokens) for found in listener.searcher.search(encoded, lengths)]
    results = []
    for tokens, length in zip(heard, lengths.tolist(), strict=True):
        scores = np.full((length, listener.model.outputs), _INSERTION, np.float32)
        scores[:, BLANK] = 0
        frames = np.arange(len(tokens)) * length // max(1, len(tokens))  # only their order matters
        scores[frames] = _SUBSTITUTION
        scores[frames, tokens] = 0
        results.append(scores)
    return results


def _timed(
    listener: Listener, transcript: Transcript, shares: Iterable[tuple[list[Spelling], Piece]]
) -> dict[Spelling, tuple[Word, Span]]:
    """Each spoken word with its times, and those of its piece."""
    timed, unknown = {}, transcript.tokenizer.unknown_id
    for pool in listener.pools(shares):
        for batch, encoded, lengths in listener.batches([piece for _, piece in pool]):
            groups = [pool[place][0] for place, _ in batch]
            rows = [transcript.tokens[words[0].first : words[-1].end] for words in groups]
            marked = mark_tokens(listener.model, encoded, lengths, rows, unknown)
            for (_, piece), words, marks in zip(batch, groups, marked, strict=True):
                at = words[0].first
                local = [Spelling(word, first - at, end - at) for word, first, end in words]
                for spelling, word in zip(words, listener.words(local, marks, piece), strict=True):
                    sure = word if transcript.is_known(spelling) else replace(word, confidence=0.0)
                    timed[spelling] = sure, listener.span(piece)
    return timed


def _segments(transcript: Transcript, timed: dict[Spelling, tuple[Word, Span]]) -> list[Segment]:
    """A segment for each line, with some of the quiet around it."""
    segments: list[Segment] = []
    for line in transcript.lines:
        spoken = [timed[word] for word in line.words if word in timed]
        words, now = [], spoken[0][0].start
        for spelling in line.words:
            words.append(
                timed[spelling][0] if spelling in timed else Word(spelling.word, now, now, 0)
            )
            now = words[-1].end
        start = max(words[0].start - MARGIN, spoken[0][1][0])
        end = min(now + MARGIN, spoken[-1][1][1])
        if segments and start < (before := segments[-1]).end:
            start = (before.words[-1].end + words[0].start) / 2
            segments[-1] = replace(before, end=round(start, 3))
        segments.append(Segment(line.text, round(start, 3), round(end, 3), words))
    return segments


def _report_poor_fits(transcript: Transcript, segments: Sequence[Segment]) -> None:
    poor = [
        str(line.number)
        for line, segment in zip(transcript.lines, segments, strict=True)
        if fmean(word.confidence for word in segment.words) < POOR_FIT
    ]
    if poor:
        logger.warning(
            f"{len(poor)} of {len(segments)} lines of {transcript.name} fit the audio poorly. "
            f"Check that they are spoken there: line {some_of(poor)}."
        )
