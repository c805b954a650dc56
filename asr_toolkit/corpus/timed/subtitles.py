"""SRT and WebVTT."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

import webvtt

from asr_toolkit.corpus.faults import Fault, refuse
from asr_toolkit.corpus.timed.times import TimedText
from asr_toolkit.errors import UserError

_TIMES = re.compile(r"\d:\d\d[.,:]\d+ *[-–—]+ *>")
_WORD_TIME = re.compile(r"<[\d:.]+><c>")
_TURN = re.compile(r"^\s*(?:[-–](?!\d)|>>+)", re.MULTILINE)  # marks a change of speaker
_READING = re.compile(r"<rt>.*?(</rt>|(?=</ruby>))")  # furigana repeat their word
_NAME = re.compile(r"^[ \t]*([^\W\d_][\w.'’-]*(?: [\w.'’()-]+){0,3}): +", re.MULTILINE)
_ENTITY = re.compile(r"&#?\w+;")  # no part of SRT, but left in it by converters


def read_subtitles(path: Path, text: str) -> list[TimedText]:
    if not text.strip():
        return []
    kind = "vtt" if text.lstrip().startswith("WEBVTT") else "srt"
    # The parser wants VTT's header on the first line, and an empty line after it.
    text = re.sub(r"\A\s*(WEBVTT.*\n)(?=.*-->)", r"\1\n", text.lstrip() if kind == "vtt" else text)
    try:
        document = webvtt.from_string(_READING.sub("", text), format=kind)
    except webvtt.WebVTTError as error:
        raise UserError(
            f"{path}: not valid {kind.upper()} ({error}). Expected WEBVTT or a cue's number "
            "first, and times such as 00:00:01,500 --> 00:00:03,000."
        ) from None
    faults = [
        Fault(f"{path}:{issue.line}", f"this is no whole cue: {' '.join(issue.lines)!r:.100}.")
        for issue in document.parse_issues
        if not issue.message.startswith("Cue without text")
    ]
    # A cue whose times can't be read becomes part of the one before it.
    faults += [
        Fault(str(path), f"the cue after the one at {cue.start} has faulty times.")
        for cue in document.captions
        if _TIMES.search(cue.text)
    ]
    refuse(faults, "A cue is a line of two times with --> between them, and then its text.")
    texts = _texts(document, rolls=bool(_WORD_TIME.search(text)))
    if kind == "srt":
        texts = (
            each._replace(text=_ENTITY.sub(lambda match: html.unescape(match[0]), each.text))
            for each in texts
        )
    return _without_names([each for each in texts if each.text.strip("♪♫ \n")])


def _without_names(texts: list[TimedText]) -> list[TimedText]:
    """Zoom starts each cue with `Ann Lee: `, and captions for the deaf start some with `ANN: `."""
    names = [match[1] for each in texts if (match := _NAME.match(each.text))]
    # Zoom lacks a name now and then, and words before a colon seldom come again.
    are_names = len(set(names)) < len(names) > 0.8 * len(texts)
    has_small_letters = not "".join(each.text for each in texts).isupper()

    def unnamed(match: re.Match[str]) -> str:
        is_name = match[1] in known or (has_small_letters and match[1].isupper())
        return "" if is_name else match[0]

    known = set(names) if are_names else set()
    found = []
    for each in texts:
        speakers = [match[1] for match in _NAME.finditer(each.text) if match[1] in known]
        speaker = each.speaker or (speakers[0] if len(set(speakers)) == 1 else "")
        found.append(each._replace(text=_NAME.sub(unnamed, each.text), speaker=speaker))
    return found


def _texts(document: webvtt.WebVTT, rolls: bool) -> Iterator[TimedText]:
    """In automatic captions that roll, a cue shows the last line again above its own."""
    shown: list[str] = []
    for cue in document.captions:
        lines = [line.strip() for line in cue.text.split("\n") if line.strip()]
        repeats = rolls and lines[:1] == shown[-1:]
        repeats = repeats and not _WORD_TIME.search(cue.raw_text.strip().partition("\n")[0])
        text, shown = _TURN.sub("", "\n".join(lines[repeats:])), lines
        speaker = cue.voices[0] if len(set(cue.voices)) == 1 else ""
        start, end = cue.start_in_milliseconds / 1000, cue.end_in_milliseconds / 1000
        yield TimedText(start, end, text, speaker)
