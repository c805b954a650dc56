"""The tokenizer of an imported model. ESPnet records its tokens, but not how text became them."""

from collections.abc import Sequence
from pathlib import Path

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.text.normalize import TAG
from asr_toolkit.text.tokenizer import Tokenizer

_MOST_STRANGERS = 0.1  # a dictionary also lists the rare characters that its subword model lacks


def subword_tokenizer(units: Sequence[str], path: Path) -> Tokenizer:
    import sentencepiece  # here, since few imports need it

    content, model = path.read_bytes(), sentencepiece.SentencePieceProcessor()
    try:
        model.load_from_serialized_proto(content)
    except RuntimeError:
        raise UserError(f"{path} is not a SentencePiece model.") from None
    pieces = {model.id_to_piece(number) for number in range(len(model))}
    strangers = [unit for unit in units if unit not in pieces and not TAG.fullmatch(unit)]
    if len(strangers) > _MOST_STRANGERS * len(units):
        raise UserError(
            f"{path} lacks the dictionary's {some_of(strangers, 4)}. "
            "Name the SentencePiece model that the dictionary was made with."
        )
    return Tokenizer(units, "unigram", content)  # the model knows if it is bpe, and is used alike
