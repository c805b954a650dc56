"""Reading a corpus's recording from front to back, holding only the part that is asked for."""

import io
import logging
import math
import os
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from itertools import chain

import numpy as np

from asr_toolkit.corpus.channels import compare_channels, require_channel
from asr_toolkit.corpus.commands import CommandError, is_command, run_command
from asr_toolkit.corpus.containers import Slice
from asr_toolkit.corpus.decoding import Decoder
from asr_toolkit.corpus.samples import AudioError
from asr_toolkit.corpus.streams import open_bytes
from asr_toolkit.corpus.utterance import Utterance

logger = logging.getLogger(__name__)
_warn_once = cache(logger.warning)  # training may open a file in every epoch

# How far a segment may end after its recording and still be clipped; Kaldi's default.
MAX_OVERSHOOT = 0.5
_SMALL_FILE = 1 << 18  # bytes
_WORTH_A_JUMP = 20.0  # seconds
_MOST_HELD = 1 << 23  # samples of all channels; what lies further back is decoded again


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


class Recording:
    """Samples at the file's own rate. Ask for utterances in the order of their starts."""

    def __init__(self, source: str, file: Slice) -> None:
        self.source, self._file = source, file
        self._open()
        self.rate, self.channels = self._decoder.rate, self._decoder.channels
        if (tracks := self._decoder.tracks) > 1:
            _warn_once(f"{source}: it has {tracks} audio tracks. Using the main one.")

    def close(self) -> None:
        self._decoder.close()

    def blocks(self, utterance: Utterance, allow_crosstalk: bool = False) -> Iterator[np.ndarray]:
        """The utterance's mono samples: its channel, or else the mix of the channels."""
        if utterance.channel is not None or self.channels == 1:
            require_channel(self.source, channel := utterance.channel or 0, self.channels)
            return (block[:, channel] for block in self._span(utterance))
        compared = compare_channels(lambda: self._span(utterance), self.channels, self.rate)
        if compared.has_crosstalk and not allow_crosstalk:
            raise AudioError(
                f"{self.source}: its channels hold different sounds at the same time. Say which "
                "one was transcribed, in a table's channel column or the fifth column of segments."
            )
        return map(compared.mix, self._span(utterance))

    def loss(self, utterance: Utterance) -> str:
        """What is wrong with the file within the utterance, as far as it has been read."""
        start, end = utterance.start, utterance.end or math.inf
        losses = self._decoder.losses
        if is_command(self.source) and self._file.at(0, 4) == b"RIFF":
            return ""  # a program that writes to a pipe can only guess the length
        causes = (loss.cause for loss in losses if loss.start < end and start < loss.end)
        return next((f"{self.source}: {cause}." for cause in causes), "")

    def seconds(self, decode: bool) -> float:
        """The length. Without `decode`, a header is believed if the file's end bears it out."""
        if self._has_failed or (decode and self._has_jumped):
            self._rewind()
        if not decode and not self._position:
            seconds = self._decoder.quick_seconds()
            if seconds is not None:
                return seconds
            self._rewind()
        self._held.clear()
        self._position += sum(len(block) for block in self._blocks)
        return self._position / self.rate

    def _rewind(self) -> None:
        self.close()
        self._open()

    def _open(self) -> None:
        self._decoder = Decoder(self.source, self._file)
        self._blocks = self._decoder.blocks()
        self._held: deque[np.ndarray] = deque()  # the blocks just before `_position`
        self._position = 0
        self._has_failed = self._has_jumped = False

    def _span(self, utterance: Utterance) -> Iterator[np.ndarray]:
        """Blocks of (samples, channels)."""
        require_span(self.source, utterance.start, utterance.end, math.inf)
        first = round(utterance.start * self.rate)
        last = math.inf if utterance.end is None else round(utterance.end * self.rate)
        self._go_before(first)
        position = self._position - sum(map(len, self._held))
        for block in chain(list(self._held), self._read_on(first)):
            if position + len(block) > first:
                yield block[max(0, first - position) : int(min(last - position, len(block)))]
            if (position := position + len(block)) >= last:
                return
        require_span(self.source, utterance.start, utterance.end, position / self.rate)

    def _go_before(self, first: int) -> None:
        if self._has_failed or first < self._position - sum(map(len, self._held)):
            self._rewind()
        is_far = first > self._position + _WORTH_A_JUMP * self.rate
        if is_far and (position := self._decoder.jump(first)) is not None:
            self._position, self._blocks = position, self._decoder.blocks()
            self._has_jumped = True
            self._held.clear()

    def _read_on(self, first: int) -> Iterator[np.ndarray]:
        """Blocks from `first` on are held for a later segment that overlaps, up to a limit."""
        try:
            while (block := next(self._blocks, None)) is not None:
                self._position += len(block)
                self._held.append(block)
                oldest = max(first, self._position - _MOST_HELD // self.channels)
                start = self._position - sum(map(len, self._held))
                while self._held and (start := start + len(self._held[0])) <= oldest:
                    self._held.popleft()
                yield block
        except AudioError:
            self._has_failed = True
            raise


@contextmanager
def open_recording(source: str, is_single: bool = False) -> Iterator[Recording]:
    """Open a wav.scp value. A command's output waits in a temporary file, not in memory."""
    with ExitStack() as stack:
        if is_command(source):
            output = stack.enter_context(tempfile.TemporaryFile())
            try:
                run_command(source, output)
            except CommandError as error:
                raise AudioError(f"`{source}`: {error}") from None
            file = Slice(output, 0, output.tell())
        elif os.path.isfile(source):  # noqa: PTH113 (Path.is_file raises on overlong names)
            file = stack.enter_context(open_bytes(source, source))
            if file.size <= _SMALL_FILE:  # one read is faster than the decoder's many
                file = Slice(io.BytesIO(data := file.at(0, file.size)), 0, len(data))
        else:
            raise AudioError(f"{source}: no such audio file.")
        file.is_single = is_single
        yield stack.enter_context(closing(Recording(source, file)))
