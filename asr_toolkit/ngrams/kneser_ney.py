"""Interpolated modified Kneser-Ney (Chen and Goodman, 1998), pruned by count as KenLM does it."""

import logging
from dataclasses import dataclass

import numpy as np

from asr_toolkit.errors import UserError
from asr_toolkit.ngrams.counting import Counted, count_ngrams, whole_runs
from asr_toolkit.ngrams.numbering import BEGIN, MARKS, NumberedText
from asr_toolkit.ngrams.settings import MAX_NGRAMS, NgramSettings

logger = logging.getLogger(__name__)

_FIXED_DISCOUNTS = (0.5, 1.0, 1.5)


@dataclass
class Section:
    """The n-grams of one order that the model lists."""

    places: np.ndarray  # as in `Counted`
    probabilities: np.ndarray
    backoffs: np.ndarray | None = None  # none in the highest order


def estimate(text: NumberedText, settings: NgramSettings) -> list[Section]:
    orders = count_ngrams(text, settings.order)
    ngrams, sections = next(orders), list[Section]()
    kept = ngrams.counts > settings.thresholds[0]
    kept[: len(MARKS)] = True
    lower = np.array([1 / (kept.sum() - 1)])  # uniform, over all but <s>
    lower_kept = kept
    for order in range(1, settings.order + 1):
        if sum(len(section.places) for section in sections) + kept.sum() > MAX_NGRAMS:
            raise UserError(
                f"the model would have over {MAX_NGRAMS:,} n-grams, which is the limit. "
                "Pass a lower --order, or higher counts to --prune, such as 0,0,1."
            )
        if longer := next(orders, None):
            _count_preceding_words(ngrams.counts, longer.suffixes)
        estimated = _discounts(ngrams.counts)
        discounts = estimated or _FIXED_DISCOUNTS
        logger.info(
            f"{order}-grams: {kept.sum():,} of {len(kept):,} kept; discounts "
            + ", ".join(f"{discount:.3g}" for discount in discounts)
            + ("." if estimated else " (fixed, since the counts give no estimate).")
        )
        lower, backoffs = _interpolate(ngrams, kept, np.array([0, *discounts]), lower)
        if sections:
            sections[-1].backoffs = backoffs[lower_kept]
        del backoffs  # before the next order is counted
        sections.append(Section(ngrams.places[kept], lower[kept]))
        if longer:
            ngrams, lower_kept, kept = longer, kept, longer.counts > settings.thresholds[order]
    sections[0].probabilities[BEGIN] = 0
    return sections


def _count_preceding_words(counts: np.ndarray, suffixes: np.ndarray) -> None:
    """In place. Nothing precedes an n-gram that starts with <s>, so it keeps its own count."""
    counts[suffixes] = 0
    np.add.at(counts, suffixes, np.int32(1))


def _discounts(counts: np.ndarray) -> tuple[float, ...] | None:
    """For counts of 1, 2, and 3 or more. A tiny text or a closed vocabulary may give none."""
    n = {count: np.count_nonzero(counts == count) for count in (1, 2, 3, 4)}
    if not all(n.values()):
        return None
    share = n[1] / (n[1] + 2 * n[2])
    discounts = tuple(k - (k + 1) * share * n[k + 1] / n[k] for k in (1, 2, 3))
    # At 0, or a rounding error above it, unseen words would be impossible.
    return discounts if min(discounts) > 1e-9 else None


def _interpolate(
    ngrams: Counted, kept: np.ndarray, discounts: np.ndarray, lower: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each n-gram's probability, and each context's back-off weight.

    A pruned n-gram's whole count goes to that weight, so a context's probabilities still sum to 1.
    """
    probabilities, backoffs = np.empty(len(kept), np.float32), np.ones(len(lower), np.float32)
    for part in whole_runs(ngrams.contexts):
        contexts, counts = ngrams.contexts[part], ngrams.counts[part]
        own = (counts - discounts[counts.clip(max=3)]) * kept[part]
        groups = contexts - contexts[0]
        totals = np.bincount(groups, counts)[groups]
        backoffs[contexts] = weights = np.bincount(groups, counts - own)[groups] / totals
        probabilities[part] = own / totals + weights * lower[ngrams.suffixes[part]]
    return probabilities, backoffs
