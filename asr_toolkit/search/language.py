"""Scorers of language alone: they see a hypothesis's tokens, and never the speech."""

from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from asr_toolkit.models.batch import BLANK
from asr_toolkit.search.scorers import Scorer

State = tuple[Any, ...]  # arrays or tensors, each with one row a hypothesis


class Predictor(Protocol):
    """Scores a recognizer's tokens. It keeps no state, so one serves every batch."""

    def start(self) -> State:
        """The state of one empty hypothesis."""

    def read(self, state: State, parents: np.ndarray, tokens: np.ndarray) -> State:
        """Row i is row parents[i] followed by tokens[i], which is no blank and not the end."""

    def next_scores(self, state: State) -> np.ndarray | Tensor:
        """(hypotheses, outputs). The last column scores the end."""

    def most_gain(self, steps: int) -> float:
        """A bound on what this many more tokens can add to any hypothesis. At least 0."""


def select(state: State, rows: np.ndarray) -> State:
    """A copy of these rows."""
    return tuple(part[rows] for part in state)


def assign(state: State, rows: np.ndarray, values: State) -> None:
    for part, value in zip(state, values, strict=True):
        part[rows] = value


class LanguageScorer(Scorer):
    """A predictor on the search's grid.

    Hypotheses that have read the same tokens in step share a row of the state, also across
    utterances. Only those that gain a token are scored again.
    """

    def __init__(
        self, predictor: Predictor, utterances: int, beam: int, device: torch.device
    ) -> None:
        self.predictor, self.device = predictor, device
        self.state = self._scored(predictor.start())  # the next scores come first
        self.rows = torch.zeros(utterances, beam, dtype=torch.long, device=device)

    def next_scores(self) -> Tensor:
        return self.state[0].index_select(0, self.rows.flatten()).unflatten(0, self.rows.shape)

    def scores_of(self, candidates: Tensor) -> Tensor:
        return self.state[0][self.rows[:, :, None], candidates]

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        outputs = self.state[0].size(1)
        moves = outputs * self.rows.gather(1, parents) + tokens.where(tokens < outputs - 1, BLANK)
        moves, self.rows = moves.unique(return_inverse=True)
        sources, added = np.divmod(moves.cpu().numpy(), outputs)
        grown = np.flatnonzero(added != BLANK)
        if len(grown) == len(added):
            self.state = self._read(sources, added)
            return
        moved = select(self.state, sources)
        if len(grown):
            assign(moved, grown, self._read(sources[grown], added[grown]))
        self.state = moved

    def keep(self, rows: Tensor) -> None:
        self.rows = self.rows[rows]

    def most_gain(self, steps: int) -> float:
        return self.predictor.most_gain(steps)

    def _read(self, sources: np.ndarray, tokens: np.ndarray) -> State:
        distinct, parents = np.unique(sources, return_inverse=True)
        return self._scored(self.predictor.read(select(self.state[1:], distinct), parents, tokens))

    def _scored(self, state: State) -> State:
        scores = torch.as_tensor(self.predictor.next_scores(state), device=self.device)
        scores[:, BLANK] = 0
        return (scores, *state)
