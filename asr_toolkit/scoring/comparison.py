"""The paired randomisation test between two decodes of the same utterances.

If the decodes were equally good, it would be chance which of them got each utterance's two
results. Swapping a random half of those shrinks the difference unless that half's own difference
has the other sign. So the differences in random halves give both the p-value and the interval.
"""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.scoring.decodes import read_decode, stored_score
from asr_toolkit.scoring.intervals import errors_and_lengths, half_sample_rates

logger = logging.getLogger(__name__)

RESAMPLES = 10_000
_FEWEST_UTTERANCES = 6  # five that all favour one decode have a p-value of 0.06
_LEVEL = 0.05


@dataclass(frozen=True)
class Comparison:
    """Rates are in percent. The difference is B's less A's, so below zero B is the better."""

    rate: str  # wer, cer or mer
    a: float
    b: float
    difference: float
    difference_interval: list[float]
    p_value: float  # two-sided
    utterances: int
    a_better: int  # utterances in which A has fewer errors
    b_better: int
    notes: dict[str, str]  # those that A and B were scored with

    def text(self, a: Path, b: Path) -> str:
        low, high = self.difference_interval
        verdict = "The difference could be chance"
        if self.p_value < _LEVEL:
            verdict = f"{'B' if self.difference < 0 else 'A'} is better"
        return (
            f"A: {self.rate.upper()} {self.a:.2f}%  {a}\n"
            f"B: {self.rate.upper()} {self.b:.2f}%  {b}\n"
            f"B - A: {self.difference:+.2f} points (95% interval {low:+.2f} to {high:+.2f})\n"
            f"Of {self.utterances} utterances, A has fewer errors in {self.a_better} "
            f"and B in {self.b_better}.\n"
            f"{verdict} (p = {self.p_value:.2g})."
        ) + "".join(f"\nNote on {side}: {note}" for side, note in self.notes.items())


def compare(a: Path, b: Path, rate: str) -> Comparison:
    first, second = read_decode(a), read_decode(b)
    _require_same(first.references, second.references, f"{a} and {b}")
    if first.rules != second.rules:
        raise UserError(f"{a} and {b} were scored by different rules. Score both the same way.")
    if (count := len(first.references)) < _FEWEST_UTTERANCES:
        logger.warning(f"With only {count} utterances, no difference can be told from chance.")
    (a_errors, a_lengths), (b_errors, b_lengths) = (
        errors_and_lengths(list(pairs.steps(rate).values())).T for pairs in (first, second)
    )
    # The lengths differ where the decodes chose other alternatives.
    extra = b_errors - a_errors * (b_lengths.sum() / a_lengths.sum())
    halves = half_sample_rates(np.column_stack([extra, b_lengths]), RESAMPLES)
    # An empty half speaks for neither decode.
    farthest = np.nanmax(np.abs(halves))
    low, high = (np.nan_to_num(halves, nan=sign * farthest) for sign in (-1, 1))
    contrary = int(min((low <= 0).sum(), (high >= 0).sum()))
    return Comparison(
        rate=rate,
        a=float(100 * a_errors.sum() / a_lengths.sum()),
        b=float(100 * b_errors.sum() / b_lengths.sum()),
        difference=float(100 * extra.sum() / b_lengths.sum()),
        difference_interval=[float(np.percentile(low, 2.5)), float(np.percentile(high, 97.5))],
        p_value=min(1.0, 2 * (contrary + 1) / (RESAMPLES + 1)),
        utterances=count,
        a_better=int((a_errors < b_errors).sum()),
        b_better=int((b_errors < a_errors).sum()),
        notes={
            side: note
            for side, folder in (("A", a), ("B", b))
            if (note := (stored_score(folder) or {}).get("note"))
        },
    )


def _require_same(first: Mapping[str, str], second: Mapping[str, str], folders: str) -> None:
    if unshared := sorted(first.keys() ^ second.keys()):
        raise UserError(
            f"{folders} are decodes of different utterances: only one has {some_of(unshared, 3)}. "
            "Compare decodes of the same set."
        )
    if changed := [name for name in first if first[name] != second[name]]:
        raise UserError(
            f"{folders} have different references for {some_of(changed, 3)}. Score both against "
            "the same text, with the same --case and --punctuation."
        )
