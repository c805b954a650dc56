"""Log mel filterbank features, equal to those of Kaldi's `compute-fbank-feats --dither=0`."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from asr_toolkit.features.settings import FeatureSettings

_PREEMPHASIS = 0.97
_INT16_SCALE = 32768  # Kaldi takes 16-bit samples at face value
_ENERGY_FLOOR = np.finfo(np.float32).eps
SILENCE = float(np.log(_ENERGY_FLOOR))  # every bin of a frame of digital silence
_BLOCK_VALUES = 1 << 18  # small enough for a block's arrays to stay in the CPU's cache
_BAND_BINS = 16


@np.errstate()  # restores the buffer size
def fbank(samples: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """Mono samples in [-1, 1] at the settings' rate, as float32 (frames, n_mels)."""
    np.setbufsize(64)  # with its usual buffer, numpy copies overlapping frames before using them
    length, shift = settings.window_samples, settings.shift_samples
    count = max(0, 1 + (len(samples) - length) // shift)  # only whole windows
    features = np.empty((count, settings.n_mels), np.float32)
    if not count:
        return features
    window, bands = _window(settings), _filter_bands(settings)
    block_rows = _block_rows(settings)
    padded = np.empty((min(count, block_rows), len(window)), np.float32)
    padded[:, length:] = 0

    for first in range(0, count, block_rows):
        block = features[first : first + block_rows]
        rows = len(block)
        span = samples[first * shift : (first + rows - 1) * shift + length]
        frames = padded[:rows]
        _emphasised_frames(np.ascontiguousarray(span, np.float32), shift, out=frames[:, :length])
        frames *= window
        # Unless it is asked to scale, numpy converts to float64 and takes several times as long.
        powers = np.abs(np.fft.rfft(frames, norm="forward"))
        np.square(powers, out=powers)
        for points, bins, weights in bands:
            np.matmul(powers[:, points], weights, out=block[:, bins])
        np.log(np.maximum(block, _ENERGY_FLOOR, out=block), out=block)
    return features


def stream_fbank(blocks: Iterable[np.ndarray], settings: FeatureSettings) -> Iterator[np.ndarray]:
    """The `fbank` of the joined blocks of samples, to the bit, some frames at a time."""
    # Rounding depends on a frame's place in its block of rows, so those are cut as `fbank` does.
    step = _block_rows(settings) * settings.shift_samples
    overlap = max(0, settings.window_samples - settings.shift_samples)
    samples = np.empty(0, np.float32)
    for block in blocks:
        samples = np.concatenate([samples, block]) if len(samples) else block
        if (used := (len(samples) - overlap) // step * step) > 0:
            yield fbank(samples[: used + overlap], settings)
            samples = samples[used:]
    yield fbank(samples, settings)


def _block_rows(settings: FeatureSettings) -> int:
    return max(16, _BLOCK_VALUES // max(settings.fft_size, settings.shift_samples))


def _emphasised_frames(span: np.ndarray, shift: int, out: np.ndarray) -> None:
    """Fill `out` (frames, length) with each frame, less its mean and then pre-emphasised.

    Pre-emphasis is linear, so it is done once for the span and not once a frame. Only a frame's
    first sample would differ, and the window is zero there.
    """

    def framed(signal: np.ndarray) -> np.ndarray:
        return np.ndarray(out.shape, np.float32, signal, strides=(4 * shift, 4))

    # As a difference plus a leak, since that cancels exactly where the signal is constant.
    leak = np.float32(1 - _PREEMPHASIS)
    emphasised = np.empty_like(span)
    emphasised[0] = 0
    np.subtract(span[1:], span[:-1], out=emphasised[1:])
    emphasised[1:] += leak * span[:-1]
    means = np.einsum("fn->f", framed(span)) / out.shape[1]
    np.subtract(framed(emphasised), leak * means[:, None], out=out)


@lru_cache(maxsize=8)
def _window(settings: FeatureSettings) -> np.ndarray:
    """Povey's window, scaled, and padded with zeros to the FFT's size."""
    size, length = settings.fft_size, settings.window_samples
    window = np.hanning(length) ** 0.85 * _INT16_SCALE * size
    return np.pad(window, (0, size - length)).astype(np.float32)


@lru_cache(maxsize=8)
def _filter_bands(settings: FeatureSettings) -> list[tuple[slice, slice, np.ndarray]]:
    """The mel triangles, a few bins at a time, since each is zero for most of the spectrum.

    A band is (points of the FFT, bins, weights).
    """
    edges, points = np.array(settings.mel_edges()), np.array(settings.fft_mels())
    triangles = np.maximum(0, 1 - np.abs(points[:, None] - edges[1:-1]) / (edges[1] - edges[0]))
    bands = []
    for first in range(0, settings.n_mels, _BAND_BINS):
        bins = slice(first, first + _BAND_BINS)
        used = np.flatnonzero(triangles[:, bins].any(axis=1))
        inputs = slice(used[0], used[-1] + 1)
        bands.append((inputs, bins, triangles[inputs, bins].astype(np.float32)))
    return bands
