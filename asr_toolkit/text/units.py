"""Building a tokenizer from training transcripts."""

import io
from collections.abc import Iterable, Sequence

import sentencepiece

from asr_toolkit.errors import UserError
from asr_toolkit.text.dictionary import SPACE, UNKNOWN, WORD_START
from asr_toolkit.text.normalize import split_words
from asr_toolkit.text.settings import MAX_SUBWORDS, UnitSettings
from asr_toolkit.text.tokenizer import RESERVED, Tokenizer, spaced, split_tags

# SentencePiece skips sentences over 4,192 bytes, which would lose their characters.
_SENTENCE_CHARACTERS = 1000
# It can make no piece of these two, and skips sentences that hold the first.
_WITHOUT_RESERVED = str.maketrans("▅\0", "  ")


def build_tokenizer(texts: Iterable[str], settings: UnitSettings) -> Tokenizer:
    """A tokenizer that can encode every one of `texts`, with `<unk>` as its first token."""
    whole: set[str] = set()  # words or tags: never cut
    stretches = []
    for text in texts:
        if settings.unit == "word":
            whole.update(split_words(text))
            continue
        for stretch, is_tag in split_tags(spaced(text, settings.unit)):
            if is_tag:
                whole.add(stretch)
            else:
                stretches.append(stretch)
    if not whole and not stretches:
        raise UserError("every transcript is empty, so there is nothing to make a dictionary of.")
    whole -= {*RESERVED, UNKNOWN}

    model, pieces = b"", []
    if settings.unit == "char":
        pieces = [SPACE, *_characters(stretches) - {" "}]
    elif settings.unit != "word":
        model, pieces = _subwords(stretches, settings, other_lines=1 + len(whole))
    return Tokenizer([UNKNOWN, *sorted({*whole, *pieces})], settings.unit, model)


def _characters(stretches: Iterable[str]) -> set[str]:
    return set().union(*stretches)


def _subwords(
    stretches: Sequence[str], settings: UnitSettings, other_lines: int
) -> tuple[bytes, list[str]]:
    """A model and its pieces, as many as fill the dictionary to `nbpe` lines."""
    sentences = [
        stretch[start : start + _SENTENCE_CHARACTERS].translate(_WITHOUT_RESERVED)
        for stretch in stretches
        for start in range(0, len(stretch), _SENTENCE_CHARACTERS)
    ]
    characters = _characters(sentences) - {" "} | {WORD_START}
    if len(characters) == 1:
        raise UserError("the transcripts hold only tags, so give --unit char or --unit word.")
    wanted = settings.nbpe - other_lines
    model, pieces = _train(
        sentences, settings.unit, wanted if wanted >= len(characters) else MAX_SUBWORDS
    )
    if len(pieces) != wanted:
        most = min(len(pieces) + other_lines, MAX_SUBWORDS)
        raise UserError(
            f"this text gives from {len(characters) + other_lines} to {most} {settings.unit} "
            f"units, not {settings.nbpe}. Set --nbpe within that range, or use --unit char."
        )
    return model, pieces


def _train(sentences: Sequence[str], unit: str, most_pieces: int) -> tuple[bytes, list[str]]:
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=model,
            model_type=unit,
            vocab_size=most_pieces + 1,  # its own <unk> is piece 0
            hard_vocab_limit=False,
            bos_id=-1,
            eos_id=-1,
            character_coverage=1.0,
            # The default, NFKC, rewrites full-width digits, Korean jamo and much else.
            normalization_rule_name="identity",
            add_dummy_prefix=False,
            remove_extra_whitespaces=False,
            num_threads=4,  # fixed, since the pieces can depend on it
            minloglevel=2,
        )
    except RuntimeError as error:
        raise UserError(f"SentencePiece can't learn {unit} units from this text: {error}") from None
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return model.getvalue(), [processor.id_to_piece(index) for index in range(1, len(processor))]
