"""Transcripts in one form, so that training and scoring agree on what a word is."""

import re
import unicodedata
from collections.abc import Callable

from asr_toolkit.text.normalize_settings import NormalizeSettings

TAG = re.compile(r"(<[^<>\s]+>|\[[^\[\]\s]+\])")
_TAG_OR_MARKS = re.compile(rf"{TAG.pattern}|(?:(?!{TAG.pattern})(?:[^\w\s]|_))+")
# Tibetan's tsheg is classed as punctuation, but parts the syllables of a word.
_SPOKEN_MARKS = "%&#@\u066a\u0f0b"
_IN_NUMBERS = set(".,:\u066b\u066c")
# These stand for letters too: Uzbek's o', the Hawaiian okina, ejectives, and Hebrew's geresh.
_APOSTROPHES = "'’‘‛′\u055a\u05f3"
_APOSTROPHE = re.compile(f"[{_APOSTROPHES}‚]")
_HEBREW_QUOTE = re.compile('(?<=[א-ת])["”״](?=[א-ת])')  # gershayim, in abbreviations
_IN_WORDS = "·‧:"  # col·legi, EU:n, and long vowels
# Armenian's tones, written over a word's vowel; the soft hyphen; and marks of direction.
_WITHIN_WORDS = str.maketrans("", "", "\u055b\u055c\u055e\u00ad\u200e\u200f")
_ACCENT_AS_APOSTROPHE = re.compile(r"(?<=[^\W\d_])[´`](?=[^\W\d_])")
# A terminal's colours, and padding such as NUL. The other controls are spaces.
_CONTROLS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f]")
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
_CASES: dict[str, Callable[[str], str]] = {
    "keep": str,
    "lower": lambda text: text.replace("İ", "i").lower(),  # or İ would keep its dot as an accent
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
    text = _CONTROLS.sub("", text)
    if settings.punctuation == "remove":  # before NFKC, which puts a space before an accent
        text = _ACCENT_AS_APOSTROPHE.sub("'", text.translate(_WITHIN_WORDS))
    text = unicodedata.normalize("NFKC" if settings.unicode_form == "NFKC" else "NFC", text)
    if settings.punctuation == "remove":
        text = _without_punctuation(text)
    pieces = TAG.split(text)  # plain text at even places, tags at odd ones
    pieces[::2] = map(_CASES[settings.case], pieces[::2])
    return " ".join(split_words("".join(pieces)))


def _without_punctuation(text: str) -> str:
    letters = _apostrophes_of_words(text) | {m.start(): "״" for m in _HEBREW_QUOTE.finditer(text)}

    def replacement(match: re.Match[str]) -> str:
        if match[1]:  # a tag
            return match[1]
        marks, (before, after) = match[0], _around(text, *match.span())
        if marks in _IN_NUMBERS and before.isdigit() and after.isdigit():
            return marks
        gap = "" if is_unspaced(before) and is_unspaced(after) else " "
        kept = []
        for place, mark in enumerate(marks, start=match.start()):
            is_kept = not unicodedata.category(mark).startswith("P") or mark in _SPOKEN_MARKS
            if mark in _IN_WORDS:
                left, right = _around(text, place, place + 1)
                is_kept = _is_letter(left) and (right.islower() if mark == ":" else right.isalpha())
            kept.append(letters.get(place, mark if is_kept else gap))
        return "".join(kept)

    return _TAG_OR_MARKS.sub(replacement, text)


def _apostrophes_of_words(text: str) -> dict[int, str]:
    """By place, each in one form. At a word's edge, two that pair up are quotation marks."""
    found, opened = {}, []
    for place in (match.start() for match in _APOSTROPHE.finditer(text)):
        mark, (before, after) = text[place], _around(text, place, place + 1)
        form = "׳" if "א" <= before <= "ת" else "'"
        if is_unspaced(before) or is_unspaced(after):
            continue
        if _is_letter(before) and after.isalpha() and mark != "‚":
            found[place] = form
        elif after.isalnum() and not before.isalnum():
            opened.append(place)
            # Before a capital it is likelier a quotation that goes on in the next utterance.
            if mark != "‚" and (after.islower() or (mark == "‘" and after in "AEOUĀĒĪŌŪ")):
                found[place] = form
        elif opened and (mark != "‘" or text[opened[-1]] == "‚"):  # as in German
            found.pop(opened.pop(), None)
        elif _is_letter(before) and mark != "‚":
            found[place] = form
    return found


def _around(text: str, start: int, end: int) -> tuple[str, str]:
    return text[start - 1] if start else " ", text[end : end + 1] or " "


def _is_letter(character: str) -> bool:
    """With the accents and vowel signs that follow letters."""
    return unicodedata.category(character)[0] in "LM"
