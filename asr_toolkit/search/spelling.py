"""What tokens write. Words and phrases are matched by their letters, however tokens cut them."""

import re
import unicodedata
from collections.abc import Iterable

from asr_toolkit.text.dictionary import SPACE, UNKNOWN, WORD_START
from asr_toolkit.text.tokenizer import BytePairs, Tokenizer

GAP = " "
_NOT_LETTER = re.compile(r"[^\w']")


def nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def marks_gaps(tokens: Iterable[str]) -> bool:
    """Whether these are characters or subwords, with a way to part words."""
    return any(token == SPACE or token.startswith(WORD_START) for token in tokens)


class Spelling:
    def __init__(self, tokenizer: Tokenizer, caseless: bool = False) -> None:
        """`caseless` matters only for tokens of bytes, since those write every case."""
        self.whole_words = tokenizer.unit == "word"
        self._of_bytes, self._caseless = isinstance(tokenizer, BytePairs), caseless
        # By token id. A gap only ever comes first; blank and the end write nothing.
        if isinstance(tokenizer, BytePairs):
            texts = (self.letters(p.decode(errors="surrogateescape")) for p in tokenizer.pieces)
            self.pieces = [GAP * (GAP in text) + text.replace(GAP, "") for text in texts]
        else:
            self.pieces = ["", *(_piece(t, tokenizer.unit) for t in tokenizer.tokens[1:-1]), ""]
        self.has_gaps = any(piece.startswith(GAP) for piece in self.pieces)
        self._known = {piece for piece in self.pieces if piece.strip(GAP) != UNKNOWN}
        self._longest = max(map(len, self.pieces))

    def letters(self, text: str) -> str:
        """`text` as the pieces have it. Of bytes, each is a letter, and punctuation is a gap."""
        if not self._of_bytes:
            return text
        text = _NOT_LETTER.sub(_gap_or_same, text.lower() if self._caseless else text)
        return re.sub(" +", GAP, text).encode(errors="surrogateescape").decode("latin-1")

    def can_write(self, word: str) -> bool:
        if self._of_bytes:
            return bool(self.letters(word).strip(GAP))
        if self.whole_words:
            return GAP + word in self._known
        text = GAP + word
        reached = {0} if self.has_gaps else {1}
        for start in range(len(text)):
            if start in reached:
                ends = range(start + 1, min(len(text), start + self._longest) + 1)
                reached.update(end for end in ends if text[start:end] in self._known)
        return len(text) in reached


def _gap_or_same(match: re.Match[str]) -> str:
    return GAP if match[0].isspace() or unicodedata.category(match[0])[0] == "P" else match[0]


def _piece(token: str, unit: str) -> str:
    if unit == "word":
        return GAP + nfc(token)
    if token == SPACE:
        return GAP
    if unit != "char" and token.startswith(WORD_START):
        return GAP + nfc(token[1:])
    return nfc(token)
