"""Forced alignment of a recording of any length: words are shared among pieces, then timed."""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import compress
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from asr_toolkit.corpus.streams import AudioStream
from asr_toolkit.errors import UserError, some_of
from asr_toolkit.inference.encoded import EncodedBatches
from asr_toolkit.inference.listener import Listener
from asr_toolkit.inference.pieces import Piece
from asr_toolkit.inference.results import Result, Segment, Word
from asr_toolkit.inference.token_marks import WILDCARD_COST, ctc_scores, mark_tokens
from asr_toolkit.inference.transcript import Transcript
from asr_toolkit.inference.word_times import Spelling
from asr_toolkit.models.batch import BLANK
from asr_toolkit.search.alignment import share_words, spoken_words

logger = logging.getLogger(__name__)

MAX_LETTERS_A_SECOND = 50  # several times the speed of ordinary speech
MARGIN = 0.3  # seconds of quiet that a line may keep at each end
POOR_FIT = 0.2  # the mean confidence below which a line is reported
# Without a CTC head, the costs of a word's token where the search heard another, or none.
_SUBSTITUTION, _INSERTION = -3.0, -6.5

Span = tuple[float, float]
Batches = EncodedBatches[list[int]]  # each with the numbers of its pieces


def align(listener: Listener, stream: AudioStream, transcript: Transcript) -> Result:
    if listener.channel == "each":
        raise UserError("a text is aligned with one channel, or with their mix. Give a number.")
    channel = None if listener.channel == "auto" else int(listener.channel)
    with tempfile.TemporaryFile() as file:
        batches, pieces = Batches(file), list[Piece]()
        scores = _all_scores(
            listener, listener.pieces(stream, channel), transcript, batches, pieces
        )
        counts = share_words(scores, *transcript.stretch(0, len(transcript.spoken)))
        if not pieces:
            raise UserError(
                f"{stream.name} is silent, so {transcript.name} can't be aligned with it."
            )
        seconds = sum(end - start for start, end in map(listener.span, pieces))
        letters = sum(len(line.text) for line in transcript.lines)
        if counts is None or letters > MAX_LETTERS_A_SECOND * seconds:
            raise UserError(
                f"{transcript.name} is too long for {stream.name}: its {len(transcript.spoken)} "
                f"words don't fit in {seconds:.1f} s of sound. Take out the text that isn't spoken."
            )
        timed = dict(_timed(listener, transcript, batches, pieces, [0, *counts]))
    if not timed:
        raise UserError(
            f"{transcript.name} is too long for {stream.name}, or the model hears none of it "
            "there. Check that they belong together, and that the model is of their language."
        )
    segments = _segments(transcript, timed)
    _report(transcript, segments)
    return Result.of(None, list(segments.values()), [], stream.seconds, [channel])


def _all_scores(
    listener: Listener,
    pieces: Iterable[Piece],
    transcript: Transcript,
    batches: Batches,
    passed: list[Piece],
) -> Iterator[np.ndarray]:
    """Each piece's scores in turn. Adds it to `batches` and, without its features, to `passed`."""
    for pool in listener.pools((None, piece) for piece in pieces):
        scores: dict[int, np.ndarray] = {}
        for batch, encoded, lengths in listener.batches([piece for _, piece in pool]):
            batches.add([len(passed) + place for place, _ in batch], encoded, lengths)
            found = _scores(listener, encoded, lengths, transcript.tokenizer.unknown_id)
            scores |= {place: each for (place, _), each in zip(batch, found, strict=True)}
        passed += [replace(piece, features=np.empty(0)) for _, piece in pool if piece]
        yield from map(scores.pop, range(len(pool)))


@torch.inference_mode()
def _scores(
    listener: Listener, encoded: Tensor, lengths: Tensor, wildcard: int | None
) -> list[np.ndarray]:
    """(frames, outputs) for each piece of a batch, as CTC's."""
    if not listener.model.ctc:
        return _recognized_scores(listener, encoded, lengths, wildcard)
    rows = zip(encoded, lengths.tolist(), strict=True)
    return [ctc_scores(listener.model, row[:length], wildcard) for row, length in rows]


def _recognized_scores(
    listener: Listener, encoded: Tensor, lengths: Tensor, wildcard: int | None
) -> list[np.ndarray]:
    """Scores under which the best path is the closest match of the text to what a search hears."""
    heard = [list(found[0].tokens) for found in listener.searcher.search(encoded, lengths)]
    results = []
    for tokens, length in zip(heard, lengths.tolist(), strict=True):
        scores = np.full((length, listener.model.outputs), _INSERTION, np.float32)
        scores[:, BLANK] = 0
        frames = np.arange(len(tokens)) * length // max(1, len(tokens))  # only their order matters
        scores[frames] = _SUBSTITUTION
        scores[frames, tokens] = 0
        if wildcard is not None:
            scores[:, wildcard] = -WILDCARD_COST
        results.append(scores)
    return results


def _timed(
    listener: Listener,
    transcript: Transcript,
    batches: Batches,
    pieces: list[Piece],
    shares: list[int],
) -> Iterator[tuple[Spelling, tuple[Word, Span]]]:
    """Each spoken word with its times and its piece's. Piece n has the words from shares[n] on."""
    unknown = transcript.tokenizer.unknown_id
    for numbers, encoded, lengths in batches:
        groups = [
            _spoken(transcript, scores, shares[number], shares[number + 1])
            for number, scores in zip(
                numbers, _scores(listener, encoded, lengths, unknown), strict=True
            )
        ]
        rows, placed = zip(*map(transcript.joined, groups), strict=True)
        marked = mark_tokens(listener.model, encoded, lengths, rows, unknown)
        for number, words, local, marks in zip(numbers, groups, placed, marked, strict=True):
            piece = pieces[number]
            for spelling, word in zip(words, listener.words(local, marks, piece), strict=True):
                sure = word if transcript.is_known(spelling) else replace(word, confidence=0.0)
                yield spelling, (sure, listener.span(piece))


def _spoken(transcript: Transcript, scores: np.ndarray, first: int, end: int) -> list[Spelling]:
    if first == end:
        return []
    are_spoken = spoken_words(scores, *transcript.stretch(first, end))
    return list(compress(transcript.spoken[first:end], are_spoken))


def _segments(
    transcript: Transcript, timed: dict[Spelling, tuple[Word, Span]]
) -> dict[int, Segment]:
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
        start = max(words[0].start - MARGIN, spoken[0][1][0])
        end = min(now + MARGIN, spoken[-1][1][1])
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
