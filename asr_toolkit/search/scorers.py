"""What the search knows of a model: scorers over a grid of utterances x hypotheses."""

from typing import Protocol

import torch
from torch import Tensor


class Scorer(Protocol):
    """Made for one batch. It starts with every hypothesis empty."""

    def next_scores(self) -> Tensor:
        """(utterances, beam, outputs): the score of each next token, and last of the end.

        Callers leave it unchanged.
        """

    def scores_of(self, candidates: Tensor) -> Tensor:
        """The same for a few tokens alone, (utterances, beam, candidates)."""
        return self.next_scores().gather(2, candidates)

    def bounds_of(self, candidates: Tensor) -> Tensor | None:
        """No less than `scores_of`, and far cheaper; None if it is cheap itself.

        A scorer that has bounds scores blanks as -inf, and at no cost.
        """
        return None

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        """Hypothesis [u, k] becomes hypothesis [u, parents[u, k]] followed by tokens[u, k].

        For the scorers of language alone, a blank adds nothing: the hypothesis only moves.
        """

    def keep(self, rows: Tensor) -> None:
        """Forget every utterance but these."""

    def most_gain(self, steps: int) -> float:
        """A bound on what this many more tokens can add to a hypothesis: 0 for probabilities."""
        return 0.0


def row_numbers(grid: Tensor) -> Tensor:
    """(utterances, 1), so that `state[row_numbers(parents), parents]` reorders each beam."""
    return torch.arange(grid.size(0), device=grid.device)[:, None]


def distinct_in_rows(values: Tensor, bound: int) -> tuple[Tensor, Tensor, Tensor]:
    """For (rows, columns) of numbers below `bound`.

    Gives each row's distinct values, padded with zeros; each value's place there; and their count.
    """
    seen = values.new_zeros(len(values), bound).scatter_(1, values, 1).cumsum_(1)
    places, counts = seen.gather(1, values) - 1, seen[:, -1]
    distinct = values.new_zeros(len(values), int(counts.max())).scatter_(1, places, values)
    return distinct, places, counts
