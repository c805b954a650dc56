"""What programs write in place of a transcript or a speaker that is missing."""

import logging
import re
from collections import Counter
from collections.abc import Sequence

from asr_toolkit.corpus.importers.clips import Clip
from asr_toolkit.errors import some_of

logger = logging.getLogger(__name__)

_NEVER_A_WORD = re.compile(
    r"-?NaN|NaT|<NA>|N/A|n/a|\\N|<null>|\(null\)|NA_character_|Err:\d+"
    # A spreadsheet's errors are in its user's language: #NAME?, #ИМЯ?, #N/A.
    r"|#[¿¡]?[^\W\d_a-z][\w/]*[!?]|#\w/\w|#NA|#NV"
)
# These are words too, and count as such if the corpus has them in longer transcripts.
_PERHAPS_A_WORD = {"NA", "NULL", "null", "None", "undefined"}
# `null` is zero in German, Norwegian and Estonian, where these are numbers.
_NUMBERS = {"eins", "zwei", "drei", "åtte", "sju", "üks", "kaks"}
# `nan` is a common word where it is one at all, so it would be among this many.
_ENOUGH_WORDS = 1000
_NOBODY = {"", "-", "?", "NA", "nan", "NULL", "null", "None", "undefined", "unknown", "Unknown"}


def names_nobody(speaker: str) -> bool:
    return speaker in _NOBODY or bool(_NEVER_A_WORD.fullmatch(speaker))


def without_placeholders(clips: Sequence[Clip]) -> list[Clip]:
    """`clips`, with no text for those whose text is the likes of NaN."""
    texts = {clip.utterance.text or "" for clip in clips}
    doubtful = texts & {*_PERHAPS_A_WORD, "nan"}
    words: Counter[str] = Counter()
    for text in texts - doubtful if doubtful else ():
        words.update(re.findall(r"\w+", text))
    if {word.lower() for word in words} & _NUMBERS:
        words.update(["null", "NULL"] if any(map(str.isupper, words)) else ["null"])
    missing = {text for text in texts if _NEVER_A_WORD.fullmatch(text)}
    missing |= (doubtful if words.total() >= _ENOUGH_WORDS else doubtful - {"nan"}) - words.keys()
    for group, meaning in ((missing, "a missing transcript"), (doubtful - missing, "a word")):
        if places := [clip.where for clip in clips if clip.utterance.text in group]:
            shown = " or ".join(sorted(group))
            logger.warning("%s is taken for %s at %s.", shown, meaning, some_of(places))
    return [clip.changed(text=None) if clip.utterance.text in missing else clip for clip in clips]
