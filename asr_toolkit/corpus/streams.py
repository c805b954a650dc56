"""Audio that a user hands over, as blocks of mono samples that are never all in memory."""

import io
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import IO

import numpy as np

from asr_toolkit.corpus.channels import Channels, compare_channels, require_channel
from asr_toolkit.corpus.containers import Slice, is_left_open
from asr_toolkit.corpus.decoding import Decoder
from asr_toolkit.corpus.leaks import without_leaks
from asr_toolkit.corpus.samples import (
    BLOCK,
    MAX_RATE,
    MIN_RATE,
    AudioError,
    as_float,
    require_scale,
    resampled,
)

logger = logging.getLogger(__name__)

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]
_MAX_CHANNELS = 32


class AudioStream:
    """A recording that can be read from its start any number of times."""

    def __init__(
        self, name: str, rate: float, channels: int, read: Callable[[], Iterator[np.ndarray]]
    ) -> None:
        self.name, self.rate, self.channels = name, rate, channels
        self.seconds = 0.0  # known once `blocks` has been gone through
        self._read = read  # gives blocks of (samples, channels)

    def blocks(self, sample_rate: int, channel: int | None = None) -> Iterator[np.ndarray]:
        """One channel, counted from 0, or else a mix in which no channel cancels another."""
        require_channel(self.name, channel or 0, self.channels)
        return resampled(self._mono(channel), self.rate, sample_rate)

    def voices(self) -> list[int | None]:
        """What to give `blocks` to hear everything once.

        That is [None] for mono and ordinary stereo, and [0, 1] for a call with a side on each.
        """
        if self.channels == 1 or len(self._compared.voices) == 1:
            return [None]
        return list(self._compared.voices)

    def _mono(self, channel: int | None) -> Iterator[np.ndarray]:
        samples = 0
        for block in self._read():
            samples += len(block)
            if channel is None and self.channels > 1:
                yield self._compared.mix(block)
            elif channel is not None and channel in (voices := self.voices()):
                others = [each for each in voices if each not in (channel, None)]
                yield without_leaks(block[:, channel], block[:, others], self.rate)
            else:
                yield block[:, channel or 0]
        self.seconds = samples / self.rate

    @cached_property
    def _compared(self) -> Channels:
        return compare_channels(self._read, self.channels, self.rate)


@contextmanager
def open_audio(source: Source, name: str = "") -> Iterator[AudioStream]:
    """A path, a file's bytes, or a binary file from its position on. Never a command or a URL.

    Of a damaged file it gives what is there, with one warning. `name` is for messages.
    """
    name = name or _name_of(source)
    warned = set()

    def warn_once(message: str) -> None:
        if message not in warned:
            warned.add(message)
            logger.warning(f"{name}: {message}")

    def read(file: Slice) -> Iterator[np.ndarray]:
        with closing(Decoder(name, file)) as decoder:
            yield from decoder.blocks()
        if decoder.losses:
            warn_once(f"{decoder.losses[0].cause}. Using what is there.")
        elif is_left_open(file):
            warn_once("it has no end mark, so it may be cut short. Using what is there.")

    with open_bytes(source, name) as file:
        with closing(Decoder(name, file)) as decoder:
            if decoder.tracks > 1:
                warn_once(f"it has {decoder.tracks} audio tracks. Using the main one.")
        yield AudioStream(name, decoder.rate, decoder.channels, partial(read, file))


def open_array(samples: np.ndarray, rate: float) -> AudioStream:
    """From (samples,), (samples, channels) or (channels, samples), at `rate`."""
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"sample_rate must be {MIN_RATE} to {MAX_RATE} Hz, not {rate}.")
    if samples.ndim not in (1, 2) or (samples.ndim == 2 and min(samples.shape) > _MAX_CHANNELS):
        raise AudioError(
            f"an array of shape {samples.shape} is not one recording with up to {_MAX_CHANNELS} "
            "channels. Give several recordings as a list."
        )
    if samples.dtype.kind != "f" and samples.dtype.name not in ("uint8", "int8", "int16", "int32"):
        raise AudioError(
            f"an array of {samples.dtype} has no known scale. Give floats from -1 to 1, or int16."
        )
    if samples.ndim == 1 or not samples.size:
        samples = samples.reshape(samples.size, 1)
    elif samples.shape[0] < samples.shape[1]:
        samples = samples.T

    def read() -> Iterator[np.ndarray]:
        for start in range(0, len(samples), BLOCK):
            require_scale("the array", block := as_float(samples[start : start + BLOCK]))
            yield block

    return AudioStream("the array", rate, samples.shape[1], read)


@contextmanager
def open_bytes(source: Source, name: str) -> Iterator[Slice]:
    """What comes through a pipe waits in a temporary file, since decoders go back and forth."""
    with ExitStack() as stack:
        file: IO[bytes]
        try:
            if isinstance(source, str | os.PathLike):
                if not (os.path.isfile(source) or _is_pipe(source)):  # noqa: PTH113
                    raise AudioError(f"{name}: no such audio file.")
                file = stack.enter_context(open(source, "rb"))  # noqa: PTH123 (a Path is slow)
            elif isinstance(source, bytes | bytearray | memoryview):
                file = io.BytesIO(source)
            elif isinstance(source.read(0), bytes):
                file = source
            else:
                raise AudioError(f'{name}: open the file in binary mode, with "rb".')
            if not (hasattr(file, "seekable") and file.seekable()):
                pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, file)
                file.seek(0)
            start = file.tell()
            file.seek(0, os.SEEK_END)
        except OSError as error:
            raise AudioError(f"{name}: {error.strerror or error}.") from None
        yield Slice(file, start, file.tell())


def _is_pipe(path: str | os.PathLike[str]) -> bool:
    return os.path.exists(path) and Path(path).is_fifo()  # noqa: PTH110 (Path raises if overlong)


def _name_of(source: Source) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    name = getattr(source, "name", None)
    return name if isinstance(name, str) else "the audio"
