"""Which frames of log mel features are speech. Training, `recog` and `transcribe` all ask here.

Sound is what rises above the recording's own background, so no rule depends on the gain. A sound
is speech unless it is plainly a tone, a click or noise.
"""

import math
from enum import IntEnum
from functools import lru_cache

import numpy as np

from asr_toolkit.features.fbank import fbank
from asr_toolkit.features.settings import FeatureSettings, mel

CONTEXT_SECONDS = 5.0  # a frame's kind depends on no more than this to each side
THRESHOLD = 5.0  # dB above the background
SHORTEST = 0.08  # seconds; less than this between two pauses is a click
DECIBEL = math.log(10) / 10  # in log energy

_INAUDIBLE = -10.0  # in log energy: no frame with a 16-bit step in it is below this
_BANDS, _BLUR = 8, 0.04  # levels are averaged over these seconds to each side
_BACKGROUND = 2.0  # seconds: the floor under this long a window is the background
_STEADY, _STEADY_DECIBELS = 0.5, 5.0  # speech never keeps every band so level for so long
_TRIMMED = 1.0  # seconds: a shorter clip may have no background at all
_CONSONANT, _CLOSURE = 0.35, 0.2  # seconds: the longest hiss in a word, and the gap beside one
_LAG = 0.03  # seconds between two frames that share no samples
# Each of these lies between the values of tones or noise and those of single spoken words.
_STILL, _PURE, _PEAKED = 0.002, 0.98, 0.9
_CHANGE, _FORMANTS = 0.03, 0.17


class Kind(IntEnum):
    BLANK = 0  # digital silence or a tone: a model should never see it
    QUIET = 1
    NOISE = 2
    SPEECH = 3
    STEADY = 4  # the background, or a long noise
    BRIEF = 5  # too short to judge. It becomes speech or quiet, by what is beside it


def frame_kinds(
    features: np.ndarray,
    settings: FeatureSettings,
    threshold: float = THRESHOLD,
    any_sound: bool = False,
) -> np.ndarray:
    """(frames,) of `Kind`. With `any_sound`, tones and noise are speech too."""
    kinds = np.full(len(features), Kind.BLANK, np.int8)
    # What lies between digital silences is judged alone, so that padding changes nothing.
    overlap = (settings.window_samples - 1) // settings.shift_samples
    for first, end in runs(~widened(features.max(1) < _INAUDIBLE, overlap)):
        kinds[first:end] = _kinds(features[first:end], settings, threshold, any_sound)
    near = widened(kinds == Kind.SPEECH, settings.frames(_CLOSURE))
    for first, end in runs((kinds == Kind.NOISE) | (kinds == Kind.BRIEF)):
        if end - first <= settings.frames(_CONSONANT) and near[first:end].any():
            kinds[first:end] = Kind.SPEECH
    kinds[kinds == Kind.BRIEF] = Kind.QUIET
    return kinds


def runs(mask: np.ndarray) -> list[list[int]]:
    """The first index of each run of true values, and the one after its last."""
    padded = np.concatenate([[False], mask, [False]])
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2).tolist()


def _kinds(
    features: np.ndarray, settings: FeatureSettings, threshold: float, any_sound: bool
) -> np.ndarray:
    if not threshold:
        return np.full(len(features), Kind.SPEECH)
    energies, reach = np.exp(features), settings.frames(_BACKGROUND / 2)
    bands = energies @ band_weights(settings.n_mels)
    smooth = _sliding_mean(bands, settings.frames(_BLUR))
    # Unlike a mean, the highest floor of any window that holds a frame follows a step.
    background = sliding(np.maximum, sliding(np.minimum, smooth, reach), reach)
    sound = (bands / np.maximum(background, _rounding(settings))).mean(1) >= 10 ** (threshold / 10)
    sound = ~widened(~widened(sound, 1), 1)  # a dip of a frame or two is no gap
    kinds = np.where(sound, Kind.SPEECH if any_sound else Kind.NOISE, Kind.QUIET)
    steady, tones = _steady(smooth, settings), _held_tones(energies, settings)
    if not any_sound:
        kinds[steady] = Kind.STEADY
        kinds[tones] = Kind.BLANK
        for first, end in runs(sound & ~steady & ~tones):
            kind = _judge(features[first:end], energies[first:end], settings)
            is_edge = kind == Kind.BRIEF and steady[max(0, first - 1) : end + 1].any()
            kinds[first:end] = Kind.STEADY if is_edge else kind
    # A word that was trimmed tightly has no background to rise above.
    is_unheard = np.sum(kinds == Kind.SPEECH) < settings.frames(SHORTEST)
    is_unheard = is_unheard and not np.any((kinds == Kind.BLANK) | steady)
    is_short = len(features) < settings.frames(_TRIMMED)
    if is_unheard and is_short and np.any(bands > _rounding(settings)):
        kind = _judge(features, energies, settings)
        if kind == Kind.SPEECH or (any_sound and kind == Kind.BLANK):
            kinds[:] = Kind.SPEECH
    return kinds


