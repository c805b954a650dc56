"""What the search knows of a model: scorers over a grid of utterances x hypotheses."""

from typing import Protocol

import torch
from torch import Tensor

from asr_toolkit.models.batch import log_softmax
from asr_toolkit.models.decoder import Decoder


class Scorer(Protocol):
    """Made for one batch. It starts with every hypothesis empty."""

    def next_scores(self) -> Tensor:
        """(utterances, beam, outputs): the score of each next token, and last of the end.

        Callers leave it unchanged.
        """

    def scores_of(self, candidates: Tensor) -> Tensor:
        """The same for a few tokens alone, (utterances, beam, candidates)."""
        return self.next_scores().gather(2, candidates)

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


class DecoderScorer(Scorer):
    def __init__(self, decoder: Decoder, encoded: Tensor, lengths: Tensor, beam: int) -> None:
        self.decoder = decoder
        self.memory, self.state = decoder.start(encoded, lengths, beam)
        self._read(torch.full((encoded.size(0), beam), decoder.eos, device=encoded.device))

    def _read(self, tokens: Tensor) -> None:
        embedded = self.decoder.embed(tokens)
        self.signal, self.state = self.decoder.step(self.memory, self.state, embedded)

    def next_scores(self) -> Tensor:
        return log_softmax(self.decoder.output(self.signal))

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        self.state = self.state.select(row_numbers(parents), parents)
        self._read(tokens)

    def keep(self, rows: Tensor) -> None:
        self.memory, self.state = self.memory.keep(rows), self.state.select(rows)
        self.signal = self.signal[rows]
