"""Telling what a recording's channels hold, so that mixing them loses nothing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from asr_toolkit.corpus.samples import AudioError

_FRAME_SECONDS = 0.064  # long beside the delay between two microphones
_BAND = (100, 4000)  # Hz
# Cosines of two channels' magnitude spectrograms, which ignore gain and phase. Two talkers give
# under 0.45, two microphones in a room about 0.8, and a delayed or inverted copy nearly 1.
_SAME_SOUND, _COPY = 0.55, 0.9
_IN_PHASE, _ONE_WAVE = 0.5, 0.9999  # correlations of waveforms
_SAMPLING = 11  # one sample in so many is enough to tell a copy
# A magnitude's variance over its squared mean is 0.27 in steady noise, and over 1 in speech.
_STEADY = 0.4
_STANDS_OUT = 2.0  # a frame's loudness over the usual, as of one word in an hour of noise
_AT_ONCE = 0.4  # the cosine of two channels' loudness over time
_DROWNED = 0.01  # in power, beside the loudest channel


@dataclass(frozen=True)
class Channels:
    voices: tuple[int, ...]  # a channel for each different sound
    weights: np.ndarray  # (channels,) of the mix
    has_crosstalk: bool  # different sounds come at once, and so overlap in the mix

    def mix(self, block: np.ndarray) -> np.ndarray:
        """From (samples, channels)."""
        return block @ self.weights


def require_channel(name: str, channel: int, count: int) -> None:
    if not 0 <= channel < count:
        has = "only channel 0" if count == 1 else f"channels 0 to {count - 1}"
        raise AudioError(f"{name}: there is no channel {channel}. It has {has}.")


def compare_channels(read: Callable[[], Iterable[np.ndarray]], count: int, rate: float) -> Channels:
    """Each call of `read` gives the blocks of (samples, channels), of which none is kept."""
    if all(map(_is_one_wave, read())):  # most stereo speech, which so needs no spectra
        return Channels((0,), np.full(count, 1 / count, np.float32), False)
    sums = _Sums(count, rate)
    for block in read():
        sums.add(block)
    power, weights = np.diag(sums.waves), np.zeros(count, np.float32)
    likeness, phase = _cosines(sums.spectra), _cosines(sums.waves)
    alike = likeness > _SAME_SOUND
    cancels = phase < np.where(likeness > _COPY, _IN_PHASE, -_IN_PHASE)

    groups: list[list[int]] = []  # each starts with its loudest channel
    for channel in sorted(range(count), key=lambda each: -power[each]):
        if power[channel] or not groups:
            if group := next((each for each in groups if alike[each[0], channel]), None):
                group.append(channel)
            else:
                groups.append([channel])
    # An unused input has only hiss or hum.
    groups = [group for group in groups if not sums.are_steady()[group].all()] or groups
    for group in groups:
        mixed = [group[0], *(each for each in group[1:] if not cancels[group[0], each])]
        weights[mixed] = 1 / len(mixed) / len(groups)

    voices = [group[0] for group in groups]
    heard = [each for each in voices if power[each] > _DROWNED * power[voices[0]]]
    at_once = np.triu(_cosines(sums.levels)[np.ix_(heard, heard)] > _AT_ONCE, 1)
    return Channels(tuple(sorted(voices)), weights, bool(at_once.any()))


def _is_one_wave(block: np.ndarray) -> bool:
    """Whether the channels differ only in gain."""
    waves = np.ascontiguousarray(block[::_SAMPLING].T)
    waves = waves - waves[:, :1]  # without an offset, which would make them all alike
    products = waves @ waves.T
    return not products.any() or bool(products.all() and _cosines(products).min() > _ONE_WAVE)


class _Sums:
    """Products of each pair of channels, summed over time."""

    def __init__(self, count: int, rate: float) -> None:
        size = 1 << round(np.log2(_FRAME_SECONDS * rate))
        self._window = np.hanning(size).astype(np.float32)
        self._bins = slice(*(round(hertz * size / rate) for hertz in _BAND))
        self._left = np.empty((count, 0), np.float32)  # less than a frame
        self._frames, self._magnitudes = 0, np.zeros((count, 1))
        self._loudest = np.zeros(count)
        self.waves, self.spectra, self.levels = np.zeros((3, count, count))

    def add(self, block: np.ndarray) -> None:
        if not len(block):
            return
        waves = np.ascontiguousarray(block.T)
        centred = waves - waves.mean(axis=1, keepdims=True)
        self.waves += centred @ centred.T
        waves, size = np.concatenate([self._left, waves], axis=1), len(self._window)
        frames = waves.shape[1] // size
        self._left = waves[:, frames * size :]
        framed = waves[:, : frames * size].reshape(len(waves), frames, size)
        spectra = np.abs(np.fft.rfft(framed * self._window, norm="ortho")[..., self._bins])
        flat, levels = spectra.reshape(len(waves), -1), np.linalg.norm(spectra, axis=2)
        self.spectra += flat @ flat.T
        self.levels += levels @ levels.T
        self._magnitudes = self._magnitudes + spectra.sum(axis=1)  # (channels, bins)
        self._frames += frames
        self._loudest = np.maximum(self._loudest, levels.max(axis=1, initial=0))

    def are_steady(self) -> np.ndarray:
        squared_means = np.square(self._magnitudes).sum(axis=1)
        power = np.diag(self.spectra)
        is_even = self._loudest**2 * self._frames < _STANDS_OUT**2 * power
        return is_even & (power * self._frames < (1 + _STEADY) * squared_means)


def _cosines(products: np.ndarray) -> np.ndarray:
    """1 where there is nothing to compare."""
    scale = np.sqrt(np.outer(np.diag(products), np.diag(products)))
    return np.divide(products, scale, out=np.ones_like(products), where=scale > 0)
