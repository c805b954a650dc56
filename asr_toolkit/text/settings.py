"""What a dictionary is made of."""

from dataclasses import dataclass

from asr_toolkit.options import setting

UNITS = ("char", "word", "bpe", "unigram")
MAX_SUBWORDS = 100_000


@dataclass(frozen=True)
class UnitSettings:
    """Output units."""

    unit: str = setting("char", "characters, whole words, or SentencePiece subwords", choices=UNITS)
    nbpe: int = setting(
        500, "lines in a bpe or unigram dictionary", minimum=1, maximum=MAX_SUBWORDS
    )
