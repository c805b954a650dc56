"""The CTC head's probabilities for a batch, kept whole or computed for the tokens that are asked.

Results are float64, and those at padded frames are finite but mean nothing.
"""

from typing import Protocol

import torch
from torch import Tensor, nn

from asr_toolkit.models.batch import BLANK
from asr_toolkit.search.scorers import distinct_in_rows, row_numbers

# Keeps each probability above zero in float64, so that its logarithm can be taken again.
_LOG_FLOOR = -300.0
_LOGITS_AT_ONCE = 2**20


class CtcFrames(Protocol):
    outputs: int
    peaks: Tensor | None = None  # (utterances, outputs): the best log probability in any frame

    def log_probs(self, tokens: Tensor) -> Tensor:
        """From (utterances, tokens) to (utterances, tokens, frames)."""

    def weigh(self, weights: Tensor, candidates: Tensor) -> Tensor:
        """Each candidate's probability, summed over frames under (utterances, beam, frames)."""

    def keep(self, rows: Tensor) -> None:
        """Forget every utterance but these."""


class WholeFrames(CtcFrames):
    def __init__(self, log_probs: Tensor) -> None:
        """`log_probs` is (utterances, frames, outputs)."""
        self.outputs = log_probs.size(2)
        self.probs = log_probs.new_empty(log_probs.mT.shape, dtype=torch.float64)
        self.probs.copy_(log_probs.mT).clamp_(min=_LOG_FLOOR).exp_()

    def log_probs(self, tokens: Tensor) -> Tensor:
        return self.probs[row_numbers(tokens), tokens].log_()

    def weigh(self, weights: Tensor, candidates: Tensor) -> Tensor:
        return (weights @ self.probs.mT).gather(2, candidates)

    def keep(self, rows: Tensor) -> None:
        self.probs = self.probs[rows]


class AskedFrames(CtcFrames):
    """For a large vocabulary, most of which is never a candidate."""

    peaks: Tensor

    def __init__(self, output: nn.Linear, encoded: Tensor, lengths: Tensor) -> None:
        self.output, self.outputs, self.encoded = output, output.out_features, encoded
        self.log_totals = encoded.new_zeros(encoded.shape[:2])
        self.peaks = encoded.new_full((len(encoded), self.outputs), _LOG_FLOOR)
        size = max(1, _LOGITS_AT_ONCE // self.outputs)
        for row, length in enumerate(lengths.tolist()):
            for start in range(0, length, size):
                frames = slice(start, min(start + size, length))
                logits = output(encoded[row, frames])
                log_probs = logits.log_softmax(1)
                self.log_totals[row, frames] = logits[:, BLANK] - log_probs[:, BLANK]
                self.peaks[row].clamp_(min=log_probs.amax(0))

    def log_probs(self, tokens: Tensor) -> Tensor:
        weights = self.output.weight.index_select(0, tokens.flatten()).unflatten(0, tokens.shape)
        offsets = self.output.bias[tokens][:, :, None] - self.log_totals[:, None]
        return offsets.baddbmm_(weights, self.encoded.mT).clamp_(_LOG_FLOOR, 0).double()

    def weigh(self, weights: Tensor, candidates: Tensor) -> Tensor:
        # The hypotheses of a beam propose many of the same tokens.
        distinct, places, _ = distinct_in_rows(candidates.flatten(1), self.outputs)
        return (weights @ self.log_probs(distinct).exp_().mT).gather(2, places.view_as(candidates))

    def keep(self, rows: Tensor) -> None:
        self.encoded, self.log_totals = self.encoded[rows], self.log_totals[rows]
        self.peaks = self.peaks[rows]
