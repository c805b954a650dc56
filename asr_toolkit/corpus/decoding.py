"""Decoding a file, which may be several joined. Its samples, not its header, give its length."""

import math
from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from asr_toolkit.corpus import containers
from asr_toolkit.corpus.containers import Slice
from asr_toolkit.corpus.samples import AudioError, Block, Loss, resampled

if TYPE_CHECKING:
    from asr_toolkit.corpus.track import Track


class Decoder:
    """One pass over a file, as blocks of (samples, channels) at the rate that it starts with."""

    def __init__(self, name: str, file: Slice) -> None:
        self._name, self._files = name, containers.joined_files(file)
        self.losses: list[Loss] = []
        self._track = self._open(self._files[0], 0.0)
        self.rate, self.channels = self._track.recorded_rate, self._track.channels
        self.tracks = self._track.count

    def close(self) -> None:
        self._track.close()

    def blocks(self) -> Iterator[np.ndarray]:
        for rate, blocks in groupby(self._all_blocks(), lambda block: block.rate):
            fitted = (self._fitted(block.samples) for block in blocks)
            yield from fitted if rate == self.rate else resampled(fitted, rate, self.rate)

    def jump(self, sample: int) -> int | None:
        """Make `blocks` start shortly before `sample`, if that can be done exactly. Says where."""
        return self._track.jump(sample) if len(self._files) == 1 else None

    def quick_seconds(self) -> float | None:
        """The header's length, if the file bears it out. This uses the decoder up."""
        return self._track.confirmed_seconds() if len(self._files) == 1 else None

    def _open(self, file: Slice, start: float) -> "Track":
        # Loading FFmpeg takes 17 MB, and longer than most commands that open no audio.
        from asr_toolkit.corpus.track import Track

        return Track(self._name, file, self.losses, start)

    def _all_blocks(self) -> Iterator[Block]:
        yield from self._track.blocks()
        for file in self._files[1:]:
            self._track.close()
            start = self._track.seconds
            try:
                self._track = self._open(file, start)
            except AudioError:
                self.losses.append(Loss(start, math.inf, f"damaged after {start:.2f} s"))
            else:
                yield from self._track.blocks()

    def _fitted(self, samples: np.ndarray) -> np.ndarray:
        """Where the number of channels changes on the way, each gets the loudest."""
        if samples.shape[1] == self.channels:
            return samples
        return samples[:, [np.square(samples).sum(axis=0).argmax()] * self.channels]
