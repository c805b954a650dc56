"""The units that each error rate counts, and texts aligned in those units."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

from asr_toolkit.scoring.alignment import align
from asr_toolkit.text.normalize import is_unspaced
from asr_toolkit.text.tokenizer import split_tags

_CHUNK = 10_000  # utterances that are held as lists of symbols at one time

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


def align_texts(
    references: Mapping[str, str], hypotheses: Mapping[str, str], rate: str
) -> dict[str, str]:
    """Each reference's steps, in the units of `rate`."""
    names, split = list(references), SPLITS[rate]
    steps: list[str] = []
    for first in range(0, len(names), _CHUNK):
        chunk = names[first : first + _CHUNK]
        steps += align([(split(references[name]), split(hypotheses[name])) for name in chunk])
    return dict(zip(names, steps, strict=True))


def side_by_side(
    steps: str, reference: Iterable[str], hypothesis: Iterable[str]
) -> Iterator[tuple[str, str, str]]:
    """Each step's letter, reference unit and hypothesis unit. An absent unit is empty."""
    expected, found = iter(reference), iter(hypothesis)
    for step in steps:
        yield step, "" if step == "I" else next(expected), "" if step == "D" else next(found)
