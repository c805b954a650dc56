"""A user's transcript as a model's tokens, with each word's own spelling kept."""

import logging
import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise

import numpy as np

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.inference.timestamps import Spelling, spellings
from asr_toolkit.text.dictionary import SPACE, UNKNOWN
from asr_toolkit.text.normalize import is_unspaced, normalize, split_words
from asr_toolkit.text.normalize_settings import NormalizeSettings
from asr_toolkit.text.tokenizer import Tokenizer

logger = logging.getLogger(__name__)

# The forms in which a word is offered to the dictionary, the least changed first.
_FORMS = [
    NormalizeSettings(case, punctuation, unicode_form)
    for punctuation, unicode_form in (("keep", "NFC"), ("remove", "NFC"), ("remove", "NFKC"))
    for case in ("keep", "lower", "upper", "lower-turkic")
]


@dataclass(frozen=True)
class Line:
    number: int
    text: str
    words: list[Spelling]  # lone punctuation is a word with no tokens


class Transcript:
    def __init__(self, name: str, text: str, tokenizer: Tokenizer) -> None:
        self.name, self.tokenizer = name, tokenizer
        self.tokens: list[int] = []
        self.lines: list[Line] = []  # those with something to say
        self._gap = [tokenizer.tokens.index(SPACE)] if SPACE in tokenizer.tokens else []
        spell = cache(self._spell)
        for number, line in enumerate(re.split(r"\r\n?|\n", text), start=1):
            written, words = split_words(line), []
            for chunk in written:
                try:
                    tokens, parts = spell(chunk)
                except UserError as error:
                    raise UserError(f"{name}:{number}: {chunk} can't be aligned: {error}") from None
                self.tokens += self._gap if tokens and self.tokens else []
                at = len(self.tokens)
                words += [Spelling(word, at + first, at + end) for word, first, end in parts]
                self.tokens += tokens
            if any(word.first < word.end for word in words):
                self.lines.append(Line(number, " ".join(written), words))
        self.spoken = [word for line in self.lines for word in line.words if word.first < word.end]
        said = (sum(word.first < word.end for word in line.words) for line in self.lines)
        self._line_ends = list(accumulate(said, initial=0))  # in words of `spoken`
        self._check()

    def joined(self, words: Sequence[Spelling]) -> tuple[list[int], list[Spelling]]:
        """The tokens of some of the words, and where each is among them."""
        tokens: list[int] = []
        placed = []
        for number, (word, first, end) in enumerate(words):
            tokens += self._gap if number and words[number - 1].end < first else []
            placed.append(Spelling(word, len(tokens), len(tokens) + end - first))
            tokens += self.tokens[first:end]
        return tokens, placed

    def excerpt(self, first: int, end: int) -> tuple[list[int], np.ndarray, list[int]]:
        """These words of `spoken` as the tokens, words and lines that `share_words` takes."""
        words, ends = self.spoken[first:end], self._line_ends
        bounds = np.array([(word.first, word.end) for word in words]) - words[0].first
        lines = [at - first for at in ends[bisect_left(ends, first) : bisect_right(ends, end)]]
        return self.tokens[words[0].first : words[-1].end], bounds, lines

    def is_known(self, word: Spelling) -> bool:
        return self.tokenizer.unknown_id not in self.tokens[word.first : word.end]

    def _check(self) -> None:
        if not self.spoken:
            raise UserError(f"{self.name} has no words. Give one utterance a line.")
        unknown = [word.word for word in self.spoken if not self.is_known(word)]
        examples = some_of(list(dict.fromkeys(unknown)))
        if len(unknown) == len(self.spoken):
            raise UserError(
                f"the model's dictionary can spell no word of {self.name}, in either case: "
                f"{examples}. Use a model of its language, and write numbers as words."
            )
        if unknown:
            logger.warning(
                f"The model's dictionary can't spell {len(unknown)} words of {self.name}, so their "
                f"times are rough and their confidence is 0: {examples}."
            )

    def _spell(self, chunk: str) -> tuple[list[int], list[Spelling]]:
        """The tokens of a stretch between spaces, in the form that the dictionary knows best."""
        unknown, found = self.tokenizer.unknown_id, []
        plain = self.tokenizer.comparable(chunk)
        for form in _FORMS:
            try:
                found.append(self.tokenizer.encode(normalize(plain, form)))
            except UserError:  # the dictionary lacks <unk> too
                if form is _FORMS[-1] and not found:
                    raise
            if found and unknown not in found[-1]:
                break
        tokens = min(found, key=lambda tokens: sum(token == unknown for token in tokens))
        if unknown is not None and unknown in tokens and not any(map(is_unspaced, chunk)):
            tokens = [unknown]  # its other letters may be foreign too, and would draw it astray
        return tokens, self._words_in(chunk, tokens)

    def _words_in(self, chunk: str, tokens: list[int]) -> list[Spelling]:
        """One word, or in a script without spaces the model's words, each as it is written."""
        starts, place = [(0, 0)], 0  # in the text and in the tokens
        if any(map(is_unspaced, chunk)):
            for word, first, _ in spellings(tokens, self.tokenizer):
                known = re.compile(re.escape(word.partition(UNKNOWN)[0]), re.IGNORECASE)
                if (match := known.search(chunk, place)) and match[0]:
                    starts += [(match.start(), first)] if place else []
                    place = match.end()
        bounds = pairwise([*starts, (len(chunk), len(tokens))])
        return [Spelling(chunk[left:right], first, end) for (left, first), (right, end) in bounds]
