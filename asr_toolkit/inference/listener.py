"""The steps that transcribing and aligning share: audio to pieces, and pieces to timed words."""

import ctypes
import os
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from asr_toolkit.batching.levels import RAW_ADVICE
from asr_toolkit.corpus.streams import stream_array, stream_file
from asr_toolkit.errors import UserError
from asr_toolkit.features.fbank import stream_fbank
from asr_toolkit.inference.batches import batch_slices
from asr_toolkit.inference.cut_settings import CutSettings
from asr_toolkit.inference.pieces import Cutter, Piece
from asr_toolkit.inference.results import Word
from asr_toolkit.inference.searcher import Searcher
from asr_toolkit.inference.token_marks import TokenMarks
from asr_toolkit.inference.word_times import Spelling, timed_words

Audio = str | os.PathLike[str] | np.ndarray | Tensor

_BATCH_FRAMES = 6_000  # padded frames a batch, which bounds memory
_POOL_BATCHES = 4  # pieces are sorted by length among about this many batches' worth


def file_of(audio: Audio) -> str | None:
    return os.fspath(audio) if isinstance(audio, str | os.PathLike) else None


class Listener:
    def __init__(self, searcher: Searcher, settings: CutSettings) -> None:
        if searcher.model_file.features is None:
            raise UserError(
                "this model was trained on features that were made elsewhere, and doesn't say how "
                "to make them from audio. Make them the same way, and decode with `asrtk recog`."
            )
        if searcher.model_file.takes_normalised:
            raise UserError(f"this model takes features that are normalised already. {RAW_ADVICE}")
        self.searcher, self.model = searcher, searcher.model_file.model
        self.cutter = Cutter.of(searcher.model_file, settings)

    def pieces(self, audio: Audio, rate: float | None, warn: bool = True) -> Iterator[Piece]:
        """`rate` is an array's. A file has its own."""
        features = self.cutter.features
        if (path := file_of(audio)) is not None:
            samples = stream_file(path, features.sample_rate, warn)
        elif not isinstance(audio, np.ndarray | Tensor):
            raise UserError(f"audio is a path or an array, not {type(audio).__name__}.")
        elif rate is None:
            raise UserError("an array needs its rate in Hz: give sample_rate=.")
        else:
            samples = stream_array(_as_numpy(audio), rate, features.sample_rate)
        return self.cutter.cut(stream_fbank(samples, features))

    def pools[Item](
        self, stream: Iterable[tuple[Item, Piece | None]]
    ) -> Iterator[list[tuple[Item, Piece | None]]]:
        """A stream in stretches that are long enough to batch well, and short enough to hold."""
        pool, frames = [], 0
        for item, piece in stream:
            pool.append((item, piece))
            frames += len(piece.features) if piece else 1
            if frames >= _POOL_BATCHES * _BATCH_FRAMES:
                yield pool
                pool, frames = [], 0
        yield pool

    def batches(
        self, pieces: Sequence[Piece | None]
    ) -> Iterator[tuple[list[tuple[int, Piece]], Tensor, Tensor]]:
        """Pieces of like length, each with its place; their encoder output, and its lengths."""
        waiting = [(place, piece) for place, piece in enumerate(pieces) if piece]
        waiting.sort(key=lambda placed: -len(placed[1].features))
        frames, setup = [len(piece.features) for _, piece in waiting], self.searcher.setup
        for part in batch_slices(
            frames, setup.run.batchsize, setup.search.beam_size, _BATCH_FRAMES
        ):
            batch = waiting[part]
            _release_free_memory()
            yield batch, *self.searcher.encode([piece.features for _, piece in batch])

    def words(self, words: Sequence[Spelling], marks: TokenMarks, piece: Piece) -> list[Word]:
        stride = self.model.settings.stride
        return timed_words(words, marks, piece, stride, self.cutter.features.frame_seconds)

    def span(self, piece: Piece) -> tuple[float, float]:
        """In seconds."""
        step = self.cutter.features.frame_seconds
        return round(piece.first * step, 3), round((piece.first + len(piece.features)) * step, 3)


def _release_free_memory() -> None:
    """Batches of ever new sizes leave holes in glibc's heap, which would add up over hours."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _as_numpy(samples: np.ndarray | Tensor) -> np.ndarray:
    if isinstance(samples, np.ndarray):
        return samples
    return (samples.float() if samples.dtype == torch.bfloat16 else samples).numpy(force=True)
