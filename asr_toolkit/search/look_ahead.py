"""What an unfinished word costs: the unigram probability of all the words that it may become.

The sorted words are the prefix tree: those under a prefix are a range of them.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import lru_cache

import numpy as np

from asr_toolkit.search.spelling import GAP, Spelling

_FLOOR = math.log(1e-9)  # which differences of cumulative sums can still resolve
_LAST_LETTER = chr(0x10FFFF)
_CACHED_PREFIXES = 1 << 15


class LookAhead:
    def __init__(
        self, known: Mapping[str, int], unigrams: np.ndarray, unknown: int, spelling: Spelling
    ) -> None:
        unigrams = unigrams.clip(min=_FLOOR)
        self.words = sorted(known)
        self.mass = np.append(0, np.exp(unigrams[[known[word] for word in self.words]]).cumsum())
        self.most_owed = 0.01 - unigrams.min()  # with room for rounding
        # An unknown word is spelled with letters drawn evenly, until a gap is drawn.
        self.letter = -math.log(len(set("".join(spelling.pieces))))
        self.unknown = unigrams[unknown]
        self.lengths = np.array([len(piece.lstrip(GAP)) for piece in spelling.pieces])
        self.inner: dict[str, list[int]] = {}  # several tokens may differ only in their case
        for token, piece in enumerate(spelling.pieces):
            if piece[:1] not in ("", GAP):
                self.inner.setdefault(piece, []).append(token)
        self.inner_starts = {piece[:n] for piece in self.inner for n in range(1, len(piece) + 1)}
        self.cost = lru_cache(_CACHED_PREFIXES)(self._cost)
        self.continuations = lru_cache(_CACHED_PREFIXES)(self._continuations)

    def outside(self, length: np.ndarray | int) -> np.ndarray:
        """The cost of a prefix that starts no known word."""
        return self.unknown + self.letter * length

    def _cost(self, prefix: str) -> float:
        first = bisect_left(self.words, prefix)
        past = bisect_left(self.words, prefix + _LAST_LETTER, first)
        if first == past:
            return float(self.outside(len(prefix)))
        return self._inside(first, past) if prefix else 0.0

    def _inside(self, first: int, past: int) -> float:
        return min(0.0, math.log(self.mass[past] - self.mass[first]))

    def _continuations(self, prefix: str) -> tuple[np.ndarray, np.ndarray]:
        """The tokens that lead from this prefix towards a known word, and the cost after each."""
        found = dict(self._descend(prefix, "", bisect_left(self.words, prefix)))
        return np.array(list(found), np.int64), np.array(list(found.values()))

    def _descend(self, prefix: str, piece: str, first: int) -> Iterator[tuple[int, float]]:
        text = prefix + piece
        first += self.words[first : first + 1] == [text]
        while first < len(self.words) and self.words[first].startswith(text):
            longer = piece + self.words[first][len(text)]
            past = bisect_left(self.words, prefix + longer + _LAST_LETTER, first + 1)
            for token in self.inner.get(longer, ()):
                yield token, self._inside(first, past)
            if longer in self.inner_starts:
                yield from self._descend(prefix, longer, first)
            first = past
