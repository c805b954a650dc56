"""Samples as models take them: float32 from -1 to 1, at one rate."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import soxr

from asr_toolkit.errors import UserError

MIN_RATE, MAX_RATE = 1_000, 768_000
BLOCK = 1 << 16  # samples a channel that are handled at a time
# Float files overshoot 1 a little. Far more means another scale.
_MAX_PEAK = 16.0


class AudioError(UserError):
    """Audio that can't be read. The message names its source."""


class Loss(NamedTuple):
    """Seconds of a recording that its file lacks."""

    start: float
    end: float
    cause: str


class Block(NamedTuple):
    rate: int
    samples: np.ndarray  # (samples, channels)


def as_float(values: np.ndarray) -> np.ndarray:
    """A float32 copy, in which an integer type's range is -1 to 1."""
    samples = values.astype(np.float32)
    if values.dtype.kind != "f":
        samples *= 2.0 ** (1 - 8 * values.itemsize)
    if values.dtype.kind == "u":  # unsigned audio has its zero in the middle
        samples -= 1
    return samples


def require_scale(name: str, samples: np.ndarray) -> None:
    if not (peak := np.abs(samples).max(initial=0)) <= _MAX_PEAK:
        raise AudioError(f"{name}: it has a sample of {peak:g}; float audio must lie in -1 to 1.")


def resampled(blocks: Iterable[np.ndarray], rate: float, new_rate: int) -> Iterator[np.ndarray]:
    """Blocks of (samples,) or (samples, channels) at another rate, clipped to -1 to 1."""
    stream = None
    for block in blocks:
        if rate != new_rate:
            stream = stream or soxr.ResampleStream(rate, new_rate, (*block.shape, 1)[1])
            block = stream.resample_chunk(np.ascontiguousarray(block))
        yield block.clip(-1, 1)
    if stream:
        yield stream.resample_chunk(block[:0], last=True).clip(-1, 1)


def joined(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Mono blocks as one array."""
    return np.concatenate([np.empty(0, np.float32), *blocks])
