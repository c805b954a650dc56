"""A file or an array as blocks of samples: those that `read_audio` gives, never all in memory."""

import logging
from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from asr_toolkit.corpus.recording import (
    MAX_RATE,
    MIN_RATE,
    AudioError,
    open_recording,
    scale_fault,
)

logger = logging.getLogger(__name__)

_BLOCK = 1 << 16
_MAX_CHANNELS = 32


def stream_file(path: str, sample_rate: int, warn: bool = True) -> Iterator[np.ndarray]:
    """`path` is a file whatever it looks like, never a command."""
    with open_recording(path, files_only=True) as recording:
        try:
            recording.require_whole()
        except AudioError as error:
            if warn:
                logger.warning(f"{error} Using what is there.")
        yield from _resampled(recording.rest(), recording.rate, sample_rate)


def stream_array(samples: np.ndarray, rate: float, sample_rate: int) -> Iterator[np.ndarray]:
    """From (samples,), (samples, channels) or (channels, samples), at `rate`."""
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"sample_rate must be {MIN_RATE} to {MAX_RATE} Hz, not {rate}.")
    if samples.ndim not in (1, 2) or (samples.ndim == 2 and min(samples.shape) > _MAX_CHANNELS):
        raise AudioError(
            f"an array of shape {samples.shape} is not one recording with up to {_MAX_CHANNELS} "
            "channels. Give several recordings as a list."
        )
    if samples.dtype.kind != "f" and samples.dtype.name not in ("uint8", "int8", "int16", "int32"):
        raise AudioError(
            f"an array of {samples.dtype} has no known scale. Give floats from -1 to 1, or int16."
        )
    if samples.ndim == 2 and samples.shape[0] < samples.shape[1]:
        samples = samples.T
    starts = range(0, len(samples) if samples.size else 0, _BLOCK)
    return _resampled((_mono(samples[at : at + _BLOCK]) for at in starts), rate, sample_rate)


def _mono(block: np.ndarray) -> np.ndarray:
    values = block.astype(np.float32)
    if block.dtype.kind != "f":
        values /= 2 ** (8 * block.itemsize - 1)
        values -= block.dtype.kind == "u"  # unsigned audio has its zero in the middle
    if fault := scale_fault(values):
        raise AudioError(f"the array: {fault}.")
    return values if values.ndim == 1 else values.mean(axis=1)


def _resampled(blocks: Iterable[np.ndarray], rate: float, sample_rate: int) -> Iterator[np.ndarray]:
    stream = soxr.ResampleStream(rate, sample_rate, 1) if rate != sample_rate else None
    for block in blocks:
        yield np.clip(stream.resample_chunk(block) if stream else block, -1, 1)
    if stream:
        yield np.clip(stream.resample_chunk(np.empty(0, np.float32), last=True), -1, 1)
