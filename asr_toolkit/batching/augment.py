"""Random changes to one utterance's features, as they are stored: logarithms, (frames, bins)."""

import math

import numpy as np

from asr_toolkit.batching.settings import AugmentSettings

_FRAMES_A_TEMPO, _FRAMES_A_GAIN, _FREQUENCY_KNOTS = 40, 30, 4


def perturb(
    features: np.ndarray, fewest_frames: int, settings: AugmentSettings, rng: np.random.Generator
) -> np.ndarray:
    """As another speaker might have said it. A faster tempo leaves at least `fewest_frames`."""
    if settings.tempo_change:
        features = _change_tempo(features, fewest_frames, settings.tempo_change, rng)
    frames, bins = features.shape
    if settings.freq_warp:
        shifts = settings.freq_warp * _curve(bins, _FREQUENCY_KNOTS, rng)
        features = _rows_at(features.T, np.arange(bins) + shifts).T
    if settings.contrast_change:
        mean, factor = features.mean(0), math.exp(settings.contrast_change * rng.uniform(-1, 1))
        features = mean + factor * (features - mean)
    if settings.gain_drift:
        level, tilt = (_curve(frames, 2 + frames // _FRAMES_A_GAIN, rng) for _ in range(2))
        drift = level[:, None] + np.outer(tilt, np.linspace(-1, 1, bins))
        features = features + (settings.gain_drift * drift).astype(features.dtype)
    return features


def spec_augment(
    features: np.ndarray,
    corpus_mean: np.ndarray,
    settings: AugmentSettings,
    rng: np.random.Generator,
) -> np.ndarray:
    """Warp and mask (frames, bins), maybe in place. Masks hold a mean, which normalises to zero."""
    features = _warp(features, settings.time_warp, rng)
    if not (settings.freq_masks or settings.time_masks):
        return features
    frames, bins = features.shape
    fill = corpus_mean if settings.mask_with_zero else features.mean(0)
    for _ in range(settings.freq_masks):
        band = _span(bins, settings.freq_mask_width, rng)
        features[:, band] = fill[band]
    widest = min(settings.time_mask_width, int(settings.time_mask_ratio * frames))
    for _ in range(settings.time_masks):
        features[_span(frames, widest, rng)] = fill
    return features


def _span(size: int, widest: int, rng: np.random.Generator) -> slice:
    width = rng.integers(min(widest, size) + 1)
    start = rng.integers(size - width + 1)
    return slice(start, start + width)


def _warp(features: np.ndarray, reach: int, rng: np.random.Generator) -> np.ndarray:
    """Move one inner frame by up to `reach`, and stretch both sides to fit."""
    last = len(features) - 1
    if not reach or last < 2 * reach + 2:
        return features
    anchor = int(rng.integers(reach + 1, last - reach))
    moved = anchor + int(rng.integers(-reach, reach + 1))
    return _rows_at(features, np.interp(np.arange(last + 1), [0, moved, last], [0, anchor, last]))


def _change_tempo(
    features: np.ndarray, fewest_frames: int, most: float, rng: np.random.Generator
) -> np.ndarray:
    """Half of the change is the whole utterance's, and half wanders within it."""
    frames = len(features)
    change = rng.uniform(-1, 1) + _curve(frames, 2 + frames // _FRAMES_A_TEMPO, rng)
    ends = np.exp(most * change / 2).cumsum()  # of each old frame, in new ones
    times = np.linspace(ends[0], ends[-1], max(round(ends[-1]), fewest_frames, 1))
    return _rows_at(features, np.interp(times, ends, np.arange(frames)))


def _curve(size: int, knots: int, rng: np.random.Generator) -> np.ndarray:
    """Straight lines through evenly spaced random points, from -1 to 1."""
    return np.interp(np.linspace(0, knots - 1, size), np.arange(knots), rng.uniform(-1, 1, knots))


def _rows_at(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Interpolate between rows. The outermost ones go on for ever."""
    places = places.clip(0, len(rows) - 1)
    below = places.astype(int)
    share = (places - below).astype(rows.dtype)[:, None]
    return (1 - share) * rows[below] + share * rows[np.ceil(places).astype(int)]
