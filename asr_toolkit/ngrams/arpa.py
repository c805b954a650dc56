"""Reading ARPA files, plain or gzipped, as a stream."""

import codecs
import gzip
import math
import re
import unicodedata
import zlib
from array import array
from collections.abc import Iterator
from functools import partial
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from asr_toolkit.errors import UserError
from asr_toolkit.ngrams.ngram import ABSENT, ROOT, Ngram, find_nodes
from asr_toolkit.ngrams.settings import MAX_NGRAMS, MAX_ORDER

_MAX_LINE = 1 << 16  # bytes
_MAX_PREAMBLE = 1000  # lines before \data\
_CHUNK = 1 << 17  # n-grams whose words are held at one time
_NEVER = -99.0  # how ARPA files write the logarithm of zero

Lines = Iterator[tuple[int, list[bytes]]]  # the number and fields of each line that isn't blank


def read_arpa(path: Path) -> Ngram:
    with path.open("rb") as raw:
        stream = gzip.open(raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw  # noqa: SIM115
        # As bytes, since only ASCII spaces part the fields: a word may hold any other space.
        fields = map(bytes.split, iter(partial(stream.readline, _MAX_LINE), b""))
        try:
            return _Reader(path, (line for line in enumerate(fields, start=1) if line[1])).read()
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise UserError(f"{path}: the gzip data is damaged or cut short.") from None


def _interpolate(model: Ngram, ends: list[int]) -> None:
    """IRSTLM's iARPA lists only an n-gram's own share of its probability. Add the lower order's."""
    size = len(model.words)
    for order, (first, past) in enumerate(pairwise(ends), start=2):
        for start in range(first, past, _CHUNK):
            nodes = np.arange(start, min(past, start + _CHUNK))
            parents, words = np.divmod(model.keys[nodes], size)
            history, above = [], parents
            for _ in range(order - 2):  # all of the context but its first word
                above, word = np.divmod(model.keys[above], size)
                history.append(word)
            state = (np.full((len(nodes), model.order - 1), ABSENT),)
            for word in reversed(history):
                state = model.read(state, word)
            lower = model.backoffs[parents] + model.scores(state, words)
            model.log_probs[nodes] = np.logaddexp(model.log_probs[nodes], lower).clip(max=0)


class _Reader:
    def __init__(self, path: Path, lines: Lines) -> None:
        self.path, self.lines = path, lines
        self.ids: dict[bytes, int] = {}
        self.words: list[str] = []
        self.size = 0  # nodes so far
        self.is_intermediate = False

    def read(self) -> Ngram:
        counts = self._header()
        room = sum(counts) + 1  # for <unk>, should it be missing
        self.keys = np.empty(room, np.int64)
        self.log_probs, self.backoffs = np.empty((2, room), np.float32)
        ends = []  # of each order's nodes
        for order, count in enumerate(counts, start=1):
            first = self.size
            for done in range(0, count, _CHUNK):
                self._ngrams(order, min(_CHUNK, count - done), first)
            if order == 1:
                specials = self._finish_vocabulary()
            self._sort(order, first)
            ends.append(self.size)
            self._expect(f"\\{order + 1}-grams:" if order < len(counts) else "\\end\\", order)
        scale = np.float32(math.log(10))
        log_probs = self.log_probs[: self.size].clip(min=_NEVER) * scale
        backoffs = self.backoffs[: max(first, 1)].clip(min=_NEVER) * scale
        keys = self.keys[: self.size]
        model = Ngram(self.words, len(counts), *specials, keys, log_probs, backoffs)
        if self.is_intermediate:
            _interpolate(model, ends)
        return model

    def _header(self) -> list[int]:
        """The number of n-grams of each order. Reads up to the first unigram."""
        for _, fields in islice(self.lines, _MAX_PREAMBLE):
            line = b"".join(fields).removeprefix(codecs.BOM_UTF8)
            if line == b"\\data\\":
                break
            if line.startswith(b"qARPA"):
                raise UserError(
                    f"{self.path} is IRSTLM's quantised format, qARPA. Pass the model from "
                    "before `quantize-lm`."
                )
            self.is_intermediate |= line == b"iARPA"
        else:
            raise UserError(
                f"{self.path} is not an ARPA file in UTF-8: it has no \\data\\ line. "
                "Pass the text form of the model, not a binary one."
            )
        counts: list[int] = []
        for number, fields in self.lines:
            if fields == [b"\\1-grams:"] and counts:
                break
            order = len(counts) + 1
            if not (count := re.fullmatch(rb"ngram%d=(\d{1,18})" % order, b"".join(fields))):
                raise self._fault(number, f"expected `ngram {order}=COUNT` or \\1-grams:")
            counts.append(int(count[1]))
            if sum(counts) > MAX_NGRAMS or order > MAX_ORDER:
                limits = f"{MAX_NGRAMS:,} n-grams and order {MAX_ORDER}"
                raise self._fault(number, f"the limits are {limits}. Prune the model")
        if not counts:
            raise self._cut_short()
        return counts

    def _ngrams(self, order: int, count: int, lower_nodes: int) -> None:
        numbers, log_probs, backoffs, words = array("q"), array("f"), array("f"), []
        for number, fields in islice(self.lines, count):
            extra = len(fields) - order - 1
            try:
                if extra not in (0, 1):
                    raise ValueError
                log_probs.append(float(fields[0]))
                backoffs.append(float(fields[-1]) if extra else 0)
            except ValueError:
                raise self._not_an_ngram(number, order, fields) from None
            numbers.append(number)
            words += fields[1 : order + 1]
        if len(numbers) < count:
            raise self._cut_short()
        valid = (np.array(log_probs) <= 0) & (np.array(backoffs) < math.inf)
        self._check(valid, numbers, "a log probability is above 0, or a value is not finite")
        if order == 1:
            self._add_words(numbers, words)
            keys = np.arange(self.size, self.size + count)
        else:
            keys = self._keys(numbers, words, self.keys[:lower_nodes])
        self._append(keys, log_probs, backoffs)

    def _add_words(self, numbers: array, words: list[bytes]) -> None:
        for number, word in zip(numbers, words, strict=True):
            try:
                self.words.append(unicodedata.normalize("NFC", word.decode()))
            except UnicodeDecodeError:
                raise self._fault(number, "not UTF-8 text. Save the file as UTF-8") from None
            if word in self.ids:
                raise self._fault(number, f"{self.words[-1]} is listed twice")
            self.ids[word] = len(self.ids)

    def _keys(self, numbers: array, words: list[bytes], lower_keys: np.ndarray) -> np.ndarray:
        ids = np.array([self.ids.get(word, -1) for word in words]).reshape(len(numbers), -1)
        self._check(ids.min(1) >= 0, numbers, "a word here is not among the 1-grams")
        parents = ids[:, 0]
        for column in ids.T[1:-1]:
            parents = find_nodes(lower_keys, len(self.words), parents, column)
        self._check(parents != ABSENT, numbers, "this n-gram without its last word is not listed")
        return parents * len(self.words) + ids[:, -1]

    def _finish_vocabulary(self) -> tuple[int, int, int]:
        """The ids of <s>, </s> and <unk>. Without <unk>, an unknown word is like the rarest."""
        begin, end, unknown = (
            self.ids.get(name, self.ids.get(name.upper())) for name in (b"<s>", b"</s>", b"<unk>")
        )
        if begin is None or end is None:
            raise UserError(f"{self.path}: the 1-grams must include <s> and </s>.")
        if unknown is None:
            unknown, listed = self.size, self.log_probs[: self.size]
            self.words.append("<unk>")
            self._append([unknown], listed[listed > _NEVER].min(initial=0), 0)
        self.keys[: self.size] += ROOT * len(self.words)
        return begin, end, unknown

    def _append(self, keys: np.ndarray | list[int], log_probs: Any, backoffs: Any) -> None:
        new = slice(self.size, self.size + len(keys))
        self.keys[new], self.log_probs[new], self.backoffs[new] = keys, log_probs, backoffs
        self.size = new.stop

    def _sort(self, order: int, first: int) -> None:
        """Order the nodes from `first` on. Their keys are already above all earlier ones."""
        keys = self.keys[first : self.size]
        places = keys.argsort()
        for values in (self.keys, self.log_probs, self.backoffs):
            values[first : self.size] = values[first : self.size][places]
        if len(twice := np.flatnonzero(keys[1:] == keys[:-1])):
            node, text = first + twice[0], ""
            for _ in range(order):
                node, word = divmod(self.keys[node], len(self.words))
                text = f"{self.words[word]} {text}"
            raise UserError(f"{self.path}: the {order}-gram {text}is listed twice.")

    def _expect(self, heading: str, order: int) -> None:
        for number, fields in self.lines:
            if fields == [heading.encode()]:
                return
            raise self._fault(number, f"expected {heading}, as all {order}-grams counted are read")
        raise self._cut_short()

    def _check(self, valid: np.ndarray, numbers: array, problem: str) -> None:
        if not valid.all():
            raise self._fault(numbers[valid.argmin()], problem)

    def _not_an_ngram(self, number: int, order: int, fields: list[bytes]) -> UserError:
        if fields[0].startswith(b"\\"):
            return self._fault(number, f"there are fewer {order}-grams than the header counts")
        return self._fault(
            number, f"expected a log probability, a {order}-gram, and perhaps a back-off weight"
        )

    def _cut_short(self) -> UserError:
        return UserError(f"{self.path} ends before \\end\\. Copy or make it again.")

    def _fault(self, number: int, problem: str) -> UserError:
        return UserError(f"{self.path}:{number}: {problem}.")
