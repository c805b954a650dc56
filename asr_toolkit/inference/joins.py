"""The n best of a recording, from the n best of each of its pieces."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from asr_toolkit.search.beam import Hypothesis
from asr_toolkit.text.dictionary import SPACE
from asr_toolkit.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class Join:
    score: float
    parts: list[Hypothesis]  # one for each piece

    @property
    def capped(self) -> bool:
        return any(part.capped for part in self.parts)

    @property
    def looped(self) -> bool:
        return any(part.looped for part in self.parts)

    def text(self, tokenizer: Tokenizer) -> str:
        return " ".join(filter(None, (tokenizer.decode(part.tokens) for part in self.parts)))

    def tokens(self, tokenizer: Tokenizer) -> list[int]:
        tokens: list[int] = []
        for part in self.parts:
            if tokens and part.tokens and SPACE in tokenizer.tokens:
                tokens.append(tokenizer.tokens.index(SPACE))
            tokens += part.tokens
        return tokens


def best_joins(nbests: Sequence[Sequence[Hypothesis]], count: int) -> list[Join]:
    """The best ways to take one hypothesis from each piece."""
    # A way is its score and a chain of (earlier chain, hypothesis), so that no list is copied.
    ways: list[tuple[float, Any]] = [(0.0, None)]
    for hypotheses in nbests:
        longer = (
            (score + hypothesis.score, (chain, hypothesis))
            for rank, (score, chain) in enumerate(ways, start=1)
            for hypothesis in hypotheses[: count // rank]  # others are beaten `count` times
        )
        ways = heapq.nlargest(count, longer, key=lambda way: way[0])
    joins = []
    for score, chain in ways:
        parts = []
        while chain:
            chain, hypothesis = chain
            parts.append(hypothesis)
        joins.append(Join(score, parts[::-1]))
    return joins
