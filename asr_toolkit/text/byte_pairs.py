"""Byte-level BPE as Whisper has it. A token's name has a printable letter for each byte."""

from collections.abc import Mapping
from itertools import pairwise

_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]  # these stand for themselves
_OTHERS = sorted({*range(256)} - {*_PRINTABLE})
_LETTERS = {byte: 256 + number for number, byte in enumerate(_OTHERS)}
_BYTES = {letter: byte for byte, letter in _LETTERS.items()}
# No token spans two of these.
_CHUNKS = r"'(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s"


def bytes_of(token: str) -> bytes:
    return token.translate(_BYTES).encode("latin-1")


def name_of(written: bytes) -> str:
    return written.decode("latin-1").translate(_LETTERS)


def split(text: str, ids: Mapping[str, int]) -> list[str]:
    """Tokens are numbered in the order of their merges, so the ids are all that it takes."""
    import regex  # of the extra `pretrained`, since `re` has no Unicode categories

    tokens = []
    for chunk in regex.findall(_CHUNKS, text):
        parts = list(name_of(chunk.encode(errors="replace")))
        while merges := [
            (ids[a + b], n) for n, (a, b) in enumerate(pairwise(parts)) if a + b in ids
        ]:
            place = min(merges)[1]
            parts[place : place + 2] = [parts[place] + parts[place + 1]]
        tokens += parts
    return tokens
