"""Text to token ids and back."""

import base64
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from asr_toolkit.errors import UserError, errors_of
from asr_toolkit.files import read_json, write_json
from asr_toolkit.text import byte_pairs
from asr_toolkit.text.dictionary import (
    BLANK,
    EOS,
    SPACE,
    UNKNOWN,
    WORD_START,
    read_dictionary,
    write_dictionary,
)
from asr_toolkit.text.normalize import TAG, normalize, split_words
from asr_toolkit.text.normalize_settings import NormalizeSettings
from asr_toolkit.text.settings import SUBWORDS, UNITS

SPEC_VERSION = 1
BARE = "bare"  # the unit of a dictionary that came without a record of how it was made
BYTES = "bytes"  # Whisper's subwords, of which a character may take several
RESERVED = frozenset({BLANK, EOS, SPACE})  # in a transcript, these are unknown words


def split_tags(text: str) -> Iterator[tuple[str, bool]]:
    """The stretches of `text`, each with whether it is a tag such as <unk> or [noise]."""
    for index, stretch in enumerate(TAG.split(text)):
        if stretch:
            yield stretch, index % 2 == 1


def spaced(text: str, unit: str) -> str:
    """`text` with one space between words, and one before the first for subwords to mark."""
    joined = " ".join(split_words(text))
    return " " + joined if joined and unit in SUBWORDS else joined


def _look_like_words(units: Sequence[str]) -> bool:
    """Nothing marks the gap between words, and most tokens are longer than a character."""
    if any(unit == SPACE or unit.startswith(WORD_START) for unit in units):
        return False
    plain = [unicodedata.normalize("NFC", unit) for unit in units if not TAG.fullmatch(unit)]
    return 2 * sum(len(unit) > 1 for unit in plain) > len(plain)


def _case_of(texts: Iterable[str]) -> str:
    letters = TAG.sub("", " ".join(texts))
    return "lower" if letters.islower() else "upper" if letters.isupper() else "mixed"


def spec_path(dictionary: Path) -> Path:
    """Where the unit and the subword model are stored, beside the dictionary."""
    return dictionary.with_suffix(".tokenizer.json")


