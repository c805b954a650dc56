"""Transcripts with times: SRT, VTT, TextGrid, ELAN and Audacity's labels."""

import re
from pathlib import Path

from asr_toolkit.corpus.timed.elan import read_eaf
from asr_toolkit.corpus.timed.labels import read_labels
from asr_toolkit.corpus.timed.subtitles import read_subtitles
from asr_toolkit.corpus.timed.textgrid import read_textgrid
from asr_toolkit.corpus.timed.tiers import spoken_texts
from asr_toolkit.corpus.timed.times import TimedText
from asr_toolkit.files import read_text

__all__ = ["TIMED_SUFFIXES", "TimedText", "read_all_tiers", "read_timed", "spoken_texts"]

# Best first: that is the choice when one recording has several.
TIMED_SUFFIXES = (".eaf", ".textgrid", ".vtt", ".srt")
_SUBTITLES = re.compile(r"\s*(WEBVTT\b|\d+\s*\n[\d:,.]+ *-->)")


def read_timed(path: Path, tiers: str = "") -> list[TimedText] | None:
    """What was said, in the order of time, or None if the file is plain text.

    `tiers` names those to read, with commas and wildcards. By default they are chosen.
    """
    texts = read_all_tiers(path)
    return texts and spoken_texts(path, texts, tiers)


def read_all_tiers(path: Path) -> list[TimedText] | None:
    """Every text of a file, translations and notes too."""
    suffix = path.suffix.lower()
    if suffix == ".eaf":
        texts = read_eaf(path)
    elif suffix == ".textgrid":
        texts = read_textgrid(path)
    elif _SUBTITLES.match(text := read_text(path)) or suffix in TIMED_SUFFIXES:
        texts = read_subtitles(path, text)
    elif (labels := read_labels(path, text)) is not None:
        texts = labels
    else:
        return None
    tidy = (each._replace(text=" ".join(each.text.split())) for each in texts)
    return sorted(each for each in tidy if each.text)
