"""A result as the text of a file, in each format."""

import html
import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from itertools import groupby
from typing import Any

from asr_toolkit.inference.results import Result, Segment, Word
from asr_toolkit.inference.subtitles import cues


def recording_id(name: str) -> str:
    """A file's name as one field of a table."""
    return "_".join(name.split()) or "_"


def encoded(text: str) -> bytes:
    """UTF-8 in any locale, as the formats require. A file's name keeps its own bytes."""
    return text.encode(errors="surrogateescape")


def print_text(text: str) -> None:
    sys.stdout.buffer.write(encoded(text))
    sys.stdout.buffer.flush()


def _txt(result: Result, name: str) -> str:
    if len(result.channels) < 2:
        return result.text + "\n"
    turns = groupby(result.segments, lambda segment: segment.channel)
    return (
        " ".join(_label(result, at) + " ".join(s.text for s in turn) for at, turn in turns) + "\n"
    )


def _label(result: Result, channel: int | None, form: str = "[channel {}] ") -> str:
    return form.format(channel) if len(result.channels) > 1 else ""


def _fields(timed: Word | Segment, *names: str) -> dict[str, Any]:
    names += ("channel",) * (timed.channel is not None)
    return {name: getattr(timed, name) for name in names}


def _json(result: Result, name: str) -> str:
    content = {
        "audio": result.audio,
        "text": result.text,
        "words": [_fields(word, "word", "start", "end", "confidence") for word in result.words],
        "segments": [_fields(segment, "text", "start", "end") for segment in result.segments],
        "nbest": [asdict(alternative) for alternative in result.nbest],
    }
    return json.dumps(content, ensure_ascii=False) + "\n"


def _ctm(result: Result, name: str) -> str:
    return "".join(
        f"{recording_id(name)} {(w.channel or 0) + 1} {w.start:.3f} {w.end - w.start:.3f} "
        f"{w.word} {w.confidence:.4f}\n"
        for w in sorted(result.words, key=lambda word: word.channel or 0)  # as sclite needs them
    )


def _srt(result: Result, name: str) -> str:
    # SubRip has no escapes, so only what would be read as a line of times is changed.
    return "".join(
        f"{number}\n{_clock(cue.start, ',')} --> {_clock(cue.end, ',')}\n"
        + _label(result, cue.channel)
        + "\n".join(cue.lines).replace("-->", "→")
        + "\n\n"
        for number, cue in enumerate(cues(result.segments), start=1)
    )


def _vtt(result: Result, name: str) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_clock(cue.start, '.')} --> {_clock(cue.end, '.')}\n"
        + _label(result, cue.channel, "<v channel {}>")
        + html.escape("\n".join(cue.lines), quote=False)
        + "\n\n"
        for cue in cues(result.segments)
    )


def _textgrid(result: Result, name: str) -> str:
    from praatio.utilities.textgrid_io import getTextgridAsStr  # here, for a quick start

    span = {"xmin": 0, "xmax": max([result.duration, *(each.end for each in result.segments)])}
    tiers = []
    for channel in result.channels or [None]:
        segments = [each for each in result.segments if each.channel == channel]
        for kind, entries in (
            ("utterances", [(each.start, each.end, each.text) for each in segments]),
            ("words", [(w.start, w.end, w.word) for each in segments for w in each.words]),
        ):
            title = _label(result, channel, "channel {} - ") + kind
            lasting = [entry for entry in entries if entry[0] < entry[1]]  # not lone punctuation
            tiers.append({"class": "IntervalTier", "name": title, "entries": lasting} | span)
    return getTextgridAsStr(span | {"tiers": tiers}, "long_textgrid", includeBlankSpaces=True)


def _clock(seconds: float, point: str) -> str:
    whole, thousandths = divmod(round(1000 * seconds), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{point}{thousandths:03}"


# Each takes a result and the name of its recording.
WRITERS: dict[str, Callable[[Result, str], str]] = {
    "txt": _txt,
    "json": _json,
    "ctm": _ctm,
    "srt": _srt,
    "vtt": _vtt,
    "textgrid": _textgrid,
}
