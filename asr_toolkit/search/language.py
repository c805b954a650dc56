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
    """A predictor on the search's grid. Only hypotheses that gain a token are scored again."""

    def __init__(
        self, predictor: Predictor, utterances: int, beam: int, device: torch.device
    ) -> None:
        self.predictor, self.beam, self.device = predictor, beam, device
        self.state = self._scored(predictor.start())  # the next scores come first
        self.state = select(self.state, np.zeros(utterances * beam, np.int64))

    def next_scores(self) -> Tensor:
        return self.state[0].unflatten(0, (-1, self.beam))

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        sources = self._places(np.arange(len(parents)), parents.cpu().numpy())
        added = tokens.cpu().numpy().ravel()
        grows = (added != BLANK) & (added != self.state[0].size(1) - 1)
        if grows.all():
            self.state = self._read(sources, added)
            return
        moved = select(self.state, sources)
        if len(rows := np.flatnonzero(grows)):
            assign(moved, rows, self._read(sources[rows], added[rows]))
        self.state = moved

    def keep(self, rows: Tensor) -> None:
        self.state = select(self.state, self._places(rows.cpu().numpy(), np.arange(self.beam)))

    def most_gain(self, steps: int) -> float:
        return self.predictor.most_gain(steps)

    def _places(self, utterances: np.ndarray, in_beam: np.ndarray) -> np.ndarray:
        return (utterances[:, None] * self.beam + in_beam).ravel()

    def _read(self, sources: np.ndarray, tokens: np.ndarray) -> State:
        distinct, parents = np.unique(sources, return_inverse=True)
        return self._scored(self.predictor.read(select(self.state[1:], distinct), parents, tokens))

    def _scored(self, state: State) -> State:
        scores = torch.as_tensor(self.predictor.next_scores(state), device=self.device)
        scores[:, BLANK] = 0
        return (scores, *state)
