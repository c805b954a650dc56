"""Statistics for mean and variance normalisation, kept as Kaldi's matrix of (2, bins + 1).

Row 0 holds each bin's sum and then the number of frames; row 1 its sum of squares and then 0.
"""

from pathlib import Path

import numpy as np

from asr_toolkit.errors import UserError
from asr_toolkit.features.ark import read_matrix, write_matrix
from asr_toolkit.features.fbank import SILENCE
from asr_toolkit.files import atomic_path

# A bin that varies less than this is constant but for rounding. It is centred and not scaled.
_LEAST_VARIANCE = 1e-8
_BLOCK_FRAMES = 4096


def empty_stats(bins: int) -> np.ndarray:
    return np.zeros((2, bins + 1))


def stats_of(features: np.ndarray) -> np.ndarray:
    """The statistics of (frames, bins) features. Those of several matrices add up.

    Digital silence is left out, as it is in training, unless there is nothing else.
    """
    silent = np.abs(features[:, 0] - SILENCE) < 0.1  # which spares most frames a look at every bin
    silent[silent] = np.abs(features[silent] - SILENCE).max(1) < 0.1
    if silent.any() and not silent.all():
        features = features[~silent]
    stats = empty_stats(features.shape[1])
    for first in range(0, len(features), _BLOCK_FRAMES):
        block = features[first : first + _BLOCK_FRAMES].astype(np.float64)
        stats[0, :-1] += np.ones(len(block)) @ block
        stats[1, :-1] += np.einsum("fb,fb->b", block, block)
    stats[0, -1] = len(features)
    return stats


def mean_and_std(stats: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, mean_square = stats[:, :-1] / stats[0, -1]
    variance = mean_square - mean**2
    return mean, np.sqrt(np.where(variance < _LEAST_VARIANCE, 1.0, variance))


def write_stats(path: Path, stats: np.ndarray) -> None:
    with atomic_path(path) as partial, partial.open("wb") as file:
        write_matrix(file, stats)


def read_stats(path: Path) -> np.ndarray:
    """Global statistics, as `asrtk cmvn` or Kaldi's `compute-cmvn-stats` wrote them."""
    advice = "Make the global statistics with `asrtk cmvn`."
    with path.open("rb") as file:
        try:
            stats = read_matrix(file).astype(np.float64)
        except ValueError as error:
            raise UserError(f"{path}: {error}. {advice}") from None
    if len(stats) != 2 or stats.shape[1] < 2 or not np.isfinite(stats).all() or stats[0, -1] <= 0:
        raise UserError(f"{path}: not the CMVN statistics of one frame or more. {advice}")
    return stats
