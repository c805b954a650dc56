"""Log mel filterbank features, equal to those of Kaldi's `compute-fbank-feats --dither=0`."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import as_strided

from asr_toolkit.features.settings import FeatureSettings

_PREEMPHASIS = 0.97
_INT16_SCALE = 32768  # Kaldi takes 16-bit samples at face value
_ENERGY_FLOOR = np.finfo(np.float32).eps
_BLOCK_VALUES = 1 << 15  # small enough for a block's arrays to stay in the CPU's cache


def count_frames(samples: int, settings: FeatureSettings) -> int:
    """How many whole windows fit into so many samples."""
    return max(0, 1 + (samples - settings.window_samples) // settings.shift_samples)


def fbank(samples: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """Mono samples in [-1, 1] at the settings' rate, as float32 (frames, n_mels)."""
    length, shift = settings.window_samples, settings.shift_samples
    window, filters = _window_and_filters(settings)
    features = np.empty((count_frames(len(samples), settings), settings.n_mels), np.float32)
    block_frames = max(16, _BLOCK_VALUES // settings.fft_size)
    padded = np.zeros((min(block_frames, len(features)), settings.fft_size))

    for first in range(0, len(features), block_frames):
        block = features[first : first + block_frames]
        span = samples[first * shift : (first + len(block) - 1) * shift + length].astype(np.float64)
        means = _frames(span, len(block), length, shift).sum(axis=1, keepdims=True) / length
        # Pre-emphasis is linear, so it is done once for the span, not once a frame. Only a
        # frame's first sample would differ, and the window is zero there.
        span[1:] -= _PREEMPHASIS * span[:-1]
        frames = padded[: len(block)]
        emphasised = _frames(span, len(block), length, shift)
        np.subtract(emphasised, (1 - _PREEMPHASIS) * means, out=frames[:, :length])
        frames *= window
        squares = np.fft.rfft(frames).view(np.float64).astype(np.float32)
        squares *= squares
        np.matmul(squares[:, 0:-2:2] + squares[:, 1:-2:2], filters, out=block)

    np.maximum(features, _ENERGY_FLOOR, out=features)
    return np.log(features, out=features)


def _frames(span: np.ndarray, count: int, length: int, shift: int) -> np.ndarray:
    return as_strided(span, (count, length), (shift * span.itemsize, span.itemsize))


@lru_cache(maxsize=8)
def _window_and_filters(settings: FeatureSettings) -> tuple[np.ndarray, np.ndarray]:
    """Povey's window, zero-padded to (fft_size,), and mel triangles (fft_size / 2, n_mels)."""
    window = np.zeros(settings.fft_size)
    window[: settings.window_samples] = _INT16_SCALE * np.hanning(settings.window_samples) ** 0.85
    edges, points = np.array(settings.mel_edges()), np.array(settings.fft_mels())
    distance = np.abs(points[:, None] - edges[1:-1]) / (edges[1] - edges[0])
    return window, np.maximum(0, 1 - distance).astype(np.float32)
