"""A back-off n-gram model, as three flat arrays.

Each n-gram is a node of a tree, under the n-gram that lacks its last word. Its key is
`parent * vocabulary + word`, and its number is its place among the sorted keys. The unigrams'
parent is -1, so their keys are negative and their numbers are their words'.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

ROOT = -1  # the empty context
ABSENT = -2  # a context that the model doesn't list

# For each hypothesis, the nodes of its last 1, 2, ... order - 1 words.
Contexts = tuple[np.ndarray]


def find_nodes(
    keys: np.ndarray, vocabulary: int, parents: np.ndarray, words: np.ndarray
) -> np.ndarray:
    """The node under each parent for each word, or `ABSENT`."""
    wanted = parents * vocabulary + words
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[places] == wanted, places, ABSENT)


@dataclass(frozen=True, eq=False)
class Ngram:
    words: list[str]
    order: int
    begin: int
    end: int
    unknown: int
    keys: np.ndarray  # int64
    log_probs: np.ndarray  # float32, natural logarithms
    backoffs: np.ndarray  # the same, but none for the highest order

    def start(self) -> Contexts:
        return self.read((np.full((1, self.order - 1), ABSENT),), np.array([self.begin]))

    def read(self, state: Contexts, words: np.ndarray) -> Contexts:
        parents = np.insert(state[0], 0, ROOT, axis=1)[:, :-1]
        return (find_nodes(self.keys, len(self.words), parents, words[:, None]),)

    def scores(self, state: Contexts, words: np.ndarray) -> np.ndarray:
        """The log probability of one word for each hypothesis."""
        scores = self.log_probs[words].astype(np.float64)
        for contexts in state[0].T:
            nodes = find_nodes(self.keys, len(self.words), contexts, words)
            backed_off = scores + self._backoffs_of(contexts)
            scores = np.where(nodes == ABSENT, backed_off, self.log_probs[nodes])
        return scores.clip(max=0)  # which rounded back-off weights could pass

    def table(self, state: Contexts, words: np.ndarray) -> np.ndarray:
        """(hypotheses, words): the log probabilities of the same distinct words for them all."""
        size = len(self.words)
        columns = np.full(size, -1)
        columns[words] = np.arange(len(words))
        # What a word pays for being listed only under a context of 0, 1, ... words.
        paid = np.pad(self._backoffs_of(state[0]), ((0, 0), (0, 1)))[:, ::-1].cumsum(1)[:, ::-1]
        scores = paid[:, :1] + self.log_probs[words]
        for length, contexts in enumerate(state[0].T, start=1):
            first, past = np.searchsorted(self.keys, [contexts * size, (contexts + 1) * size])
            counts = past - first
            rows = np.repeat(np.arange(len(contexts)), counts)
            nodes = np.arange(len(rows)) + (past - counts.cumsum())[rows]
            places = columns[self.keys[nodes] - (contexts * size)[rows]]
            rows, nodes, places = (part[places >= 0] for part in (rows, nodes, places))
            scores[rows, places] = self.log_probs[nodes] + paid[rows, length]
        return scores.clip(max=0, out=scores)

    def unigrams(self) -> np.ndarray:
        return self.log_probs[: len(self.words)].astype(np.float64)

    def _backoffs_of(self, contexts: np.ndarray) -> np.ndarray:
        return np.where(contexts == ABSENT, 0, self.backoffs[contexts.clip(min=0)]).astype(float)

    def content(self) -> dict[str, Any]:
        """As tensors and plain values. The words are one string, which loads at once."""
        return {
            name: torch.from_numpy(value) if isinstance(value, np.ndarray) else value
            for name, value in (vars(self) | {"words": " ".join(self.words)}).items()
        }

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> "Ngram":
        arrays = {name: content[name].numpy() for name in ("keys", "log_probs", "backoffs")}
        return cls(**{**content, **arrays, "words": content["words"].split(" ")})
