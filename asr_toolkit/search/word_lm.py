"""Language models with words of their own, recurrent or n-gram, over a recognizer's tokens."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from asr_toolkit.search.language import State, assign, select
from asr_toolkit.search.look_ahead import LookAhead
from asr_toolkit.search.spelling import GAP, Spelling, nfc
from asr_toolkit.text.dictionary import BLANK, EOS, UNKNOWN

_NOT_WORDS = frozenset({BLANK, EOS, UNKNOWN, "<s>", "</s>"})
_NO_WORD = -1


class WordModel(Protocol):
    @property
    def words(self) -> Sequence[str]: ...

    @property
    def unknown(self) -> int: ...

    @property
    def end(self) -> int: ...

    def start(self) -> State: ...

    def read(self, state: State, words: np.ndarray) -> State: ...

    def scores(self, state: State, words: np.ndarray) -> np.ndarray:
        """The log probability of one word for each hypothesis. Never above 0."""

    def table(self, state: State, words: np.ndarray) -> np.ndarray:
        """(hypotheses, words): those of the same distinct words for them all."""

    def unigrams(self) -> np.ndarray:
        """Each word's log probability with no context, roughly."""


def vocabulary(model: WordModel) -> dict[str, int]:
    """The ids of a model's real words."""
    pairs = enumerate(model.words)
    return {nfc(word): number for number, word in pairs if word.lower() not in _NOT_WORDS}


class TokensAsWords:
    """Each token is one of the model's words. Those that it lacks share <unk>'s probability."""

    def __init__(self, model: WordModel, tokens: Sequence[str]) -> None:
        known = vocabulary(model)
        listed = [known.get(nfc(token), model.unknown) for token in tokens[1:-1]]
        self.model, self.ids = model, np.array([model.end, *listed, model.end])
        self.distinct, self.columns, sharers = np.unique(
            self.ids, return_inverse=True, return_counts=True
        )
        self.shares = np.where(self.ids == model.unknown, -np.log(sharers[self.columns]), 0)

    def start(self) -> State:
        return self.model.start()

    def read(self, state: State, parents: np.ndarray, tokens: np.ndarray) -> State:
        return self.model.read(select(state, parents), self.ids[tokens])

    def next_scores(self, state: State) -> np.ndarray:
        return self.model.table(state, self.distinct).take(self.columns, axis=1) + self.shares

    def most_gain(self, steps: int) -> float:
        return 0.0


class SpelledWords:
    """Tokens are parts of words. A word's end replaces its look-ahead by its true probability.

    A state is the unfinished word's letters and id, the log probabilities of that word and of the
    sentence's end after it, and the model's states before and after it.
    """

    def __init__(self, model: WordModel, spelling: Spelling) -> None:
        unigrams = model.unigrams()
        self.model, self.known = model, dict[str, int]()
        for word, number in vocabulary(model).items():  # of those spelled alike, the likeliest
            letters = spelling.letters(word)
            if unigrams[number] > unigrams[self.known.setdefault(letters, number)]:
                self.known[letters] = number
        self.ahead = LookAhead(self.known, unigrams, model.unknown, spelling)
        self.letters = np.array([piece.lstrip(GAP) for piece in spelling.pieces], object)
        self.opens = np.array([piece.startswith(GAP) for piece in spelling.pieces])
        self.opening_costs = np.array([self.ahead.cost(letters) for letters in self.letters])

    def start(self) -> State:
        context = self.model.start()
        ending = self.model.scores(context, np.array([self.model.end]))
        nothing = np.array([""], object), np.array([_NO_WORD]), np.zeros(1)
        return (*nothing, ending, *context, *context)

    def read(self, state: State, parents: np.ndarray, tokens: np.ndarray) -> State:
        prefixes, old_words, word_scores, endings, *contexts = select(state, parents)
        before, after = tuple(contexts[: len(contexts) // 2]), tuple(contexts[len(contexts) // 2 :])
        opened = np.flatnonzero(self.opens[tokens])
        assign(before, opened, select(after, opened))
        prefixes[opened], old_words[opened], word_scores[opened] = "", _NO_WORD, 0
        prefixes += self.letters[tokens]
        unknown = self.model.unknown
        words = np.array([self.known.get(text, unknown) if text else _NO_WORD for text in prefixes])
        # Most prefixes are no word, and stay <unk> from one letter to the next.
        if len(rows := np.flatnonzero(words != old_words)):
            context = select(before, rows)
            finished = self.model.read(context, words[rows])
            word_scores[rows] = self.model.scores(context, words[rows])
            endings[rows] = self.model.scores(finished, np.full(len(rows), self.model.end))
            assign(after, rows, finished)
        return (prefixes, words, word_scores, endings, *before, *after)

    def next_scores(self, state: State) -> np.ndarray:
        prefixes, words, word_scores, endings = state[:4]
        lengths = np.array([len(prefix) for prefix in prefixes])
        spelled = np.where(words == self.model.unknown, self.ahead.letter * (lengths + 1), 0)
        finished = word_scores + spelled
        scores = np.where(
            self.opens,
            finished[:, None] + self.opening_costs,
            self.ahead.outside(lengths)[:, None] + self.ahead.letter * self.ahead.lengths,
        )
        for row, prefix in zip(scores, prefixes, strict=True):
            tokens, costs = self.ahead.continuations(prefix)
            row[tokens] = costs
        scores[:, -1] = finished + endings
        return np.subtract(scores, [[self.ahead.cost(prefix)] for prefix in prefixes], out=scores)

    def most_gain(self, steps: int) -> float:
        """Only the look-ahead of the word in hand can come back."""
        return self.ahead.most_owed
