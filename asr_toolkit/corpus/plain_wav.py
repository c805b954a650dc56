"""The commonest kind of clip, read in a quarter of the time that libsndfile takes."""

import os
import re
import struct

import numpy as np

from asr_toolkit.corpus.recording import MAX_RATE, MIN_RATE, from_int16

_MONO_16_BITS = re.compile(b"RIFF.{4}WAVEfmt \x10\0\0\0\1\0\1\0(.{4}).{4}\2\0\x10\0", re.DOTALL)
_CHUNK = struct.Struct("<4sI")  # name, bytes


def read_plain_wav(path: str) -> tuple[np.ndarray, int] | None:
    """The samples and rate of a flawless mono 16-bit WAV file. Anything else is for libsndfile."""
    if not (path.endswith((".wav", ".WAV")) and os.path.isfile(path)):  # noqa: PTH113
        return None
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path costs as much as the read)
            if not (header := _MONO_16_BITS.fullmatch(file.read(36))):
                return None
            body = file.readall()
        name, size = _CHUNK.unpack_from(body)
        start = _CHUNK.size
        if name == b"LIST":  # where ffmpeg signs its name
            start += size + _CHUNK.size
            name, size = _CHUNK.unpack_from(body, start - _CHUNK.size)
    except (OSError, struct.error):
        return None
    rate = int.from_bytes(header[1], "little")
    if name != b"data" or start + size != len(body) or size % 2 or start % 2:
        return None
    if not MIN_RATE <= rate <= MAX_RATE:
        return None
    return from_int16(np.frombuffer(body, "<i2", offset=start)), rate
