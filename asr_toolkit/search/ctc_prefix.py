"""CTC prefix scores, with no loop over frames.

The forward variables of a hypothesis give, for t from 0 to all frames, the log probability that
the first t frames spell it: in any way (`spelled`), ending in its last token (`in_token`), or
ending in a blank (`in_blank`). They are float64: the recursion subtracts cumulative sums, which
float32 would ruin.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from asr_toolkit.models.batch import BLANK, padding_mask, row_numbers
from asr_toolkit.models.heads.ctc import CtcFrames
from asr_toolkit.search.scorers import Scorer

_ROUNDING = 1e-3  # far more than two ways of computing a score can differ by


def _stay_or_enter(entered: Tensor, stayed: Tensor) -> Tensor:
    """Solve r[t + 1] = logaddexp(r[t] + log_probs[t], entered[t]), from r[0] = -inf.

    `stayed` is the cumulative sum of those log_probs.
    """
    reached = (entered - stayed).logcumsumexp(-1).add_(stayed)
    return F.pad(reached, (1, 0), value=-torch.inf)


class CtcPrefixScorer(Scorer):
    def __init__(self, frames: CtcFrames, lengths: Tensor, beam: int, device: torch.device) -> None:
        self.frames, self.lengths = frames, lengths.to(device)
        self.last = self.lengths.new_full((len(lengths), beam), BLANK)
        self.blank = frames.log_probs(self.last[:, :1])  # (utterances, 1, frames)
        padding = padding_mask(lengths, self.blank.size(2), device)[:, None]
        self.padding = torch.zeros_like(self.blank).masked_fill_(padding, -torch.inf)
        # (utterances, beam, frames + 1)
        self.in_blank = F.pad(self.blank.cumsum(2), (1, 0)).expand(-1, beam, -1)
        self._set_spelled(self.in_blank)
        # (utterances, beam, 1): the prefix's score, and that with its last token said again
        self.score = self.repeat_score = self.blank.new_zeros(len(lengths), beam, 1)

    def next_scores(self) -> Tensor:
        every = torch.arange(self.frames.outputs, device=self.last.device)
        return self.scores_of(every.expand(*self.last.shape, -1))

    def scores_of(self, candidates: Tensor) -> Tensor:
        # A token's prefix score sums, over frames, the chance of starting it there: for all
        # tokens at once, that is one matrix product.
        scores = self.frames.weigh(self.weights, candidates).log_().add_(self.scale)
        whole = self.spelled[row_numbers(self.last)[:, 0], :, self.lengths][:, :, None]
        scores = self.repeat_score.where(candidates == self.last[:, :, None], scores)
        scores = whole.where(candidates == self.frames.outputs - 1, scores)
        scores.masked_fill_(candidates == BLANK, -torch.inf)
        return self._gains(scores)

    def bounds_of(self, candidates: Tensor) -> Tensor | None:
        """As if each token were as likely in every frame as in its best."""
        if self.frames.peaks is None:
            return None
        peaks = self.frames.peaks.gather(1, candidates.flatten(1)).view_as(candidates)
        bounds = peaks + self.weights.sum(2, keepdim=True).log_().add_(self.scale)
        bounds = self._gains(bounds).masked_fill_(candidates == self.frames.outputs - 1, 0)
        return bounds.clamp_(max=0).add_(_ROUNDING)

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        rows = row_numbers(parents)
        # A token can follow itself only across a blank.
        repeats = (tokens == self.last[rows, parents])[:, :, None]
        entering = self.in_blank[rows, parents].where(repeats, self.spelled[rows, parents])
        log_probs = self.frames.log_probs(tokens)
        entered = entering[:, :, :-1] + log_probs
        in_token = _stay_or_enter(entered, log_probs.cumsum(2))
        self.in_blank = _stay_or_enter(in_token[:, :, :-1] + self.blank, self.blank.cumsum(2))
        self._set_spelled(torch.logaddexp(in_token, self.in_blank))
        self.score = self._total(entered)
        self.repeat_score = self._total(self.in_blank[:, :, :-1] + log_probs)
        self.last = tokens

    def keep(self, rows: Tensor) -> None:
        self.frames.keep(rows)
        for name, value in vars(self).items():
            if isinstance(value, Tensor):
                setattr(self, name, value[rows])

    def _set_spelled(self, spelled: Tensor) -> None:
        """`weights` are its probabilities before each real frame, divided by exp(`scale`)."""
        before = spelled[:, :, :-1] + self.padding
        self.spelled, self.scale = spelled, before.amax(2, keepdim=True).nan_to_num_(neginf=0.0)
        self.weights = before.sub_(self.scale).exp_()

    def _gains(self, scores: Tensor) -> Tensor:
        # An impossible hypothesis gives inf - inf here.
        return scores.sub_(self.score).nan_to_num_(-torch.inf, neginf=-torch.inf)

    def _total(self, by_frame: Tensor) -> Tensor:
        return by_frame.add_(self.padding).logsumexp(2, keepdim=True)
