"""Silencing what one side of a call picks up of the other, so that it is transcribed once."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_FRAME_SECONDS, _REACH = 0.032, 4  # a frame is judged with so many to each side
_BAND = (200, 3400)  # Hz
_LOUDER = 4.0  # in power: a voice is at least this much louder on its own channel
_ALIKE = 0.6  # the correlation of two spectrograms


def without_leaks(own: np.ndarray, others: np.ndarray, rate: float) -> np.ndarray:
    """(samples,), with zeros where it is a softer copy of one of (samples, channels)."""
    size = 1 << round(np.log2(_FRAME_SECONDS * rate))
    frames, window = -(-len(own) // size), np.hanning(2 * size).astype(np.float32)
    if not frames:
        return own
    waves = np.pad([own, *others.T], [(0, 0), (size // 2, frames * size - len(own) + size // 2)])
    framed = sliding_window_view(waves, 2 * size, axis=1)[:, ::size] * window
    bins = slice(*(round(hertz * 2 * size / rate) for hertz in _BAND))
    spectra = np.abs(np.fft.rfft(framed)[..., bins])  # (channels, frames, bins)
    # All voices have much the same slope. Their harmonics tell them apart.
    harmonics = np.sqrt(spectra[..., 2:]) - np.sqrt(spectra[..., :-2])
    power, norms = _around(spectra, spectra), _around(harmonics, harmonics)
    alike = _around(harmonics[1:], harmonics[:1]) > _ALIKE * np.sqrt(norms[1:] * norms[0])
    leaks = (alike & (power[1:] > _LOUDER * power[0])).any(axis=0)
    return own * ~leaks.repeat(size)[: len(own)]


def _around(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """(channels, frames): products, summed over the bins and the frames nearby."""
    sums = np.pad((left * right).sum(axis=2, dtype=np.float64), [(0, 0), (_REACH, _REACH)])
    return sliding_window_view(sums, 2 * _REACH + 1, axis=1).sum(axis=2)
