"""The paired bootstrap test between two decodes of the same utterances."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.scoring.decodes import read_decode
from asr_toolkit.scoring.rates import central_95, errors_and_lengths, resampled_rates
from asr_toolkit.scoring.units import align_texts

logger = logging.getLogger(__name__)

RESAMPLES = 10_000
_FEW_UTTERANCES = 30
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
        )


def compare(a: Path, b: Path, rate: str) -> Comparison:
    (references, from_a), (b_references, from_b) = read_decode(a), read_decode(b)
    _require_same(references, b_references, f"{a} and {b}")
    if len(references) < _FEW_UTTERANCES:
        logger.warning(
            f"With only {len(references)} utterances, the interval and the p-value are too small."
        )
    (a_errors, lengths), (b_errors, _) = (
        errors_and_lengths(list(align_texts(references, hypotheses, rate).values())).T
        for hypotheses in (from_a, from_b)
    )
    # Resampling each utterance's difference gives both decodes the same draw: the pairing.
    extra = b_errors - a_errors
    differences = resampled_rates(np.column_stack([extra, lengths]), RESAMPLES)
    contrary = int(min((differences <= 0).sum(), (differences >= 0).sum()))
    return Comparison(
        rate=rate,
        a=float(100 * a_errors.sum() / lengths.sum()),
        b=float(100 * b_errors.sum() / lengths.sum()),
        difference=float(100 * extra.sum() / lengths.sum()),
        difference_interval=central_95(differences),
        p_value=min(1.0, 2 * (contrary + 1) / (RESAMPLES + 1)),
        utterances=len(references),
        a_better=int((extra > 0).sum()),
        b_better=int((extra < 0).sum()),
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
