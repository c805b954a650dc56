"""The units that each error rate counts."""

from collections.abc import Callable
from functools import cache

from asr_toolkit.text.normalize import is_unspaced
from asr_toolkit.text.tokenizer import split_tags

_is_unspaced = cache(is_unspaced)


def characters(text: str) -> list[str]:
    """Spaces count, and a tag such as <unk> is one character, as in ESPnet."""
    symbols: list[str] = []
    for stretch, is_tag in split_tags(text):
        symbols += [stretch] if is_tag else stretch
    return symbols


def mixed_units(text: str) -> list[str]:
    """Each character of Chinese and other scripts without spaces, and each word of the rest."""
    units = (
        f" {unit} " if len(unit) == 1 and _is_unspaced(unit) else unit for unit in characters(text)
    )
    return "".join(units).split()


SPLITS: dict[str, Callable[[str], list[str]]] = {
    "wer": str.split,
    "cer": characters,
    "mer": mixed_units,
}


def has_unspaced(*texts: str) -> bool:
    """Whether mixed units can differ from words."""
    return any(map(is_unspaced, set().union(*(text for text in texts if not text.isascii()))))
