"""CTC prefix scores, with no loop over frames.

The forward variables of a hypothesis give, for t from 0 to all frames, the log probability that
the first t frames spell it and end in its last token (`in_token`) or in a blank (`in_blank`).
They are float64: the recursion subtracts cumulative sums, which float32 would ruin.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from asr_toolkit.models.batch import BLANK, padding_mask
from asr_toolkit.search.scorers import Scorer, row_numbers

# Keeps each probability above zero in float64, so that its logarithm can be taken again.
_LOG_FLOOR = -300.0
# Gathering one candidate's probabilities costs about as much as this many outputs of the product.
_GATHER_COST = 16


def _stay_or_enter(entering: Tensor, log_probs: Tensor) -> Tensor:
    """Solve r[t + 1] = logaddexp(r[t], entering[t]) + log_probs[t], from r[0] = -inf."""
    after = log_probs.cumsum(-1)
    reached = after + (entering[..., :-1] - (after - log_probs)).logcumsumexp(-1)
    return F.pad(reached, (1, 0), value=-torch.inf)


class CtcPrefixScorer(Scorer):
    def __init__(self, log_probs: Tensor, lengths: Tensor, beam: int) -> None:
        """`log_probs` is (utterances, frames, outputs)."""
        utterances, frames, _ = log_probs.shape
        self.lengths = lengths.to(log_probs.device)
        self.padding = padding_mask(lengths, frames, log_probs.device)[:, None]
        self.probs = log_probs.transpose(1, 2).clamp(min=_LOG_FLOOR).double().exp_().contiguous()
        all_blank = F.pad(self.probs[:, BLANK].log().cumsum(1), (1, 0))
        self.in_blank = all_blank[:, None].expand(-1, beam, -1)  # (utterances, beam, frames + 1)
        self.in_token = torch.full_like(self.in_blank, -torch.inf)
        self.last = self.lengths.new_full((utterances, beam), BLANK)
        self.prefix_score = self.probs.new_zeros(utterances, beam)

    def next_scores(self) -> Tensor:
        weights, scale, repeat, whole = self._continuations()
        # A token's prefix score sums, over frames, the chance of starting it there: for all
        # tokens at once, that is one matrix product.
        scores = (weights @ self.probs.transpose(1, 2)).log_().add_(scale)
        scores.scatter_(2, self.last[:, :, None], repeat)
        scores[:, :, -1:] = whole
        scores[:, :, BLANK] = -torch.inf
        return self._gains(scores)

    def scores_of(self, candidates: Tensor) -> Tensor:
        outputs = self.probs.size(1)
        if _GATHER_COST * candidates.size(2) > outputs:
            return super().scores_of(candidates)
        weights, scale, repeat, whole = self._continuations()
        probs = self.probs[row_numbers(candidates)[:, :, None], candidates]
        scores = (weights[:, :, None] @ probs.transpose(2, 3))[:, :, 0].log_().add_(scale)
        scores = repeat.where(candidates == self.last[:, :, None], scores)
        scores = whole.where(candidates == outputs - 1, scores)
        return self._gains(scores.masked_fill_(candidates == BLANK, -torch.inf))

    def _continuations(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The weights and scale for a new token, then the scores of a repeat and of the end."""
        spelled = torch.logaddexp(self.in_token, self.in_blank)
        # A token can follow itself only across a blank.
        weights, scale = self._scaled(self.in_blank)
        repeat = (weights * self._probs_of(self.last)).sum(2, keepdim=True).log_().add_(scale)
        whole = spelled[row_numbers(self.last)[:, 0], :, self.lengths]
        return *self._scaled(spelled), repeat, whole[:, :, None]

    def _gains(self, scores: Tensor) -> Tensor:
        # An impossible hypothesis gives inf - inf here.
        return scores.sub_(self.prefix_score[:, :, None]).nan_to_num_(-torch.inf, neginf=-torch.inf)

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        chosen = row_numbers(parents), parents
        repeats = (tokens == self.last[chosen])[:, :, None]
        direct = self.in_token[chosen].masked_fill(repeats, -torch.inf)
        entering = torch.logaddexp(direct, self.in_blank[chosen])
        log_probs = self._probs_of(tokens).log()
        starts = (entering[:, :, :-1] + log_probs).masked_fill(self.padding, -torch.inf)
        self.prefix_score = starts.logsumexp(2)
        self.in_token = _stay_or_enter(entering, log_probs)
        self.in_blank = _stay_or_enter(self.in_token, self.probs[:, None, BLANK].log())
        self.last = tokens

    def keep(self, rows: Tensor) -> None:
        for name, tensor in vars(self).items():
            setattr(self, name, tensor[rows])

    def _probs_of(self, tokens: Tensor) -> Tensor:
        return self.probs[row_numbers(tokens), tokens]

    def _scaled(self, forward: Tensor) -> tuple[Tensor, Tensor]:
        """The probabilities before each real frame, scaled to at most 1, and the log scale."""
        before = forward[:, :, :-1].masked_fill(self.padding, -torch.inf)
        scale = before.amax(2, keepdim=True).nan_to_num_(neginf=0.0)
        return (before - scale).exp_(), scale
