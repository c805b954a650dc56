"""Encoding pieces in batches of like length. All decoding does it here."""

import ctypes
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import IO, NamedTuple

import numpy as np
import torch
from torch import Tensor

from asr_toolkit.inference.segmenter import Piece
from asr_toolkit.inference.settings import BATCH_SIZE, DecodingSetup
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.search.encoding import encode

# These bound a batch's memory. They grow with a --batchsize above the default, as for a GPU.
_FRAMES, _STREAM_FRAMES, _HYPOTHESES = 12_000, 6_000, 640
_POOL_FRAMES = 4 * _STREAM_FRAMES  # enough of a stream to batch well, and little enough to hold


class Batch(NamedTuple):
    pieces: list[Piece]
    encoded: Tensor  # (pieces, frames, channels)
    lengths: Tensor


def batch_slices(
    longest_first: Sequence[int], most: int, beam: int, frames: int = _FRAMES
) -> Iterator[slice]:
    """Of these lengths, at most so many utterances and padded frames at a time."""
    start, room = 0, max(1, most / BATCH_SIZE)
    most = min(most, int(room * _HYPOTHESES / beam))
    while start < len(longest_first):
        size = max(1, min(most, int(room * frames / max(1, longest_first[start]))))
        if size < (left := len(longest_first) - start) < 2 * size:
            size = (left + 1) // 2  # a small last batch would be slow for its size
        yield slice(start, start + size)
        start += size


def encode_pieces(
    model: HybridModel, setup: DecodingSetup, pieces: Iterable[Piece], frames: int = _FRAMES
) -> Iterator[Batch]:
    """The longest pieces come first."""
    waiting = sorted(pieces, key=lambda piece: -len(piece.sound))
    # Whisper's padding costs memory too. It counts in part, since its search needs the batch.
    lengths = [max(len(p.sound), model.settings.encoder.least_frames // 3) for p in waiting]
    for part in batch_slices(lengths, setup.run.batchsize, setup.search.beam_size, frames):
        inputs = [each.features if each.samples is None else each.samples for each in waiting[part]]
        yield Batch(waiting[part], *encode(model, inputs, max(lengths[part])))


def map_batches[Other, Output](
    work: Callable[[Batch], Iterable[Output]],
    model: HybridModel,
    setup: DecodingSetup,
    stream: Iterable[Piece | Other],
) -> Iterator[Output | Other]:
    """A stream of any length, in its order, with each piece replaced by what `work` makes of it."""
    for pool in _pools(stream):
        outputs: dict[Piece, Output] = {}
        pieces = (item for item in pool if isinstance(item, Piece))
        for batch in encode_pieces(model, setup, pieces, _STREAM_FRAMES):
            outputs.update(zip(batch.pieces, work(batch), strict=True))
            # Batches of ever new sizes leave holes in glibc's heap, which add up over hours.
            if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
                trim(0)
        yield from (outputs.pop(item) if isinstance(item, Piece) else item for item in pool)


def _pools[Item](stream: Iterable[Item]) -> Iterator[list[Item]]:
    pool, frames = [], 0
    for item in stream:
        pool.append(item)
        frames += len(item.sound) if isinstance(item, Piece) else 1
        if frames >= _POOL_FRAMES:
            yield pool
            pool, frames = [], 0
    yield pool


class StoredBatches:
    """Batches that are needed again. Their encoder output waits in a file, not in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self.pieces: list[Piece] = []  # without their features and samples
        self._file = file
        self._batches: list[tuple[list[Piece], torch.device, Tensor]] = []

    def add(self, batch: Batch) -> None:
        np.save(self._file, batch.encoded.cpu().numpy())
        pieces = [replace(piece, features=np.empty(0), samples=None) for piece in batch.pieces]
        self.pieces += pieces
        self._batches.append((pieces, batch.encoded.device, batch.lengths))

    def __iter__(self) -> Iterator[Batch]:
        """Any number of times, once all are added."""
        self._file.seek(0)
        for pieces, device, lengths in self._batches:
            yield Batch(pieces, torch.from_numpy(np.load(self._file)).to(device), lengths)
