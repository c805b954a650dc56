"""A result as the text of a file, in each format."""

import html
import json
import sys
from collections.abc import Callable
from dataclasses import asdict

from asr_toolkit.inference.results import Result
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
    return result.text + "\n"


def _json(result: Result, name: str) -> str:
    content = {
        "audio": result.audio,
        "text": result.text,
        "words": [asdict(word) for word in result.words],
        "segments": [{"text": s.text, "start": s.start, "end": s.end} for s in result.segments],
        "nbest": [asdict(alternative) for alternative in result.nbest],
    }
    return json.dumps(content, ensure_ascii=False) + "\n"


def _ctm(result: Result, name: str) -> str:
    return "".join(
        f"{recording_id(name)} 1 {w.start:.3f} {w.end - w.start:.3f} {w.word} {w.confidence:.4f}\n"
        for w in result.words
    )


def _srt(result: Result, name: str) -> str:
    # SubRip has no escapes, so only what would be read as a line of times is changed.
    return "".join(
        f"{number}\n{_clock(cue.start, ',')} --> {_clock(cue.end, ',')}\n"
        + "\n".join(cue.lines).replace("-->", "→")
        + "\n\n"
        for number, cue in enumerate(cues(result.segments), start=1)
    )


def _vtt(result: Result, name: str) -> str:
    return "WEBVTT\n\n" + "".join(
        f"{_clock(cue.start, '.')} --> {_clock(cue.end, '.')}\n"
        + html.escape("\n".join(cue.lines), quote=False)
        + "\n\n"
        for cue in cues(result.segments)
    )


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
}
