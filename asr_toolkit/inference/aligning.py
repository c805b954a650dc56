"""Forced alignment of a recording of any length: words are shared among pieces, then timed."""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress, pairwise
from statistics import fmean

import numpy as np
import torch

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.inference.batches import Batch, StoredBatches, map_batches
from asr_toolkit.inference.results import Segment, Word
from asr_toolkit.inference.searcher import Searcher
from asr_toolkit.inference.segmenter import Piece
from asr_toolkit.inference.timestamps import Spelling, timed_words
from asr_toolkit.inference.token_marks import WILDCARD_COST, ctc_scores, mark_tokens
from asr_toolkit.inference.transcript import Transcript
from asr_toolkit.models.batch import BLANK
from asr_toolkit.search.alignment import share_words, spoken_words
from asr_toolkit.text.tokenizer import BytePairs

logger = logging.getLogger(__name__)

MAX_LETTERS_A_SECOND = 50  # several times the speed of ordinary speech
MARGIN = 0.3  # seconds of quiet that a line may keep at each end
POOR_FIT = 0.2  # the mean confidence below which a line is reported
# Without a CTC head, the costs of a word's token where the search heard another, or none.
_SUBSTITUTION, _INSERTION = -3.0, -6.5
# Frames a heard token: with Whisper's 50,000 outputs, a row for each real one is too much.
_ROOM = 4

Timed = dict[Spelling, tuple[Word, Piece]]  # each spoken word, and where it was found


def align(
    searcher: Searcher, pieces: Iterable[Piece], transcript: Transcript, name: str
) -> list[Segment]:
    """A segment for each line that is spoken in the pieces of the recording `name`."""
    with tempfile.TemporaryFile() as file:
        stored = StoredBatches(file)

        def store_and_score(batch: Batch) -> Iterator[np.ndarray]:
            stored.add(batch)
            return _scores(searcher, batch)

        scores = map_batches(store_and_score, searcher.model, searcher.setup, pieces)
        counts = share_words(scores, *transcript.excerpt(0, len(transcript.spoken)))
        if not (in_order := sorted(stored.pieces, key=lambda piece: piece.first)):
            raise UserError(f"{name} is silent, so {transcript.name} can't be aligned with it.")
        seconds = sum(piece.span[1] - piece.span[0] for piece in in_order)
        letters = sum(len(line.text) for line in transcript.lines)
        if counts is None or letters > MAX_LETTERS_A_SECOND * seconds:
            raise UserError(
                f"{transcript.name} is too long for {name}: its {len(transcript.spoken)} "
                f"words don't fit in {seconds:.1f} s of sound. Take out the text that isn't spoken."
            )
        shares = dict(zip(in_order, pairwise([0, *counts]), strict=True))
        timed = _timed(searcher, transcript, stored, shares)
    if not timed:
        raise UserError(
            f"{transcript.name} is too long for {name}, or the model hears none of it "
            "there. Check that they belong together, and that the model is of their language."
        )
    segments = _segments(transcript, timed)
    _report(transcript, segments)
    return list(segments.values())


@torch.inference_mode()
def _scores(searcher: Searcher, batch: Batch) -> Iterator[np.ndarray]:
    """(frames, outputs) for each piece of a batch, as CTC's."""
    model, wildcard, lengths = searcher.model, searcher.tokenizer.unknown_id, batch.lengths.tolist()
    if model.ctc:
        for row, length in zip(batch.encoded, lengths, strict=True):
            yield ctc_scores(model, row[:length], wildcard)
        return
    # Under these, the best path is the closest match of the text to what a search hears.
    for (best, *_), length in zip(searcher.search(batch), lengths, strict=True):
        tokens = list(best.tokens)
        if isinstance(tokenizer := searcher.tokenizer, BytePairs):
            tokens = tokenizer.encode(tokenizer.comparable(tokenizer.decode(tokens)))
            length = _ROOM * (len(tokens) + 2)
        scores = np.full((length, model.outputs), _INSERTION, np.float32)
        scores[:, BLANK] = 0
        frames = np.arange(len(tokens)) * length // max(1, len(tokens))  # only their order matters
        scores[frames] = _SUBSTITUTION
        scores[frames, tokens] = 0
        if wildcard is not None:
            scores[:, wildcard] = -WILDCARD_COST
        yield scores


def _timed(
    searcher: Searcher,
    transcript: Transcript,
    batches: Iterable[Batch],
    shares: dict[Piece, tuple[int, int]],
) -> Timed:
    """Each piece has its share of `transcript.spoken`, as the first word and the end."""
    model, unknown, timed = searcher.model, searcher.tokenizer.unknown_id, Timed()
    for batch in batches:
        scored = zip(batch.pieces, _scores(searcher, batch), strict=True)
        groups = [_spoken(transcript, scores, *shares[piece]) for piece, scores in scored]
        rows, placed = zip(*map(transcript.joined, groups), strict=True)
        marked = mark_tokens(model, batch.encoded, batch.lengths, rows, unknown)
        for piece, words, local, marks in zip(batch.pieces, groups, placed, marked, strict=True):
            found = timed_words(local, marks, piece, searcher.model_file.stride)
            for spelling, word in zip(words, found, strict=True):
                sure = word if transcript.is_known(spelling) else replace(word, confidence=0.0)
                timed[spelling] = sure, piece
    return timed


def _spoken(transcript: Transcript, scores: np.ndarray, first: int, end: int) -> list[Spelling]:
    if first == end:
        return []
    are_spoken = spoken_words(scores, *transcript.excerpt(first, end))
    return list(compress(transcript.spoken[first:end], are_spoken))


def _segments(transcript: Transcript, timed: Timed) -> dict[int, Segment]:
    """By its number, each line that is spoken, with some of the quiet around it."""
    segments: dict[int, Segment] = {}
    last = 0
    for line in transcript.lines:
        if not (spoken := [timed[word] for word in line.words if word in timed]):
            continue
        words, now, channel = [], spoken[0][0].start, spoken[0][0].channel
        for spelling in line.words:
            unsaid = Word(spelling.word, now, now, 0, channel)
            words.append(timed[spelling][0] if spelling in timed else unsaid)
            now = words[-1].end
        start = max(words[0].start - MARGIN, spoken[0][1].span[0])
        end = min(now + MARGIN, spoken[-1][1].span[1])
        if segments and start < (before := segments[last]).end:
            start = (before.words[-1].end + words[0].start) / 2
            segments[last] = replace(before, end=round(start, 3))
        segments[last := line.number] = Segment(line.text, round(start, 3), round(end, 3), words)
    return segments


def _report(transcript: Transcript, segments: dict[int, Segment]) -> None:
    count = len(transcript.lines)
    if unspoken := [str(line.number) for line in transcript.lines if line.number not in segments]:
        logger.warning(
            f"{len(unspoken)} of {count} lines of {transcript.name} are left out, since they "
            f"aren't spoken there: line {', '.join(unspoken)}."
        )
    poor = [
        str(number)
        for number, segment in segments.items()
        if fmean(word.confidence for word in segment.words) < POOR_FIT
    ]
    if poor:
        logger.warning(
            f"{len(poor)} of {count} lines of {transcript.name} fit the audio poorly. Check their "
            f"words: line {some_of(poor)}."
        )
