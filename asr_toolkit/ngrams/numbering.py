"""Sentences as one array of word numbers."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from asr_toolkit.errors import UserError
from asr_toolkit.text.dictionary import UNKNOWN
from asr_toolkit.text.normalize import split_words

MARKS = (UNKNOWN, "<s>", "</s>")  # the first words of every vocabulary
BEGIN, END = 1, 2
MAX_TOKENS = 2_000_000_000  # so that a place fits 32 bits
MAX_WORD_LENGTH = 500  # so that `read_arpa` takes a line of the highest order


@dataclass(frozen=True)
class NumberedText:
    words: list[str]
    tokens: np.ndarray  # int32; each sentence stands between BEGIN and END


def number_words(files: Iterable[tuple[Path, Iterable[tuple[int, str]]]]) -> NumberedText:
    """Each file comes with its sentences, and each of those with its line number."""
    marks = {form: n for n, mark in enumerate(MARKS) for form in (mark, mark.upper())}
    ids, tokens = defaultdict(count(len(MARKS)).__next__, marks), array("i")
    for path, sentences in files:
        before = len(tokens)
        for number, sentence in sentences:
            words = split_words(sentence)
            row = [ids[word] for word in words]
            # Text made for other toolkits has the marks already.
            row = row[row[:1] == [BEGIN] : len(row) - (row[-1:] == [END])]
            if BEGIN in row or END in row:
                raise UserError(
                    f"{path}:{number}: <s> or </s> is inside the line. Put one sentence on each."
                )
            if len(sentence) > MAX_WORD_LENGTH < max(map(len, words), default=0):
                raise UserError(
                    f"{path}:{number}: a word has over {MAX_WORD_LENGTH} characters. "
                    "Put spaces between words, or remove the line."
                )
            if row:
                tokens.fromlist([BEGIN, *row, END])
            if len(tokens) > MAX_TOKENS:
                raise UserError(
                    f"{path}:{number}: the limit is {MAX_TOKENS:,} words, with two more counted "
                    "for each sentence. Use less text."
                )
        if len(tokens) == before:
            raise UserError(f"{path} holds no text.")
    return NumberedText([*MARKS, *list(ids)[len(marks) :]], np.frombuffer(tokens, np.int32))