def _steady(smooth: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """(frames,): where no band changes for a long time, however loud it is."""
    half = settings.frames(_STEADY / 2)
    reach = half - settings.frames(_BLUR)
    spread = sliding(np.maximum, smooth, reach) / sliding(np.minimum, smooth, reach)
    middles = spread.max(1) < 10 ** (_STEADY_DECIBELS / 10)
    middles[:half] = middles[-half:] = False
    return widened(middles, half)


def _held_tones(energies: np.ndarray, settings: FeatureSettings) -> np.ndarray:
    """(frames,): beeps of a tenth of a second or more, even where speech runs into them."""
    lag, tones = settings.frames(_LAG), np.zeros(len(energies), bool)
    for first, end in runs(_movement(energies, lag) < _STILL / 2):
        if end - first >= 2 * lag and _peak_share(energies[first:end]).min() > _PEAKED:
            tones[max(0, first - lag + 1) : end + 2 * lag - 1] = True
    return tones


def _judge(features: np.ndarray, energies: np.ndarray, settings: FeatureSettings) -> Kind:
    """The kind of one unbroken sound, by its louder frames."""
    lag = settings.frames(_LAG)
    if len(features) > settings.frames(_BACKGROUND):
        return Kind.SPEECH
    if len(features) < 3 * lag - 1:
        return Kind.BRIEF
    # The outer frames hold the sound's start and end, which spread over every bin.
    features, energies = features[lag - 1 : 1 - lag or None], energies[lag - 1 : 1 - lag or None]
    power = energies.sum(1)
    loud = power > power.max(initial=0) / 100
    pairs = loud[lag:] & loud[:-lag]
    if not pairs.any():
        return Kind.BRIEF
    still = _movement(energies, lag)[pairs] < _STILL
    shares = energies[loud] / power[loud, None]
    if still.mean() > 0.6 or np.mean(_peak_share(shares) > _PURE) > 0.8:
        return Kind.BLANK
    # Noise has no formants, and what its spectrum does in one frame is gone by the next. Over few
    # frames it shows a little of both by chance.
    (bins, rough), chance = _roughness(settings), 1 / math.sqrt(len(shares))
    if np.std(np.log(shares[:, bins].mean(0)) @ rough) > _FORMANTS + 0.7 * chance:
        return Kind.SPEECH
    shapes = np.maximum(features, features.max(1, keepdims=True) - 35 * DECIBEL)
    shapes -= shapes.mean(1, keepdims=True)
    shapes -= shapes[loud].mean(0)
    change = np.mean(shapes[lag:][pairs] * shapes[:-lag][pairs])
    return Kind.SPEECH if abs(change) > _CHANGE + 0.4 * chance else Kind.NOISE


def _movement(energies: np.ndarray, lag: int) -> np.ndarray:
    """(frames - lag,): from 0 where the spectrum keeps its shape for `lag` frames, to 1."""
    roots = np.sqrt(energies)
    lengths = np.sqrt(np.einsum("fb,fb->f", roots, roots))
    return 1 - np.einsum("fb,fb->f", roots[lag:], roots[:-lag]) / (lengths[lag:] * lengths[:-lag])


def _peak_share(energies: np.ndarray) -> np.ndarray:
    """(frames,): the share of the energy that is in the strongest tenth of the bins."""
    count = max(2, energies.shape[1] // 10)
    return np.sort(energies)[:, -count:].sum(1) / energies.sum(1)


@lru_cache(maxsize=8)
def _roughness(settings: FeatureSettings) -> tuple[np.ndarray, np.ndarray]:
    """The bins of the telephone band, and a matrix that takes a parabola out of their values."""
    middles = np.array(settings.mel_edges()[1:-1])
    bins = np.flatnonzero((mel(350) < middles) & (middles < mel(3300)))
    bins = bins if len(bins) > 3 else np.arange(len(middles))
    powers = np.vander(np.linspace(-1, 1, len(bins)), 3)
    return bins, np.eye(len(bins)) - powers @ np.linalg.pinv(powers)


@lru_cache(maxsize=8)
def _rounding(settings: FeatureSettings) -> np.ndarray:
    """(bands,): white noise of one 16-bit step. Below it, codecs make patterns of their own."""
    impulse = np.zeros(settings.window_samples, np.float32)
    impulse[len(impulse) // 2] = 2.0**-15 * math.sqrt(0.4 * len(impulse))  # the window's power
    return np.exp(fbank(impulse, settings)[0]) @ band_weights(settings.n_mels)


@lru_cache(maxsize=8)
def band_weights(bins: int) -> np.ndarray:
    """(bins, bands)"""
    count = min(bins, _BANDS)
    return np.eye(count, dtype=np.float32)[np.arange(bins) * count // bins]


def widened(mask: np.ndarray, reach: int) -> np.ndarray:
    return sliding(np.logical_or, mask, reach)


def _sliding_mean(values: np.ndarray, reach: int) -> np.ndarray:
    padded, width = _reflected(values, reach), 2 * reach + 1
    return np.mean([padded[at : at + len(values)] for at in range(width)], axis=0)


def sliding(extreme: np.ufunc, values: np.ndarray, reach: int) -> np.ndarray:
    """The least or greatest value within `reach` rows of each row, by doubling the window."""
    values, width = _reflected(values, reach), 1
    while (step := min(width, 2 * reach + 1 - width)) > 0:
        values, width = extreme(values[:-step], values[step:]), width + step
    return values


def _reflected(values: np.ndarray, reach: int) -> np.ndarray:
    """On a short clip, numpy's `pad` takes longer than the clip's features."""
    if reach < len(values):
        return np.concatenate([values[reach:0:-1], values, values[-2 : -2 - reach : -1]])
    period = max(1, 2 * len(values) - 2)
    places = np.arange(-reach, len(values) + reach) % period
    return values.take(np.minimum(places, period - places), axis=0) if len(values) else values
