"""What the search knows of a model: scorers over a grid of utterances x hypotheses."""

from typing import Protocol

import torch
from torch import Tensor

from asr_toolkit.models.batch import log_softmax
from asr_toolkit.models.heads.decoder import Decoder
from asr_toolkit.models.heads.transducer import Transducer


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
        """Forget every utterance but these. `advance` comes next."""

    def most_gain(self, steps: int) -> float:
        """A bound on what this many more tokens can add to a hypothesis: 0 for probabilities."""
        return 0.0


class HeadScorer(Scorer):
    def __init__(
        self, head: Decoder | Transducer, encoded: Tensor, lengths: Tensor, beam: int
    ) -> None:
        self.head, self.state = head, head.start(encoded, lengths, beam)
        parents = torch.zeros(len(encoded), beam, dtype=torch.long, device=encoded.device)
        self.advance(parents, torch.full_like(parents, head.eos))

    def next_scores(self) -> Tensor:
        return log_softmax(self.logits)

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        self.logits, self.state = self.head.step(self.state, parents, tokens)

    def keep(self, rows: Tensor) -> None:
        self.state = self.head.reorder(self.state, rows)
