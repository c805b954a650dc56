"""What a dictionary is made of."""

from dataclasses import dataclass

from asr_toolkit.options import setting

SUBWORDS = ("bpe", "unigram")
UNITS = ("char", "word", *SUBWORDS)
MAX_SUBWORDS = 100_000


@dataclass(frozen=True)
class UnitSettings:
    """Output units."""

    unit: str = setting("char", "characters, whole words, or SentencePiece subwords", choices=UNITS)
    nbpe: int = setting(
        500, "lines in a bpe or unigram dictionary", minimum=1, maximum=MAX_SUBWORDS
    )
