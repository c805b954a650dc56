"""How far an error rate, or the difference of two, could be from that on more such speech."""

import math
from collections.abc import Sequence

import numpy as np

_RESAMPLES = 1000
_Z = 1.96
_ENOUGH_UTTERANCES = 100  # with fewer, resampling them understates the spread
_PASSAGE = 100  # words


def errors_and_lengths(alignments: Sequence[str]) -> np.ndarray:
    """(utterances, 2): the errors in each, and the length of its reference."""
    return np.array([(len(s) - s.count("C"), len(s) - s.count("I")) for s in alignments])


def interval(alignments: Sequence[str], words: int) -> list[float]:
    """The 95% interval of an error rate, in percent, when the references have so many words.

    It spans up to three estimates, since each is too narrow somewhere: resampling sees no doubt
    in one utterance or in no errors, and the binomial doesn't know that errors come in runs.
    """
    rows = errors_and_lengths(alignments)
    errors, length = rows.sum(0).tolist()
    steps, rate = sum(map(len, alignments)), errors / length
    bounds = [*_resampled(rows, rate), *(_binomial(errors / steps, words) * steps / length)]
    if len(rows) < _ENOUGH_UTTERANCES:
        size = max(1, _PASSAGE * length // words)
        passages = [s[start : start + size] for s in alignments for start in range(0, len(s), size)]
        bounds += list(_resampled(errors_and_lengths(passages), rate))
    return [100 * max(0.0, float(min(bounds))), 100 * float(max(bounds))]


def half_sample_rates(rows: np.ndarray, draws: int) -> np.ndarray:
    """In percent, the rate in each seeded draw of about half the rows; NaN if none is drawn."""
    kinds, repeats = np.unique(rows, axis=0, return_counts=True)
    random = np.random.default_rng(0)
    errors, lengths = np.array([random.binomial(repeats, 0.5) @ kinds for _ in range(draws)]).T
    return np.where((errors == 0) & (lengths == 0), np.nan, 100 * errors / np.maximum(1, lengths))


def _resampled(rows: np.ndarray, rate: float) -> np.ndarray:
    """The bootstrap's interval, from seeded resamples of rows of (errors, length)."""
    # Utterances with equal counts are interchangeable, so it is enough to draw how many of each.
    kinds, repeats = np.unique(rows, axis=0, return_counts=True)
    random, count = np.random.default_rng(0), len(rows)
    draws = (random.multinomial(count, repeats / count) for _ in range(_RESAMPLES))
    errors, lengths = np.array([draw @ kinds for draw in draws]).T
    bounds = np.percentile(errors / np.maximum(1, lengths), [2.5, 97.5])
    # Few rows understate their own spread: widen as Student's t does, to its first order.
    freedom = max(1, count - 1)
    widening = math.sqrt(count / freedom) * (1 + (_Z**2 + 1) / (4 * freedom))
    highest = max(1.0, bounds[1])
    return np.minimum(rate + (bounds - rate) * widening, highest)


def _binomial(share: float, trials: int) -> np.ndarray:
    """Wilson's interval."""
    spread = _Z * math.sqrt(trials * share * (1 - share) + _Z**2 / 4)
    return (trials * share + _Z**2 / 2 + np.array([-spread, spread])) / (trials + _Z**2)
