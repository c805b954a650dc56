"""Reading ESPnet's `data.json` as a stream, so that its size doesn't matter."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

import ijson

from asr_toolkit.errors import UserError

MANIFEST_VERSION = 1
HEADER_KEY = "asr_toolkit"
MAX_FRAMES = 3_600_000  # ten hours, at the usual 100 frames a second


@dataclass(slots=True)
class Entry:
    id: str
    location: str
    filetype: str
    frames: int
    bins: int
    reference: dict[str, Any]  # `text`, `token`, `tokenid`, `shape`; empty with no transcript
    speaker: str | None


@contextmanager
def _open(path: Path) -> Iterator[BinaryIO]:
    with path.open("rb") as stream:
        if stream.read(3) != codecs.BOM_UTF8:
            stream.seek(0)
        try:
            yield stream
        except (ijson.JSONError, UnicodeDecodeError) as error:
            cause = str(error).partition("\n")[0][:80]
            raise UserError(f"{path}: not valid UTF-8 JSON ({cause}). Make it again.") from None


def read_header(path: Path) -> dict[str, Any]:
    """How the features and token ids were made. Empty for a manifest made by ESPnet."""
    with _open(path) as stream:
        start = stream.tell()
        if ("", "map_key", HEADER_KEY) not in islice(ijson.parse(stream), 2):
            return {}
        stream.seek(start)
        header = next(ijson.items(stream, HEADER_KEY, use_float=True))
    if header["version"] > MANIFEST_VERSION:
        raise UserError(f"{path} is from a later release. Upgrade asr_toolkit.")
    return header


def read_entries(path: Path) -> Iterator[Entry]:
    seen = set()
    with _open(path) as stream:
        for name, utterance in ijson.kvitems(stream, "utts", use_float=True):
            if name in seen:
                raise UserError(f"{path}: utterance {name} is listed twice. Remove one.")
            seen.add(name)
            yield _entry(path, name, utterance)
    if not seen:
        raise UserError(f'{path}: no utterances under "utts". Is it a data.json?')


def _entry(path: Path, name: str, utterance: Any) -> Entry:
    try:
        (source,) = utterance["input"]
        frames, bins = map(int, source["shape"])
        location, filetype = str(source["feat"]), str(source.get("filetype", "mat"))
        reference = dict(utterance["output"][0]) if utterance.get("output") else {}
    except (KeyError, TypeError, ValueError):
        raise UserError(
            f"{path}: utterance {name} needs one input, with a feat and a shape [frames, bins]."
        ) from None
    if not 0 <= frames <= MAX_FRAMES:
        raise UserError(
            f"{path}: utterance {name} has {frames} frames, and the limit is {MAX_FRAMES}. "
            "Cut long recordings with a segments file."
        )
    return Entry(name, location, filetype, frames, bins, reference, utterance.get("utt2spk"))
