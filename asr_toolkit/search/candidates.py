"""One step's candidates: the tokens that may follow each hypothesis, and their total scores."""

from collections.abc import Sequence
from functools import reduce
from operator import add

import torch
from torch import Tensor

from asr_toolkit.models.batch import BLANK
from asr_toolkit.search.scorers import Scorer

CANDIDATES_PER_BEAM = 1.5
_GROUP = 10  # tokens that `best_tokens` first looks at as one

Weighted = Sequence[tuple[float, Scorer]]


def scored_candidates(
    scorers: Weighted, pickers: int, totals: Tensor, early: Tensor
) -> tuple[Tensor, Tensor]:
    """Scores and tokens, (utterances, beam, candidates), after hypotheses with these `totals`.

    `early` marks the utterances that may not end yet. A candidate that can't be among its
    utterance's `beam` best may score -inf.
    """
    beam = totals.size(1)
    # If all scorers pick, no token outside a hypothesis's `beam` best can survive.
    count = int(CANDIDATES_PER_BEAM * beam) if pickers else beam
    pickers = pickers or len(scorers)
    scores = reduce(add, (weight * scorer.next_scores() for weight, scorer in scorers[:pickers]))
    scores[:, :, BLANK] = -torch.inf
    scores[:, :, -1].masked_fill_(early[:, None], -torch.inf)
    scores, candidates = best_tokens(scores, count)
    scores = scores + totals[:, :, None]
    if not (others := scorers[pickers:]):
        return scores, candidates
    for weight, scorer in others[1:]:
        scores.add_(scorer.scores_of(candidates), alpha=weight)
    return _completed(scores, candidates, *others[0]), candidates


def best_tokens(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk`, unsorted, but faster on long rows: the best tokens lie in the best groups."""
    outputs = scores.size(2)
    if outputs < 4 * _GROUP * count:
        return scores.topk(min(count, outputs), sorted=False)
    groups = outputs // _GROUP
    peaks = scores[:, :, : _GROUP * groups].unflatten(2, (_GROUP, groups)).amax(2)
    numbers = torch.arange(outputs, device=scores.device)
    members = peaks.topk(count, sorted=False).indices[..., None] + groups * numbers[:_GROUP]
    ungrouped = numbers[_GROUP * groups :].expand(*peaks.shape[:2], -1)
    tokens = torch.cat([members.flatten(2), ungrouped], dim=2)
    best, places = scores.gather(2, tokens).topk(count, sorted=False)
    return best, tokens.gather(2, places)


def _completed(scores: Tensor, candidates: Tensor, weight: float, scorer: Scorer) -> Tensor:
    """With the last scorer's share. If it has bounds, it is asked only about those that may win."""
    if (bounds := scorer.bounds_of(candidates)) is None:
        return scores.add_(scorer.scores_of(candidates), alpha=weight)

    def exactly(wanted: Tensor) -> Tensor:
        return scores.add(scorer.scores_of(candidates.where(wanted, BLANK)), alpha=weight)

    bounds, beam = scores.add(bounds, alpha=weight), scores.size(1)
    likely = _rivals(bounds, bounds, 2 * beam)
    known = exactly(likely)
    rest = _rivals(bounds, known, beam) & ~likely
    return known.maximum(exactly(rest)) if rest.any() else known


def _rivals(bounds: Tensor, scores: Tensor, count: int) -> Tensor:
    """The bounds that reach their utterance's `count` best scores."""
    best = scores.flatten(1).topk(min(count, scores[0].numel()), sorted=False).values
    return (bounds >= best.amin(1)[:, None, None]) & (bounds > -torch.inf)
