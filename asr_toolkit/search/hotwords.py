"""A bonus for listed phrases, paid letter by letter and taken back if the phrase fails.

A finished hypothesis has earned, for each occurrence of each phrase, that phrase's number of words.
A hypothesis's state is the longest end of its text that starts a phrase, as in Aho and Corasick's
matcher. A phrase's pattern has a gap at both ends, so that it matches whole words alone.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache, lru_cache

import numpy as np

from asr_toolkit.search.language import State
from asr_toolkit.search.spelling import GAP, Spelling
from asr_toolkit.text.normalize import is_unspaced

_CACHED_SCORES = 1 << 23  # over all the rows that are kept


class Hotwords:
    def __init__(self, phrases: Iterable[str], spelling: Spelling) -> None:
        self.pieces = spelling.pieces
        self.bonuses = {_pattern(phrase, spelling): phrase.count(GAP) + 1 for phrase in phrases}
        # For each start of a pattern: the most that it earns in advance, and what may follow it.
        self.advances: dict[str, float] = {"": 0.0, GAP: 0.0}
        self.followers: dict[str, str] = defaultdict(str)
        for pattern, bonus in self.bonuses.items():
            letters = len(pattern.strip(GAP))
            for length, letter in enumerate(pattern):
                start = pattern[:length]
                advance = bonus * len(start.lstrip(GAP)) / letters
                self.advances[start] = max(advance, self.advances.get(start, 0))
                if letter not in self.followers[start]:
                    self.followers[start] += letter
            self.advances.setdefault(pattern, 0)
        self.tokens_by_letter: dict[str, list[int]] = defaultdict(list)
        for token, piece in enumerate(self.pieces):
            self.tokens_by_letter[piece[:1]].append(token)
        self._worth = cache(self._find_worth)
        self._row = lru_cache(max(16, _CACHED_SCORES // len(self.pieces)))(self._find_row)
        # A token's letters each finish phrases at most once; a phrase of words needs a gap.
        ends_in_gap = all(pattern.endswith(GAP) for pattern in self.bonuses)
        chances = 1 if ends_in_gap else max(map(len, self.pieces))
        self.most_finished = chances * max(self._worth(pattern)[0] for pattern in self.bonuses)
        self.most_advance = max(self.advances.values())

    def start(self) -> State:
        return (np.array([GAP], object),)

    def read(self, state: State, parents: np.ndarray, tokens: np.ndarray) -> State:
        pairs = zip(state[0][parents], tokens.tolist(), strict=True)
        return (np.array([self._walk(at, self.pieces[token])[0] for at, token in pairs], object),)

    def next_scores(self, state: State) -> np.ndarray:
        scores = np.stack([self._row(matched) for matched in state[0]])
        scores[:, -1] = [self._walk(matched, GAP)[1] for matched in state[0]]
        return np.subtract(scores, [[self._worth(matched)[1]] for matched in state[0]], out=scores)

    def most_gain(self, steps: int) -> float:
        return steps * self.most_finished + self.most_advance

    def _walk(self, matched: str, text: str) -> tuple[str, float]:
        """The state after `text`, and the bonus of the phrases that it finishes."""
        earned = 0.0
        for letter in text:
            if letter != GAP or not matched.endswith(GAP):  # two gaps are one
                matched = self._longest_start(matched + letter)
                earned += self._worth(matched)[0]
        return matched, earned

    def _longest_start(self, text: str) -> str:
        while text not in self.advances:
            text = text[1:]
        return text

    def _find_worth(self, matched: str) -> tuple[float, float]:
        """The bonus of the phrases that end here, and the best advance on an unfinished one."""
        ends = [matched[start:] for start in range(len(matched) + 1)]
        finished = sum(self.bonuses.get(end, 0) for end in ends)
        return finished, max(self.advances.get(end, 0) for end in ends)

    def _find_row(self, matched: str) -> np.ndarray:
        """For each token, the bonus that it finishes plus the advance that it leaves."""
        if matched:
            # Most tokens break the match at once, and then score as after the next shorter one.
            row = self._row(self._longest_start(matched[1:])).copy()
            letters = self.followers.get(matched, "") + GAP * matched.endswith(GAP)
        else:
            row, letters = np.zeros(len(self.pieces)), "".join(self.tokens_by_letter)
        for letter in letters:
            for token in self.tokens_by_letter.get(letter, ()):
                after, earned = self._walk(matched, self.pieces[token])
                row[token] = earned + self._worth(after)[1]
        return row


def _pattern(phrase: str, spelling: Spelling) -> str:
    if not spelling.has_gaps:
        return phrase.replace(GAP, "")
    # Chinese and the like have no gaps to respect, unless the tokens are words.
    before, after = (
        "" if is_unspaced(edge) and not spelling.whole_words else GAP
        for edge in (phrase[0], phrase[-1])
    )
    return spelling.letters(before + phrase + after)
