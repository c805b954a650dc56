"""CTC's probabilities for a large vocabulary, most of which is never a candidate."""

from torch import Tensor, nn

from asr_toolkit.models.batch import BLANK, distinct_in_rows
from asr_toolkit.models.heads.ctc import LOG_FLOOR, CtcFrames

_LOGITS_AT_ONCE = 2**20


class AskedFrames(CtcFrames):
    """Computes them for the tokens that are asked about."""

    peaks: Tensor

    def __init__(self, output: nn.Linear, encoded: Tensor, lengths: Tensor) -> None:
        self.output, self.outputs, self.encoded = output, output.out_features, encoded
        self.log_totals = encoded.new_zeros(encoded.shape[:2])
        self.peaks = encoded.new_full((len(encoded), self.outputs), LOG_FLOOR)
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
        return offsets.baddbmm_(weights, self.encoded.mT).clamp_(LOG_FLOOR, 0).double()

    def weigh(self, weights: Tensor, candidates: Tensor) -> Tensor:
        # The hypotheses of a beam propose many of the same tokens.
        distinct, places, _ = distinct_in_rows(candidates.flatten(1), self.outputs)
        return (weights @ self.log_probs(distinct).exp_().mT).gather(2, places.view_as(candidates))

    def keep(self, rows: Tensor) -> None:
        self.encoded, self.log_totals = self.encoded[rows], self.log_totals[rows]
        self.peaks = self.peaks[rows]
