"""Telling sound from a recording's own background, whatever the level and colour of that."""

from functools import lru_cache

import numpy as np

from asr_toolkit.features.fbank import fbank
from asr_toolkit.features.settings import FeatureSettings

CONTEXT_SECONDS = 4.0  # a frame's loudness depends on no more than this to each side
_STEADY_SECONDS = 2.0  # what stays for this long is background
_DIP_SECONDS, _DIP_DECIBELS = 3.0, 25.0  # a dip this short and deep is a breath, or other noise
_CELL_SECONDS = 0.05
_BANDS = 8
_DIGITAL_SILENCE = -10.0  # in log energy: no frame with a 16-bit step in it is below this
_LOW_NOISE = 0.01  # of full scale: the loudest background that is assumed where none can be heard
_ROUNDING = 2.0**-15  # the quietest one: below a 16-bit step, codecs make patterns of their own
_BRIEF_SECONDS = 1.0


def cell_frames(settings: FeatureSettings) -> int:
    """Loudness is measured in cells of this many frames, counted from the first."""
    return max(1, round(_CELL_SECONDS * settings.sample_rate / settings.shift_samples))


def digital_silence(features: np.ndarray) -> np.ndarray:
    """(frames,): where the samples are constant."""
    silent = features[:, 0] < _DIGITAL_SILENCE  # which spares most frames a look at every bin
    silent[silent] = features[silent].max(1) < _DIGITAL_SILENCE
    return silent


def loudness(features: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """(frames,): dB above the background, over bands that each have a background of their own."""
    size = cell_frames(settings)
    energies = _in_cells(np.exp(features), size).mean(1)
    cells = _in_bands(energies)  # (cells, bands)
    # Digital silence says nothing of the noise beside it, and nor do the frames that overlap it.
    unknown = _around(_in_cells(digital_silence(features), size).max(1), 2).max(0)
    steady = np.where(unknown[:, None], _low_noise(settings), _around(cells, 1).mean(0))
    background = _without_peaks(steady, _STEADY_SECONDS)
    if len(cells) * _CELL_SECONDS < _BRIEF_SECONDS:  # it may be all speech
        background = np.minimum(background, _low_noise(settings))
    background = np.maximum(background, _low_noise(settings) * (_ROUNDING / _LOW_NOISE) ** 2)
    decibels = 10 * np.log10((cells / background).mean(1))
    voice = 10 * np.log10(energies @ _voice_weights(settings))
    decibels[voice < -_without_peaks(-voice, _DIP_SECONDS) - _DIP_DECIBELS] = 0
    return np.repeat(np.maximum(decibels, 0), size)[: len(features)]


def _without_peaks(values: np.ndarray, seconds: float) -> np.ndarray:
    """The highest floor of any window that holds a cell. Unlike a mean, it follows a step."""
    reach = round(seconds / _CELL_SECONDS / 2)
    return _around(_around(values, reach).min(0), reach).max(0)


def _in_bands(energies: np.ndarray) -> np.ndarray:
    firsts = np.unique(np.arange(_BANDS) * energies.shape[1] // _BANDS)
    return np.add.reduceat(energies, firsts, axis=1)


@lru_cache(maxsize=8)
def _voice_weights(settings: FeatureSettings) -> np.ndarray:
    """(bins,): these undo the pre-emphasis, which favours hiss, but leave out rumble."""
    hertz = np.maximum(700 * np.expm1(np.array(settings.mel_edges()[1:-1]) / 1127), 300)
    return np.sin(np.pi * hertz / settings.sample_rate) ** -2


@lru_cache(maxsize=8)
def _low_noise(settings: FeatureSettings) -> np.ndarray:
    """The band energies of white noise, from an impulse in the middle of a window."""
    impulse = np.zeros(settings.window_samples, np.float32)
    impulse[len(impulse) // 2] = _LOW_NOISE * np.sqrt(0.4 * len(impulse))  # the window's power
    return _in_bands(np.exp(fbank(impulse, settings)))[0]


def _in_cells(values: np.ndarray, size: int) -> np.ndarray:
    """(frames, ...) as (cells, size, ...). The last cell is filled by mirroring."""
    count = len(values)
    beyond = np.arange(count, count + -count % size) % (2 * count)
    mirrored = values[np.minimum(beyond, 2 * count - 1 - beyond)]
    return np.concatenate([values, mirrored]).reshape(-1, size, *values.shape[1:])


def _around(values: np.ndarray, reach: int) -> np.ndarray:
    """(cells, ...) as (2 x reach + 1, cells, ...): each with its neighbours, reflected at the ends.

    On a short clip, numpy's `pad` and `sliding_window_view` take longer than the clip's features.
    """
    period = max(1, 2 * len(values) - 2)
    places = np.arange(-reach, len(values) + reach) % period
    padded = values.take(np.minimum(places, period - places), axis=0)
    shape, strides = (2 * reach + 1, *values.shape), (padded.strides[0], *padded.strides)
    return np.ndarray(shape, padded.dtype, padded, strides=strides)
