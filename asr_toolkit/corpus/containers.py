"""What FFmpeg doesn't tell of a file: where files were joined with `cat`, and if it is whole."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import IO

# A program that writes to a pipe can't go back to its header, and puts a huge size there.
PLACEHOLDER_BYTES = 0x7E000000
_RIFF_SLACK = 256  # some writers count their own header twice
_FLAC_START = re.compile(rb'fLaC[\0\x80]\0\0"')
_OGG_START = re.compile(rb"OggS\0\x02\0{8}")
_OGG_HEADER, _LONGEST_OGG_PAGE = 27, 65_307
_OGG_LAST_PAGE = 4  # a flag
_SCAN_BYTES, _SCAN_OVERLAP = 1 << 18, 16


class Slice:
    """Some of a file's bytes, as a file with a position of its own.

    It has no name, so FFmpeg tells its format by content, and has no folder to look in.
    """

    def __init__(self, file: "IO[bytes] | Slice", start: int, end: int) -> None:
        self._file, self._start, self._position = file, start, 0
        self.size = end - start
        self.is_single = False  # known not to be joined, so that it needn't be searched whole

    def at(self, position: int, count: int) -> bytes:
        self._file.seek(self._start + position)
        return self._file.read(max(0, min(count, self.size - position)))

    def read(self, count: int) -> bytes:
        data = self.at(self._position, count)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def tell(self) -> int:
        return self._position


def joined_files(file: Slice) -> list[Slice]:
    """The files that this one was joined from, each with its own header, rate and clock."""
    starts: Iterable[int] = ()
    if (magic := file.at(0, 4)) in (b"RIFF", b"FORM"):
        starts = _chunk_starts(file, magic)
    elif magic == b"OggS":
        starts = _ogg_starts(file)
    elif magic == b"fLaC" and not file.is_single:
        starts = _find(file, _FLAC_START)
    elif _is_mp4(file):
        starts = (start for kind, start, _ in _boxes(file) if kind == b"ftyp")
    # Even one file gets a new slice, since several decoders may be reading it at once.
    return [Slice(file, *span) for span in pairwise(sorted({0, *starts, file.size}))] or [file]


def lacks_its_end(file: Slice) -> bool:
    """Whether a WAV, MP4 or Ogg file stops in the middle of what it has begun."""
    if _is_mp4(file):
        *_, (kind, _, end) = boxes = list(_boxes(file))
        is_indexed = any(box[0] == b"moov" for box in boxes)
        return not is_indexed or (kind in (b"moof", b"mdat") and end > file.size)
    magic = file.at(0, 4)
    if magic == b"RIFF":
        return file.size + _RIFF_SLACK < _chunk_end(file, 0) < PLACEHOLDER_BYTES
    return magic == b"OggS" and ogg_page_end(file, _last_ogg_page(file)) > file.size


def lacks_its_size(file: Slice) -> bool:
    """Whether an AIFF or Wave64 header was never completed, which FFmpeg can't get past."""
    if file.at(0, 4) == b"riff":
        return file.at(16, 8) in (bytes(8), b"\xff" * 8)
    return file.at(0, 8) == b"FORM\0\0\0\0"


def is_left_open(file: Slice) -> bool:
    """Whether an Ogg file lacks the mark of its last page, which some recorders never write."""
    if file.at(0, 4) != b"OggS":
        return False
    return not int.from_bytes(file.at(_last_ogg_page(file) + 5, 1)) & _OGG_LAST_PAGE


def holds_samples_at(file: Slice, position: int) -> bool:
    """Whether a WAV file goes on with audio where its header says that the audio ends."""
    if file.size - position < 8:
        return False
    head = file.at(position, 9).removeprefix(b"\0")  # chunks are padded to an even size
    is_chunk = re.match(rb"[\w ]{4}", head) and (
        int.from_bytes(head[4:8], "little") <= file.size - position + _RIFF_SLACK
    )
    return not is_chunk and not head.startswith((b"ID3", b"TAG", b"APETAGEX"))


def ogg_page_end(file: Slice, start: int) -> int:
    segments = int.from_bytes(file.at(start + _OGG_HEADER - 1, 1))
    return start + _OGG_HEADER + segments + sum(file.at(start + _OGG_HEADER, segments))


def _chunk_end(file: Slice, start: int) -> int:
    head = file.at(start, 8)
    return start + 8 + int.from_bytes(head[4:], "big" if head[:4] == b"FORM" else "little")


def _chunk_starts(file: Slice, magic: bytes) -> Iterator[int]:
    start = 0
    while file.at(start := _chunk_end(file, start), 4) == magic:
        yield start


def _is_mp4(file: Slice) -> bool:
    return file.at(4, 4) == b"ftyp"


def _boxes(file: Slice) -> Iterator[tuple[bytes, int, int]]:
    """The kind, start and end of an MP4 file's outermost parts."""
    start = 0
    while len(head := file.at(start, 16)) >= 8:
        size = int.from_bytes(head[:4])
        size = int.from_bytes(head[8:]) if size == 1 else size
        end = start + size if size >= 8 else file.size
        yield head[4:8], start, end
        start = min(end, file.size)


def _ogg_starts(file: Slice) -> set[int]:
    """First pages that follow each other belong to one file, such as its video and audio."""
    pages = _find(file, _OGG_START)
    return set(pages) - {ogg_page_end(file, page) for page in pages}


def _find(file: Slice, pattern: re.Pattern[bytes]) -> list[int]:
    return [
        offset + match.start()
        for offset in range(0, file.size, _SCAN_BYTES)
        for match in pattern.finditer(file.at(offset, _SCAN_BYTES + _SCAN_OVERLAP))
    ]


def _last_ogg_page(file: Slice) -> int:
    start = max(0, file.size - _LONGEST_OGG_PAGE)
    return start + max(0, file.at(start, _LONGEST_OGG_PAGE).rfind(b"OggS\0"))
