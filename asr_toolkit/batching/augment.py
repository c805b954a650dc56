"""SpecAugment, on one utterance's features as they are stored."""

import numpy as np

from asr_toolkit.batching.settings import AugmentSettings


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
    source = np.interp(np.arange(last + 1), [0, moved, last], [0, anchor, last])
    below = np.minimum(source.astype(int), last - 1)
    share = (source - below).astype(features.dtype)[:, None]
    return (1 - share) * features[below] + share * features[below + 1]
