"""The steps that transcribing and aligning share: audio to pieces, and pieces to timed words."""

import ctypes
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from torch import Tensor

from asr_toolkit.batching.levels import RAW_ADVICE
from asr_toolkit.corpus.streams import AudioStream
from asr_toolkit.errors import UserError
from asr_toolkit.features.fbank import stream_fbank
from asr_toolkit.inference.batches import batch_slices
from asr_toolkit.inference.cut_settings import CutSettings
from asr_toolkit.inference.pieces import Cutter, Piece
from asr_toolkit.inference.results import Word
from asr_toolkit.inference.searcher import Searcher
from asr_toolkit.inference.token_marks import TokenMarks
from asr_toolkit.inference.word_times import Spelling, timed_words

_BATCH_FRAMES = 6_000  # padded frames a batch, which bounds memory
_POOL_BATCHES = 4  # pieces are sorted by length among about this many batches' worth


class Listener:
    def __init__(self, searcher: Searcher, settings: CutSettings, channel: str) -> None:
        if searcher.model_file.features is None:
            raise UserError(
                "this model was trained on features that were made elsewhere, and doesn't say how "
                "to make them from audio. Make them the same way, and decode with `asrtk recog`."
            )
        if searcher.model_file.takes_normalised:
            raise UserError(f"this model takes features that are normalised already. {RAW_ADVICE}")
        self.searcher, self.model = searcher, searcher.model_file.model
        self.cutter, self.channel = Cutter.of(searcher.model_file, settings), channel

    def channels(self, stream: AudioStream) -> Sequence[int | None]:
        """Those to hear one by one. None is their mix."""
        if self.channel == "auto":
            return stream.voices()
        return range(stream.channels) if self.channel == "each" else [int(self.channel)]

    def pieces(self, stream: AudioStream, channel: int | None) -> Iterator[Piece]:
        features = self.cutter.features
        samples = stream.blocks(features.sample_rate, channel)
        for piece in self.cutter.cut(stream_fbank(samples, features)):
            yield replace(piece, channel=channel)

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
        stride = self.model.settings.stride(self.cutter.features)
        return timed_words(words, marks, piece, stride, self.cutter.features.frame_seconds)

    def span(self, piece: Piece) -> tuple[float, float]:
        """In seconds."""
        step = self.cutter.features.frame_seconds
        return round(piece.first * step, 3), round((piece.first + len(piece.sound)) * step, 3)


def _release_free_memory() -> None:
    """Batches of ever new sizes leave holes in glibc's heap, which would add up over hours."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
