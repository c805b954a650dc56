"""A recording's transcript file: its words alone, or texts with times."""

import logging
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from asr_toolkit.corpus.faults import Fault, listing, refuse
from asr_toolkit.corpus.importers.audio_files import facts_of
from asr_toolkit.corpus.importers.clips import Clip, safe_id
from asr_toolkit.corpus.timed import TIMED_SUFFIXES, TimedText, read_all_tiers, spoken_texts
from asr_toolkit.corpus.utterance import Utterance, checked_span
from asr_toolkit.errors import UserError, some_of
from asr_toolkit.files import read_text

logger = logging.getLogger(__name__)

TRANSCRIPT_SUFFIXES = (".txt", ".lab", *TIMED_SUFFIXES)  # best first
# Lines with times that aren't read: HTK's labels, and transcripts with a clock at each turn.
_TIMED_LINE = re.compile(
    r"^(?:[\d.]+[ \t]+[\d.]+[ \t]+[^\d\s]|.{0,30}?\d:\d\d:\d\d|[\[(]?\d+:\d\d\b"
    r"|[\[(]\d+\.\d+|\d+\.\d+ *[-,;|] *\d+\.\d+)",
    re.MULTILINE,
)
# What shows times even on one line: an arrow, a clock in brackets, or two with fractions.
_SURELY_TIMED = re.compile(
    r"\d *--> *\d|^[\[(]\d+:\d\d[\d:.,]*[\])]|\d:\d\d[.,]\d+\W+[\d:]+:\d\d[.,]\d", re.MULTILINE
)
_AFTER_PATH = re.compile(r"\A(:\d+)?[: ]*")
_LIP_READING = re.compile(r"Text:(.*)\nConf:.*", re.DOTALL)  # LRS2 and LRS3
# TIMIT's first and last sample. Small whole numbers are words, as in `0 1 2`.
_EXTENT = re.compile(r"(\d+(?:\.\d+)?) +(\d{4,}|\d+\.\d+) +(.*)", re.DOTALL)


class Transcripts:
    """Reads transcript files, and gathers what there is to say of them."""

    def __init__(self, tiers: str) -> None:
        self._tiers = tiers
        self._faults: list[Fault] = []
        self._left_out: list[Fault] = []
        self._kinds: Counter[str] = Counter()
        self._used_tiers: set[str] = set()
        self._other_tiers: set[str] = set()

    def clips(self, clip: Clip, path: Path) -> list[Clip]:
        """`clip` with the text of `path`, or a part of it for each text with times."""
        self._kinds[path.suffix] += 1
        try:
            if (texts := read_all_tiers(path)) is None:
                utterances = [_with_words(clip.utterance, path)]
            else:
                utterances = self._segments(clip.utterance, path, texts)
        except UserError as error:
            line, message = _AFTER_PATH.split(str(error).removeprefix(str(path)), maxsplit=1)[1:]
            self._faults.append(Fault(f"{path}{line or ''}", message))
            return []
        return [clip._replace(utterance=u, sources=(*clip.sources, str(path))) for u in utterances]

    def finish(self, heading: str) -> None:
        """Raise every fault, or else say what was read."""
        refuse(self._faults)
        if self._kinds:
            kinds = ", ".join(f"{count} {suffix}" for suffix, count in self._kinds.most_common())
            logger.info("%s: %s.", heading, kinds)
        if used := sorted(self._used_tiers - {""}):
            others = some_of(sorted(self._other_tiers - self._used_tiers)) or "none"
            logger.info("Tiers read: %s. Others, which --tier can name: %s.", some_of(used), others)
        if self._left_out:
            logger.warning("Texts left out:\n%s", listing(self._left_out))

    def _segments(self, whole: Utterance, path: Path, texts: list[TimedText]) -> list[Utterance]:
        if whole.start or whole.end is not None:
            raise UserError("it has times, and so has its row. Give only one of them.")
        self._other_tiers |= {each.tier for each in texts}
        segments: list[Utterance] = []
        for each in spoken_texts(path, texts, self._tiers):
            self._used_tiers.add(each.tier)
            try:
                start, end = checked_span(each.start, max(0, each.end))
            except ValueError as error:
                self._left_out.append(Fault(str(path), f"{each.text!r:.60}: {error}."))
                continue
            key = whole.id and f"{whole.id}-{len(segments) + 1:04}"
            speaker = safe_id(each.speaker) or whole.speaker
            segments.append(
                replace(whole, id=key, text=each.text, speaker=speaker, start=start, end=end)
            )
        return segments or [replace(whole, text=None)]


def _with_words(whole: Utterance, path: Path) -> Utterance:
    text = _without_labels(read_text(path).strip(), path.name.partition(".")[0])
    if len(_TIMED_LINE.findall(text)) > 1 or _SURELY_TIMED.search(text):
        raise UserError(
            "its lines start with times. Give the words alone, or a start, an end and a text on "
            "each line, with tabs between them."
        )
    if extent := _EXTENT.fullmatch(text):
        file, start, end = facts_of(whole.audio), float(extent[1]), float(extent[2])
        if not file.seconds:  # which is reported later
            return replace(whole, text=extent[3])
        # A second's length in each unit: seconds, or else samples, milliseconds and HTK's.
        for unit in (1,) if "." in extent[2] else (file.rate, 1000, 10**7):
            if start / unit < 0.1 and 0.8 * file.seconds < end / unit < file.seconds + 0.1:
                is_whole = end / unit > file.seconds - 0.1
                return replace(whole, text=extent[3], end=whole.end if is_whole else end / unit)
        are_seconds = "." in extent[1] and unit == 1 and start < end <= file.seconds
        are_samples = unit != 1 and end - start >= 8000 and end <= file.seconds * file.rate
        if start == 0 or are_seconds or are_samples:
            raise UserError(
                f"it starts with {extent[1]} {extent[2]}, which look like times but don't span "
                f"its audio of {file.seconds:.2f} s. Remove them, or give them in a table."
            )
    return replace(whole, text=text or None)


def _without_labels(text: str, name: str) -> str:
    """Without the file's own name, which Kaldi puts before the words and Sphinx after them."""
    if labelled := _LIP_READING.fullmatch(text):
        return labelled[1].strip()
    if re.search(r"[^\W\d_]", name) and re.search(r"[\d_]", name):  # or it may be a word
        text = re.sub(rf"\A{re.escape(name)}\s+|\s+\({re.escape(name)}\)\Z", "", text)
    return text.removeprefix("<s> ").removesuffix(" </s>")
