"""Reading language models and phrases, and checking that they suit the recognizer."""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from asr_toolkit.errors import UserError, errors_of, some_of
from asr_toolkit.files import read_lines
from asr_toolkit.inference.settings import LanguageFiles
from asr_toolkit.ngrams.arpa import read_arpa
from asr_toolkit.ngrams.ngram import Ngram
from asr_toolkit.search.fusion import Fusion
from asr_toolkit.search.hotwords import Hotwords
from asr_toolkit.search.language import Predictor
from asr_toolkit.search.rnn_lm import RnnPredictor, RnnWords
from asr_toolkit.search.spelling import Spelling, marks_gaps, nfc
from asr_toolkit.search.word_lm import SpelledWords, TokensAsWords, WordModel, vocabulary
from asr_toolkit.storage.lm_file import LmFile
from asr_toolkit.text.dictionary import SPACE, UNKNOWN
from asr_toolkit.text.normalize import TAG, split_words
from asr_toolkit.text.tokenizer import Tokenizer

logger = logging.getLogger(__name__)

Phrases = str | os.PathLike[str] | Collection[str]  # a file of them, or themselves

MAX_HOTWORD_BYTES = 1_000_000
MAX_PHRASE_LENGTH = 200
_LEAST_OVERLAP = 0.25  # below this share of words in common, a model is for something else
_SAMPLED_WORDS = 2000


def read_language(
    tokenizer: Tokenizer, files: LanguageFiles, packed: Mapping[str, Any]
) -> tuple[dict[str, Any], Fusion]:
    """A model file's fields for language, where `files` replace `packed`; and their fusion."""
    spelling, parts = Spelling(tokenizer), dict(packed)
    if files.rnnlm:
        parts["lm"] = _read_unit_lm(files.rnnlm, tokenizer)
    if files.word_rnnlm:
        parts["lm"] = _read_word_lm(files.word_rnnlm)
    if files.ngram_model:
        parts["ngram"] = read_arpa(files.ngram_model)
    if files.hotwords:
        parts["hotwords"] = read_hotwords(files.hotwords, spelling)

    lm = ngram = None
    if parts.get("lm"):
        with errors_of(files.rnnlm or files.word_rnnlm or "the packed language model"):
            lm = _rnn_predictor(parts["lm"], tokenizer, spelling)
    if parts.get("ngram"):
        with errors_of(files.ngram_model or "the packed language model"):
            ngram = _ngram_predictor(parts["ngram"], tokenizer, spelling)
    hotwords = Hotwords(parts["hotwords"], spelling) if parts.get("hotwords") else None
    return parts, Fusion(hotwords, lm, ngram)


def _read_unit_lm(path: Path, tokenizer: Tokenizer) -> LmFile:
    lm = LmFile.load(path)
    # Both lists end in <eos>, so lists of unequal length differ within the shorter.
    pairs = zip(lm.tokenizer.tokens, tokenizer.tokens, strict=False)
    for number, (theirs, ours) in enumerate(pairs):
        if theirs != ours:
            on_words = lm.tokenizer.unit == "word"
            raise UserError(
                f"{path} has another dictionary than the recognizer: its token {number} is "
                f"{theirs}, not {ours}. "
                + ("Pass it as --word-rnnlm." if on_words else "Train it with the same --dict.")
            )
    return lm


def _read_word_lm(path: Path) -> LmFile:
    lm = LmFile.load(path)
    if lm.tokenizer.unit != "word":
        raise UserError(
            f"{path} is not a model on words: its unit is {lm.tokenizer.unit}. Pass it as "
            "--rnnlm, or train it with --vocabsize."
        )
    if lm.tokenizer.unknown_id is None:
        raise UserError(f"{path} has no {UNKNOWN} for other words. Train it with one in --dict.")
    return lm


def _rnn_predictor(lm: LmFile, tokenizer: Tokenizer, spelling: Spelling) -> Predictor:
    if lm.tokenizer.tokens == tokenizer.tokens:
        return RnnPredictor(lm.model)
    return _word_predictor(RnnWords(lm), tokenizer, spelling)


