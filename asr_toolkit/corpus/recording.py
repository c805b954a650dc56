"""Decoding one recording from front to back, holding only the part that is asked for."""

import math
import os
import re
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
import soundfile

from asr_toolkit.corpus.commands import CommandError, is_command, run_command
from asr_toolkit.errors import UserError

# How far a segment may end after its recording and still be clipped; Kaldi's default.
MAX_OVERSHOOT = 0.5
_BLOCK = 1 << 16
MIN_RATE, MAX_RATE = 1_000, 768_000
# Lossy codecs and float files overshoot 1 a little. Far more means another scale.
_MAX_PEAK = 16.0
_UNKNOWN_LENGTH = 2**63 - 1  # libsndfile's, for FLAC that was written to a pipe
_WAV_SIZES = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)
_WAV_SLACK = 256  # bytes; some writers count their own header as data
_WAV_PLACEHOLDER = 0x7FF00000  # sizes from here up stand for "unknown"


class AudioError(UserError):
    """Audio that can't be read. The message names its source."""


def scale_fault(samples: np.ndarray) -> str:
    """What is wrong with the values of these float samples, if anything."""
    peak = np.abs(samples).max(initial=0)
    fault = f"it has a sample of {peak:g}; float audio must lie in -1 to 1"
    return "" if peak <= _MAX_PEAK else fault


def require_span(source: str, start: float, end: float | None, seconds: float) -> None:
    """Refuse a segment that lies outside a recording of this many seconds."""
    if not 0 <= start < (math.inf if end is None else end):
        raise AudioError(f"{source}: a segment can't run from {start} s to {end} s.")
    if start and start >= seconds:
        fault = f"starts at {start:g} s"
    elif end is not None and end > seconds + MAX_OVERSHOOT:
        fault = f"ends at {end:g} s"
    else:
        return
    raise AudioError(
        f"{source}: the segment {fault}, but the audio is {seconds:.3f} s long. Correct its times."
    )


def from_int16(values: np.ndarray) -> np.ndarray:
    samples = values.astype(np.float32)
    samples *= 2**-15
    return samples


class _Decoder(soundfile.SoundFile):
    def seekable(self) -> bool:
        # Otherwise soundfile seeks after every read, which restarts an MP3 decoder mid-stream.
        return False