class Tokenizer:
    """A dictionary, and the rule that cuts text into its tokens."""

    def __init__(self, units: Sequence[str], unit: str = BARE, subword_model: bytes = b"") -> None:
        self.tokens = [BLANK, *units, EOS]
        self.unit = "word" if unit == BARE and _look_like_words(units) else unit
        self._subword_model = subword_model
        self._ids = {
            unicodedata.normalize("NFC", token): number
            for number, token in enumerate(units, start=1)
        }
        self.unknown_id = self._ids.get(UNKNOWN)

    def encode(self, text: str) -> list[int]:
        """The ids of `text`. Whatever the dictionary lacks becomes `<unk>`."""
        tokens = self._split(text)
        ids = [self._ids.get(token, self.unknown_id or 0) for token in tokens]
        if 0 in ids:
            raise UserError(
                f"the dictionary has neither {tokens[ids.index(0)]} nor {UNKNOWN}. Add one of them."
            )
        return ids

    def decode(self, ids: Iterable[int]) -> str:
        """The text of `ids`, without blank and `<eos>`."""
        eos = len(self.tokens) - 1
        tokens = [self.tokens[number] for number in ids if 0 < number < eos]
        if self.unit == "word":
            return " ".join(tokens)
        text = "".join(" " if token == SPACE else token for token in tokens)
        if self.unit != "char":
            text = text.replace(WORD_START, " ")
        return " ".join(split_words(text))

    def stretches(self, ids: Sequence[int]) -> Iterator[tuple[int, int, bool]]:
        """The shortest spans of `ids` that write whole characters, and if each opens a word."""
        for place, number in enumerate(ids):
            is_marked = self.tokens[number][0] == WORD_START and self.unit != "char"
            yield place, place + 1, is_marked or self.unit == "word"

    def comparable(self, text: str) -> str:
        """The form in which what the model writes is matched with a transcript."""
        return text

    @property
    def kind(self) -> str:
        """The unit, or for a bare dictionary the one that its tokens look like."""
        if self.unit != BARE:
            return self.unit
        return "unigram" if self._gap == WORD_START else "char"

    def is_of(self, unit: str, nbpe: int | None) -> bool:
        """Whether these are such units. Subwords may have been extended since they were `nbpe`."""
        if self.kind not in SUBWORDS:
            return unit == self.kind
        size = len(self.tokens) - 2
        fewest = min(len(self._subwords), size) if self._subword_model else size
        # An imported model doesn't say which kind of subword it has.
        return unit in SUBWORDS and (nbpe is None or fewest <= nbpe <= size)

    def extended(self, texts: Iterable[str]) -> "Tokenizer":
        """With whatever `texts` need besides, after the present units, which keep their ids.

        Units that are all in one letter case take the other, if all of `texts` is in that.
        """
        texts, units = list(texts), self.tokens[1:-1]
        ours, theirs = _case_of(units), _case_of(texts)
        if {ours, theirs} == {"lower", "upper"}:
            if self._subword_model:
                raise UserError(
                    f"the model's subwords are in {ours} case, and the transcripts in {theirs}. "
                    f"Prepare them with --case {ours}, or ask for other units with --unit."
                )
            recase = str.lower if theirs == "lower" else str.upper
            recased = [unit if TAG.fullmatch(unit) else recase(unit) for unit in units]
            units = recased if len(set(recased)) == len(units) else units
        known = Tokenizer(units, self.unit, self._subword_model)
        needed = {token for text in texts for token in known._split(text)}
        new = sorted(needed - known._ids.keys() - RESERVED)
        return Tokenizer([*units, *new], self.unit, self._subword_model)

    def to_spec(self) -> dict[str, Any]:
        """Everything that makes this tokenizer, as plain JSON values."""
        return {
            "version": SPEC_VERSION,
            "unit": self.unit,
            "tokens": self.tokens[1:-1],
            "subword_model": base64.b64encode(self._subword_model).decode("ascii"),
        }

    @classmethod
    def from_spec(cls, spec: Mapping[str, Any]) -> "Tokenizer":
        try:
            if spec["version"] != SPEC_VERSION:
                raise UserError(
                    f"the tokenizer has format version {spec['version']}, and this release reads "
                    f"version {SPEC_VERSION}. Upgrade asr_toolkit."
                )
            if spec["unit"] == BYTES:
                return BytePairs(spec["tokens"])
            if spec["unit"] not in (*UNITS, BARE):
                raise ValueError(spec["unit"])
            return cls(spec["tokens"], spec["unit"], base64.b64decode(spec["subword_model"]))
        except (KeyError, TypeError, ValueError):
            raise UserError("the tokenizer is damaged. Make it again with `asrtk units`.") from None

    def save(self, dictionary: Path) -> None:
        write_json(spec_path(dictionary), self.to_spec())
        write_dictionary(dictionary, self.tokens[1:-1])

    @classmethod
    def load(cls, dictionary: Path) -> "Tokenizer":
        """Read a dictionary, with what `asrtk units` stored beside it if that is there."""
        units, beside = read_dictionary(Path(dictionary)), spec_path(Path(dictionary))
        if not beside.exists():
            return cls(units)
        spec = read_json(beside)
        with errors_of(beside):
            stored = cls.from_spec(spec)
        # The dictionary decides the ids, so that users can add or remove words and tags.
        if stored._subword_model and not set(stored.tokens[1:-1]) <= set(units):
            raise UserError(
                f"{dictionary} lacks subwords of the model in {beside}. "
                "Make both again with `asrtk units`."
            )
        return cls(units, stored.unit, stored._subword_model)

    def _split(self, text: str) -> list[str]:
        if self.unit == "word":
            return split_words(text)
        marks_word_starts = self.unit == BARE and self._gap == WORD_START
        tokens = []
        for stretch, is_tag in split_tags(spaced(text, "bpe" if marks_word_starts else self.unit)):
            if is_tag:
                tokens.append(UNKNOWN if stretch in RESERVED else stretch)
            elif self.unit == "char":
                tokens += [SPACE if character == " " else character for character in stretch]
            elif self.unit == BARE:
                tokens += self._longest_matches(stretch.replace(" ", self._gap))
            else:
                # A run of characters that the subword model never saw comes as one piece.
                for piece in self._subwords.encode(stretch, out_type=str):
                    tokens += [piece] if piece in self._ids else piece
        return tokens

    def _longest_matches(self, text: str) -> Iterator[str]:
        start = 0
        while start < len(text):
            end = min(len(text), start + self._longest_token)
            while end > start + 1 and text[start:end] not in self._ids:
                end -= 1
            yield text[start:end]
            start = end

    @cached_property
    def _longest_token(self) -> int:
        return max(map(len, self._ids))

    @cached_property
    def _gap(self) -> str:
        """What a bare dictionary writes between words: nothing in those for Chinese, say."""
        if SPACE in self._ids:
            return SPACE
        return WORD_START if any(token.startswith(WORD_START) for token in self._ids) else ""

    @cached_property
    def _subwords(self) -> Any:
        import sentencepiece  # here, since decoding has no need of it

        try:
            return sentencepiece.SentencePieceProcessor(model_proto=self._subword_model)
        except RuntimeError:
            raise UserError("the subword model is damaged. Run `asrtk units` again.") from None


class BytePairs(Tokenizer):
    """It writes any text, in any case and with punctuation."""

    def __init__(self, units: Sequence[str]) -> None:
        super().__init__(units, BYTES)
        self.pieces = [b"", *map(byte_pairs.bytes_of, units), b""]  # by id

    def decode(self, ids: Iterable[int]) -> str:
        written = b"".join(self.pieces[number] for number in ids)
        return " ".join(split_words(written.decode(errors="replace")))

    def stretches(self, ids: Sequence[int]) -> Iterator[tuple[int, int, bool]]:
        pieces = [self.pieces[number] for number in ids]
        starts = [n for n, piece in enumerate(pieces) if not (n and b"\x80" <= piece < b"\xc0")]
        for first, end in pairwise([*starts, len(ids)]):
            yield first, end, b"".join(pieces[first:end]).decode(errors="replace")[:1].isspace()

    def comparable(self, text: str) -> str:
        return normalize(text, NormalizeSettings("lower", "remove"))

    def _split(self, text: str) -> list[str]:
        return byte_pairs.split(spaced(text, "bpe"), self._ids)
