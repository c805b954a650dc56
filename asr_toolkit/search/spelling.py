"""What tokens write. Words and phrases are matched by their letters, however tokens cut them."""

import unicodedata
from collections.abc import Iterable

from asr_toolkit.text.dictionary import SPACE, UNKNOWN, WORD_START
from asr_toolkit.text.tokenizer import Tokenizer

GAP = " "


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def marks_gaps(tokens: Iterable[str]) -> bool:
    """Whether these are characters or subwords, with a way to part words."""
    return any(token == SPACE or token.startswith(WORD_START) for token in tokens)


class Spelling:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.whole_words = tokenizer.unit == "word"
        # By token id. A gap only ever comes first; blank and the end write nothing.
        self.pieces = ["", *(_piece(t, tokenizer.unit) for t in tokenizer.tokens[1:-1]), ""]
        self.has_gaps = any(piece.startswith(GAP) for piece in self.pieces)
        self._known = {piece for piece in self.pieces if piece.strip(GAP) != UNKNOWN}
        self._longest = max(map(len, self.pieces))

    def can_write(self, word: str) -> bool:
        if self.whole_words:
            return GAP + word in self._known
        text = GAP + word
        reached = {0} if self.has_gaps else {1}
        for start in range(len(text)):
            if start in reached:
                ends = range(start + 1, min(len(text), start + self._longest) + 1)
                reached.update(end for end in ends if text[start:end] in self._known)
        return len(text) in reached


def _piece(token: str, unit: str) -> str:
    if unit == "word":
        return GAP + nfc(token)
    if token == SPACE:
        return GAP
    if unit != "char" and token.startswith(WORD_START):
        return GAP + nfc(token[1:])
    return nfc(token)
