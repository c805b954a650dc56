"""The commonest kind of clip, read in a quarter of the time that libsndfile takes."""

import os
import re
import struct
from typing import NamedTuple

import numpy as np

from asr_toolkit.corpus.recording import MAX_RATE, MIN_RATE, from_int16

_MONO_16_BITS = re.compile(b"RIFF.{4}WAVEfmt \x10\0\0\0\1\0\1\0(.{4}).{4}\2\0\x10\0", re.DOTALL)
_CHUNK = struct.Struct("<4sI")  # name, bytes
_LONGEST_HEADER = 512
_MOST_BYTES = 1 << 24  # a longer recording is left to be read a block at a time


class PlainWav(NamedTuple):
    rate: int
    seconds: float
    samples: np.ndarray  # none unless they were asked for


def read_plain_wav(path: str, decode: bool = True) -> PlainWav | None:
    """None unless it is a flawless mono 16-bit WAV file. libsndfile reads and judges the rest."""
    if not (path.endswith((".wav", ".WAV")) and os.path.isfile(path)):  # noqa: PTH113
        return None
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path is slow to build)
            head = file.read(_LONGEST_HEADER)
            if not (form := _MONO_16_BITS.match(head)):
                return None
            name, size = _CHUNK.unpack_from(head, form.end())
            start, rate = form.end() + _CHUNK.size, int.from_bytes(form[1], "little")
            if name == b"LIST" and not size % 2:  # where ffmpeg signs its name
                start += size + _CHUNK.size
                name, size = _CHUNK.unpack_from(head, start - _CHUNK.size)
            is_whole = name == b"data" and start + size == file.seek(0, os.SEEK_END)
            if not is_whole or size % 2 or size > _MOST_BYTES or not MIN_RATE <= rate <= MAX_RATE:
                return None
            data = os.pread(file.fileno(), size, start) if decode else b""
        return PlainWav(rate, size // 2 / rate, from_int16(np.frombuffer(data, "<i2")))
    except (OSError, ValueError, struct.error):
        return None
