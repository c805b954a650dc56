"""A language model's text, as an index of utterances that have tokens and no features."""

import gzip
import hashlib
import json
import logging
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from asr_toolkit.batching.index import Index, Row
from asr_toolkit.batching.manifest import Entry
from asr_toolkit.errors import UserError
from asr_toolkit.text.dictionary import UNKNOWN
from asr_toolkit.text.normalize import normalize, split_words
from asr_toolkit.text.normalize_settings import NormalizeSettings
from asr_toolkit.text.tables import read_rows
from asr_toolkit.text.tokenizer import RESERVED, Tokenizer

MAX_TOKENS = 5000  # a sentence
_MOST_UNKNOWN = 0.5  # of a file's tokens


@dataclass(frozen=True)
class Text:
    path: Path  # a file with a sentence a line, or a data directory
    form: NormalizeSettings  # for a file of plain text
    is_tokenized: bool = False  # ESPnet's: tokens with spaces between

    @property
    def file(self) -> Path:
        return self.path / "text" if self.path.is_dir() else self.path

    def sentences(self) -> Iterator[tuple[int, str]]:
        """Each with its line number. None is empty."""
        lines: Iterator[tuple[int, str]]
        beside = (self.file.with_name(name) for name in ("wav.scp", "utt2spk"))
        if self.path.is_dir() or (self.file.name == "text" and any(map(Path.exists, beside))):
            lines = ((number, text) for number, _, text in read_rows(self.file))
        elif self.is_tokenized:
            lines = _stream(self.file)
        else:
            lines = ((number, normalize(text, self.form)) for number, text in _stream(self.file))
        return ((number, text) for number, text in lines if text.strip("\ufeff \t\r\n"))


def _stream(path: Path) -> Iterator[tuple[int, str]]:
    """Line by line, since such text can be larger than memory."""
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8", errors="surrogateescape") as file:
        try:
            for number, line in enumerate(file, start=1):
                line.encode()  # which fails on what couldn't be decoded
                yield number, line
        except UnicodeEncodeError:
            raise UserError(f"{path}:{number}: not UTF-8 text. Save the file as UTF-8.") from None
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise UserError(f"{path} is cut short, or is not a gzip file.") from None


def commonest_words(texts: Sequence[Text], most: int) -> Tokenizer:
    counts: Counter[str] = Counter()
    for text in texts:
        for _, sentence in text.sentences():
            counts.update(split_words(sentence))
    ranked = sorted(counts.keys() - {*RESERVED, UNKNOWN}, key=lambda word: (-counts[word], word))
    return Tokenizer([UNKNOWN, *sorted(ranked[:most])], "word")


def index_texts(texts: Sequence[Text], tokenizer: Tokenizer, folder: Path) -> Index:
    """The index is cached in `folder`."""
    made_from = json.dumps([tokenizer.to_spec(), *map(asdict, texts)], default=str)
    cache = folder / f".text.{hashlib.sha256(made_from.encode()).hexdigest()[:16]}.index"
    rows = (row for text in texts for row in _rows(text, tokenizer))
    return Index.cached(texts[0].file, cache, [text.file for text in texts], rows)


def _rows(text: Text, tokenizer: Tokenizer) -> Iterator[Row]:
    if text.is_tokenized:
        tokenizer = Tokenizer(tokenizer.tokens[1:-1], "word")
    file, tokens, unknown = text.file, 0, 0
    for count, (number, sentence) in enumerate(text.sentences(), start=1):
        try:
            ids = tokenizer.encode(sentence)
        except UserError as error:
            raise UserError(f"{file}:{number}: {error}") from None
        if len(ids) > MAX_TOKENS:
            raise UserError(
                f"{file}:{number}: {len(ids)} tokens, and a sentence may have {MAX_TOKENS}. "
                "Put one sentence on each line."
            )
        tokens, unknown = tokens + len(ids), unknown + ids.count(tokenizer.unknown_id or 0)
        # Batches go by frames, which here are the model's steps.
        yield Entry(f"sentence-{count}", "", "", len(ids) + 1, 0, {}, None), ids
    if not tokens:
        raise UserError(f"{file} holds no text.")
    if unknown > _MOST_UNKNOWN * tokens:
        cause = (
            "For text that isn't cut into tokens, use --train-text and --valid-text."
            if text.is_tokenized
            else "Is it in another letter case (see --case), or is --vocabsize too small?"
        )
        raise UserError(f"{file}: {unknown / tokens:.0%} of its tokens are {UNKNOWN}. {cause}")
    logging.getLogger(__name__).info(
        f"{file}: {tokens} tokens, of which {unknown} ({unknown / tokens:.2%}) are {UNKNOWN}."
    )