class Recording:
    """Mono samples at the file's own rate. Ask for spans in the order of their starts."""

    def __init__(self, source: str, decoder: soundfile.SoundFile) -> None:
        self.source = source
        self.rate: int = decoder.samplerate
        self._decoder = decoder
        self._held = np.empty(0, np.float32)  # the samples just before `_position`
        self._position = 0
        self._damage = ""
        # Lossy decoders give slightly different samples after a seek, so those read on instead.
        self._subtype: str = decoder.subtype
        lossless = self._subtype.startswith(("PCM", "FLOAT", "DOUBLE", "ULAW", "ALAW"))
        self._can_seek = lossless and decoder.frames != _UNKNOWN_LENGTH

    def span(self, start: float = 0.0, end: float | None = None) -> np.ndarray:
        """The samples from `start` to `end` seconds."""
        require_span(self.source, start, end, math.inf)
        if self._damage:
            raise AudioError(f"{self.source}: {self._damage}.")
        first = round(start * self.rate)
        last = _UNKNOWN_LENGTH if end is None else round(end * self.rate)
        self._skip_to(first)
        kept = max(0, self._position - first)
        self._held = np.concatenate([self._held[len(self._held) - kept :], *self._blocks(last)])
        if self._position < last:
            require_span(self.source, start, end, self._position / self.rate)
        return self._held[: last - first]

    def rest(self) -> Iterator[np.ndarray]:
        """All that has not been read yet, a block at a time."""
        return self._blocks(_UNKNOWN_LENGTH)

    def require_whole(self) -> None:
        # libsndfile reads a WAV file that lacks its end, and only notes that in its log.
        if (sizes := _WAV_SIZES.search(self._decoder.extra_info)) and (
            int(sizes[2]) + _WAV_SLACK < int(sizes[1]) < _WAV_PLACEHOLDER
        ):
            raise AudioError(f"{self.source}: cut short, at {sizes[2]} of {sizes[1]} bytes.")

    def seconds(self, decode: bool) -> float:
        """The length, found by decoding everything or else from the header."""
        self.require_whole()
        if not decode and self._decoder.frames != _UNKNOWN_LENGTH:
            if not self._can_seek:
                return self._decoder.frames / self.rate
            self._skip_to(self._decoder.frames - 1)  # fails if the file was cut short
        for _ in self.rest():
            pass
        return self._position / self.rate

    def _skip_to(self, frame: int) -> None:
        if self._can_seek and self._position < (near := min(frame, self._decoder.frames - 1)):
            with self._decoding():
                self._position = self._decoder.seek(near)
        for _ in self._blocks(frame):
            pass

    def _blocks(self, until: int) -> Iterator[np.ndarray]:
        while self._position < until:
            with self._decoding():
                block = self._read(min(_BLOCK, until - self._position))
            if not len(block):
                return
            self._position += len(block)
            yield block if block.ndim == 1 else block.mean(axis=1)

    def _read(self, count: int) -> np.ndarray:
        if self._subtype == "PCM_16":  # libsndfile takes longer to scale these than to read them
            return from_int16(self._decoder.read(count, dtype="int16"))
        block = self._decoder.read(count, dtype="float32")
        self._damage = scale_fault(block)
        if not len(block) and self._decoder.format == "MP3" and self._has_more_frames():
            self._damage = (
                "this MP3 file is longer than its header says, so its end can't be read. "
                "Save it again, for example with: ffmpeg -i FILE -c copy NEW.mp3"
            )
        return block

    def _has_more_frames(self) -> bool:
        """libsndfile stops at its guess of the length, which is wrong for VBR with no Xing tag."""
        descriptor = self._decoder.name
        place, size = os.lseek(descriptor, 0, os.SEEK_CUR), os.fstat(descriptor).st_size
        is_audio = os.pread(descriptor, 3, place).startswith((b"\xff", b"ID3"))  # not a closing tag
        return is_audio and size - place > max(4096, size / 100)

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        """Damage is final, since the decoder's place in the file is unknown after it."""
        try:
            yield
        except soundfile.LibsndfileError as error:
            self._damage = self._damage or f"damaged or cut short ({error.error_string.strip('.')})"
        if self._damage:
            raise AudioError(f"{self.source}: {self._damage}.")


@contextmanager
def open_recording(source: str, files_only: bool = False) -> Iterator[Recording]:
    """Open a wav.scp value. A command's output waits in a temporary file, not in memory."""
    runs = is_command(source) and not files_only
    with ExitStack() as stack:
        file: IO[bytes]
        if runs:
            file = stack.enter_context(tempfile.TemporaryFile())
            try:
                run_command(source, file)
            except CommandError as error:
                raise AudioError(f"`{source}`: {error}") from None
        elif not os.path.isfile(source):  # noqa: PTH113 (Path.is_file raises on overlong names)
            raise AudioError(f"{source}: no such audio file.")
        try:
            if not runs:
                file = stack.enter_context(Path(source).open("rb"))
            # libsndfile closes the descriptor when it fails, so it gets one of its own.
            decoder = stack.enter_context(_Decoder(os.dup(file.fileno())))
        except OSError as error:
            raise AudioError(f"{source}: {error.strerror}.") from None
        except soundfile.LibsndfileError as error:
            head = os.pread(file.fileno(), 1024, 0)
            why = _why_unreadable("FILE" if runs else shlex.quote(source), head, error, files_only)
            raise AudioError(f"{source}: {why}") from None
        if not MIN_RATE <= decoder.samplerate <= MAX_RATE:
            raise AudioError(f"{source}: its header gives a rate of {decoder.samplerate} Hz.")
        yield Recording(source, decoder)


def _why_unreadable(
    path: str, head: bytes, error: soundfile.LibsndfileError, files_only: bool
) -> str:
    if not head:
        return "the file is empty."
    if head.startswith(b"NIST_1A") and b"shorten" in head:
        cause = "this SPHERE file is compressed with shorten. Install sph2pipe, and"
        command = f"sph2pipe -f wav -p {path}"
    else:
        reason = error.error_string.rstrip(".")
        cause = f"not readable as audio ({reason}). For another format, such as M4A,"
        command = f"ffmpeg -i {path} -f wav -"
    if files_only:
        return f"{cause} convert it with: {command} > NEW.wav"
    return f"{cause} convert it or give it in wav.scp as: {command} |"