def _ngram_predictor(ngram: Ngram, tokenizer: Tokenizer, spelling: Spelling) -> Predictor:
    """The model is on units if it marks word gaps, or if the recognizer doesn't."""
    if not marks_gaps(ngram.words) and spelling.has_gaps:
        if not spelling.whole_words and all(len(word) == 1 for word in vocabulary(ngram)):
            logger.warning(
                "The n-gram model has only single letters, and no word gap, so they count as "
                f"words. A model on characters must write the gap as {SPACE}."
            )
        return _word_predictor(ngram, tokenizer, spelling)
    units = set(map(nfc, tokenizer.tokens))
    # Further characters and tags do no harm, but other subwords mean that text was cut otherwise.
    others = [word for word in vocabulary(ngram) if word not in units]
    if others := [w for w in others if w == SPACE or (len(w) > 1 and not TAG.fullmatch(w))]:
        raise UserError(
            f"its units aren't the recognizer's, whose dictionary lacks {some_of(others)}. "
            "Make it from text that is cut into the recognizer's units."
        )
    return _tokens_as_words(ngram, tokenizer)


def _word_predictor(model: WordModel, tokenizer: Tokenizer, spelling: Spelling) -> Predictor:
    if spelling.whole_words:
        return _tokens_as_words(model, tokenizer)
    if not spelling.has_gaps:
        raise UserError("the recognizer writes no gaps between words. Use a model on its units.")
    words = list(vocabulary(model))
    sample = words[:: 1 + len(words) // _SAMPLED_WORDS]
    strange = [word for word in sample if not spelling.can_write(word)]
    _require_overlap(len(sample) - len(strange), len(sample), strange)
    return SpelledWords(model, Spelling(tokenizer, caseless=True))


def _tokens_as_words(model: WordModel, tokenizer: Tokenizer) -> Predictor:
    words, units = vocabulary(model), set(map(nfc, tokenizer.tokens[1:-1])) - {UNKNOWN}
    strange = [word for word in words if word not in units]
    _require_overlap(len(words) - len(strange), min(len(words), len(units)), strange)
    if missing := sorted(units - words.keys()):
        logger.info(f"The language model scores these tokens as {UNKNOWN}: {some_of(missing)}.")
    return TokensAsWords(model, tokenizer.tokens)


def _require_overlap(shared: int, possible: int, strange: Sequence[str]) -> None:
    if shared <= _LEAST_OVERLAP * possible:
        raise UserError(
            f"the recognizer can't write most of its vocabulary ({some_of(strange) or 'empty'}). "
            "Use a model of the same language, letter case and units."
        )


def read_hotwords(source: Phrases, spelling: Spelling) -> tuple[str, ...]:
    """The phrases of a file or a list, as the recognizer writes them."""
    if isinstance(source, str | os.PathLike):
        if not os.path.exists(source):  # noqa: PTH110 (Path raises if overlong)
            raise UserError(f"{source}: no such file of phrases. In Python, a list will do too.")
        path, place = os.fspath(source), "line"
        size, lines = Path(path).stat().st_size, read_lines(Path(path))
    elif isinstance(source, Collection) and all(isinstance(each, str) for each in source):
        path, place = "hotwords", "item"
        size, lines = sum(map(len, source)), enumerate(source, start=1)
    else:
        raise UserError("hotwords is a list of phrases, or the path of a file of them.")
    if size > MAX_HOTWORD_BYTES:
        raise UserError(
            f"{path} is over {MAX_HOTWORD_BYTES:,} bytes. For so many phrases, use --ngram-model."
        )
    phrases: list[str] = []
    strange = []
    for number, line in lines:
        if len(phrase := " ".join(split_words(line))) > MAX_PHRASE_LENGTH:
            raise UserError(
                f"{path}:{number}: a phrase has at most {MAX_PHRASE_LENGTH} characters. "
                "Write one phrase a line."
            )
        # Recognizers mostly write one letter case and plain apostrophes, unlike people's editors.
        typed = (phrase, phrase.replace("’", "'"))
        forms = [form for one in typed for form in (one, one.lower(), one.upper())]
        if written := [form for form in forms if all(map(spelling.can_write, form.split()))]:
            phrases += filter(None, written[:1])
        else:
            strange.append(f"{phrase} ({place} {number})")
    if strange:
        problem = f"{path}: the recognizer's dictionary can't spell {some_of(strange)}."
        if not phrases:
            raise UserError(f"{problem} Write the phrases as its transcripts would.")
        logger.warning(f"{problem} The other phrases are used.")
    elif not phrases and place == "line":
        logger.warning(f"{path} lists no phrase.")
    return tuple(dict.fromkeys(phrases))
