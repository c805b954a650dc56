"""Transcripts in one form, so that training and scoring agree on what a word is."""

import re
import unicodedata
from collections.abc import Callable

from asr_toolkit.text.normalize_settings import NormalizeSettings

TAG = re.compile(r"(<[^<>\s]+>|\[[^\[\]\s]+\])")
_NOT_LETTERS = re.compile(r"(?:[^\w\s]|_)+")
_SPOKEN_MARKS = "%&#@"
_JOINERS = {"'": "'", "’": "'", "·": "·"}  # don't, col·legi
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
_CASES: dict[str, Callable[[str], str]] = {
    "keep": str,
    "lower": str.lower,
    "upper": str.upper,
    "lower-turkic": lambda text: text.replace("I", "ı").replace("İ", "i").lower(),
}


def split_words(text: str) -> list[str]:
    """The words of a text, in NFC. Any Unicode space parts words; U+200C and U+200D don't."""
    # Joining files with `cat` leaves their byte order marks inside the text.
    return unicodedata.normalize("NFC", text.replace("\ufeff", "")).split()


def is_unspaced(character: str) -> bool:
    """Whether a character belongs to a script that is written without spaces between words."""
    return unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)


def normalize(text: str, settings: NormalizeSettings) -> str:
    """`text` with single spaces and the chosen form. Tags such as <unk> and [noise] stay as is."""
    text = unicodedata.normalize("NFKC" if settings.unicode_form == "NFKC" else "NFC", text)
    pieces = TAG.split(text)  # plain text at even places, tags at odd ones
    for index in range(0, len(pieces), 2):
        pieces[index] = _CASES[settings.case](pieces[index])
        if settings.punctuation == "remove":
            pieces[index] = _NOT_LETTERS.sub(_without_punctuation, pieces[index])
    return " ".join(split_words("".join(pieces)))


def _without_punctuation(match: re.Match[str]) -> str:
    marks = match.group()
    before = match.string[match.start() - 1] if match.start() else " "
    after = match.string[match.end() : match.end() + 1] or " "
    if marks in _JOINERS and before.isalpha() and after.isalpha():
        return _JOINERS[marks]
    if marks in (".", ",", ":") and before.isdigit() and after.isdigit():
        return marks
    gap = "" if is_unspaced(before) and is_unspaced(after) else " "
    return "".join(gap if _is_punctuation(mark) else mark for mark in marks)


def _is_punctuation(mark: str) -> bool:
    # Tibetan's tsheg is classed as punctuation, but parts the syllables of a word.
    return unicodedata.category(mark).startswith("P") and mark not in _SPOKEN_MARKS + "\u0f0b"
