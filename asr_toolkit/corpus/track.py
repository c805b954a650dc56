"""One container's audio, through FFmpeg's libraries, and where some of it is lost."""

import math
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from itertools import batched, chain, groupby
from shlex import quote

import av
import numpy as np
from av.container import InputContainer

from asr_toolkit.corpus import containers
from asr_toolkit.corpus.containers import Slice, ogg_page_end
from asr_toolkit.corpus.samples import (
    BLOCK,
    MAX_RATE,
    MIN_RATE,
    AudioError,
    Block,
    Loss,
    as_float,
    require_scale,
)

# Formats that hold their own audio. Playlists and the like, which name other files, are not here.
_FORMATS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,avr,caf,dss,dts,dv,eac3,epaf,flac,flv,iff,ircam,loas,matroska,"
    "mov,mp3,mpc,mpc8,mpeg,mpegts,mxf,nistsphere,nsp,nut,ogg,pvf,qcp,rm,shn,sox,tak,tta,voc,"
    "w64,wav,wv"
)
_OPTIONS = {
    "format_whitelist": _FORMATS,
    "protocol_whitelist": "none",
    "max_probe_packets": "0",  # or 16-bit WAV is searched for other codecs, for milliseconds
}
_SEEKABLE = {"wav", "w64", "flac", "aiff", "au", "caf", "nistsphere"}  # to the very sample
_STATE_THEIR_LENGTH = {"wav", "nistsphere", "mp3", "mov", "matroska", "tta", "wv"}
_OPUS_RATES = (8000, 12000, 16000, 24000)
_LOSSY_SLACK = 0.25  # seconds by which an encoder's delay and padding can change a length
_LEAST_GAP, _LONGEST_GAP = 0.05, 3600.0  # seconds; a longer jump is a fault of the clock
# Their headers tell all, and guessing the format and the codec takes as long as decoding a clip.
_SIGNATURES = {b"fLaC": "flac", b"RIFF": "wav", b"NIST": "nistsphere"}
_PCM_PACKETS = 32  # decoded as one, since a packet costs more than its samples


class Track:
    """The audio of one container. What it lacks is added to `losses`, once it has been passed."""

    recorded_rate: int
    _frames: Generator[av.AudioFrame, None, None]
    _first: av.AudioFrame | None  # taken from `_frames`, and not yet used
    _origin: float  # the file's clock at the start
    _position: float  # samples at `rate` since the start

    def __init__(self, name: str, file: Slice, losses: list[Loss], start: float) -> None:
        self._name, self._file, self._losses, self._start = name, file, losses, start
        self._options = dict(_OPTIONS)
        self._known = None if file.at(8, 4) == b"AVI " else _SIGNATURES.get(file.at(0, 4))
        if self._known:
            self._options["probesize"] = "32"
        if self._known == "wav":
            self._options["max_size"] = "8192"  # the first packet is searched for other codecs
        self._open()
        if self._header_is_short():
            self.close()
            self._options["ignore_length"] = "1"
            self._open()

    @property
    def seconds(self) -> float:
        """How far the recording has been decoded."""
        return self._start + self._position / self.rate

    def close(self) -> None:
        self._frames.close()
        self._container.close()

    def blocks(self) -> Iterator[Block]:
        first, self._first = self._first, None
        for (rate, _, _), frames in groupby(chain([first] if first else [], self._frames), _shape):
            step, passed = self.rate // self.recorded_rate, 0
            for samples in self._gathered(frames, rate):
                yield Block(rate // step, samples[-passed % step :: step])
                passed += len(samples)
        if self._is_cut or self._ends_early(self.seconds - self._start):
            self._losses.append(Loss(self.seconds, math.inf, f"cut short at {self.seconds:.2f} s"))

    def jump(self, sample: int) -> int | None:
        if not (self._can_jump and self._stated):
            return None
        seconds = max(0, min(sample, round(self._stated * self.rate) - 1)) / self.rate
        self._frames.close()
        with suppress(av.FFmpegError):
            ticks = int((seconds + self._origin) / self._tick)
            self._container.seek(ticks, stream=self._stream)
            self._frames = self._decoded()
            self._first = first = next(self._frames, None)
            if first and first.time is not None and first.time - self._origin <= seconds:
                self._position = round((first.time - self._origin) * self.rate)
                return self._position
        self.close()
        self._open()
        return 0

    def confirmed_seconds(self) -> float | None:
        if not self._stated or self._is_cut:
            return None
        if self._can_jump:
            self.jump(round(self._stated * self.rate))
            for _ in self.blocks():
                pass
            return None if self._losses else self.seconds
        with suppress(av.FFmpegError):
            ticks = sum(packet.duration or 0 for packet in self._container.demux(self._stream))
            if abs(ticks * self._tick - self._stated) < _LOSSY_SLACK:
                return self._stated
        return None

    def _open(self) -> None:
        self._file.seek(0)
        try:
            self._container: InputContainer = av.open(
                self._file, "r", self._known, container_options=self._options
            )
        except av.FFmpegError:
            raise _unreadable(self._name, self._file) from None
        try:
            self._start_decoding()
        except BaseException:
            self._container.close()
            raise

    def _start_decoding(self) -> None:
        container = self._container
        self.count = len(container.streams.audio)
        if not self.count:
            raise AudioError(f"{self._name}: it has no audio track.")
        best = container.streams.best("audio")
        self._stream = stream = container.streams.audio[0] if best is None else best
        assert isinstance(stream, av.AudioStream)
        if (codec := stream.codec_context) is None:
            raise _unreadable(self._name, self._file)
        self._format, self._codec = container.format.name.partition(",")[0], codec.name
        self._is_exact = codec.name.startswith(("pcm_", "flac"))
        self._can_jump = self._is_exact and self._format in _SEEKABLE
        if codec.name == "flac":
            codec.options = {"err_detect": "crccheck+explode"}
        elif (self._format, codec.name) == ("caf", "alac"):  # FFmpeg would trim its end twice
            codec.options = {"flags2": "+skip_manual"}
        self._bytes_a_second = (codec.bit_rate or 0) / 8
        self._tick = float(stream.time_base or 0)
        self._stated = (stream.duration or 0) * self._tick
        if not self._stated and len(container.streams) == 1:
            self._stated = (container.duration or 0) / av.time_base

        self._is_guessed = container.duration_estimation_method == "bitrate"
        self._is_cut = containers.lacks_its_end(self._file) and (
            self._is_guessed or self._format != "wav"  # otherwise all of its samples are there
        )
        self._has_failed = False
        self._position = 0
        self._data_start: int | None = None
        self._frames = self._decoded()
        self._first = first = next(self._frames, None)
        if first is None and self._has_failed:
            raise _unreadable(self._name, self._file)
        self.rate: int = (first or codec).sample_rate
        self.channels: int = (first or codec).layout.nb_channels
        if not MIN_RATE <= self.rate <= MAX_RATE:
            raise AudioError(f"{self._name}: its header gives a rate of {self.rate} Hz.")
        # FFmpeg decodes Opus at 48 kHz. libopus gets the rate that it was made from by leaving
        # samples out, as nothing lies above that band, and a resampler would dull its top.
        noted = (codec.extradata or b"")[12:16] if codec.name == "opus" else b""
        rate = int.from_bytes(noted, "little")
        self.recorded_rate = rate if rate in _OPUS_RATES else self.rate
        self._origin = (first.time or 0.0) if first else 0.0
        if container.streams.video and container.start_time is not None:  # sound may start later
            self._origin = min(self._origin, container.start_time / av.time_base)

    def _header_is_short(self) -> bool:
        """As when a recorder was stopped before it wrote the size again."""
        if self._format != "wav":
            return False
        if self._data_start is None:  # FFmpeg believes a size of 0 only in RF64
            return self._file.at(0, 4) in (b"RF64", b"BW64")
        bytes_a_sample = round(self._bytes_a_second / self.rate)
        end = self._data_start + round(self._stated * self.rate) * bytes_a_sample
        return containers.holds_samples_at(self._file, end)

    def _ends_early(self, seconds: float) -> bool:
        if self._is_guessed or not (self._can_jump or self._format in _STATE_THEIR_LENGTH):
            return False
        if self._stated * self._bytes_a_second >= containers.PLACEHOLDER_BYTES:
            return False
        return seconds < self._stated - (0.01 if self._is_exact else _LOSSY_SLACK)

    def _decoded(self) -> Generator[av.AudioFrame, None, None]:
        """A packet that fails is damage if audio lies on both sides. Otherwise it may be a tag."""
        self._has_failed = has_begun = False
        has_pages, page = self._format == "ogg" and len(self._container.streams) == 1, None
        try:
            for packet in self._packets():
                if has_pages and packet.pos not in (page, None):  # FFmpeg skips a damaged page
                    self._has_failed |= page is not None and packet.pos != ogg_page_end(
                        self._file, page
                    )
                    page = packet.pos
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    self._has_failed |= b"ID3" not in bytes(packet)  # as between joined MP3 files
                    continue
                for frame in frames:
                    assert isinstance(frame, av.AudioFrame)
                    if self._has_failed and has_begun:
                        self._note_damage(frame.samples / frame.sample_rate)
                    self._has_failed, has_begun = False, True
                    yield frame
        except av.FFmpegError:
            self._is_cut = self._has_failed = True

    def _packets(self) -> Iterator[av.Packet]:
        packets = self._container.demux(self._stream)
        if not (self._can_jump and self._codec.startswith("pcm_")):
            yield from packets
            return
        # FFmpeg takes the samples of a big-endian WAV file for little-endian ones.
        is_swapped = self._codec.endswith("le") and self._file.at(0, 4) == b"RIFX"
        for some in batched(packets, _PCM_PACKETS):
            self._data_start = self._data_start or some[0].pos
            data = b"".join(some)
            if is_swapped:
                width = int(self._codec[5:-2]) // 8
                values = np.frombuffer(data, np.uint8, len(data) // width * width)
                data = values.reshape(-1, width)[:, ::-1].tobytes()
            packet = av.Packet(data)
            packet.stream, packet.time_base = self._stream, self._stream.time_base
            packet.pts = some[0].pts
            yield packet

    def _note_damage(self, seconds: float) -> None:
        start = self.seconds
        self._losses.append(Loss(start, start + seconds, f"damaged at {start:.2f} s"))

    def _gathered(self, frames: Iterable[av.AudioFrame], rate: int) -> Iterator[np.ndarray]:
        """Frames of one shape in large blocks, with silence where the file's clock skips."""
        held: list[np.ndarray] = []
        count = 0
        for frame in frames:
            gap = (frame.time or 0.0) - self._origin - (self.seconds - self._start)
            has_gap = _LEAST_GAP < gap < _LONGEST_GAP and rate == self.rate
            if held and (has_gap or count >= BLOCK):
                yield self._samples(held, frame)
                held, count = [], 0
            if has_gap:
                if self._format == "flac" or self._losses:  # or else a pause in recording
                    self._note_damage(gap)
                for left in range(round(gap * rate), 0, -BLOCK):
                    yield np.zeros((min(left, BLOCK), frame.layout.nb_channels), np.float32)
                self._position += round(gap * rate)
            held.append(frame.to_ndarray())
            count += frame.samples
            self._position += frame.samples * self.rate / rate
        samples = self._samples(held, frame)
        # FFmpeg leaves the padding on a Vorbis stream that fits in one page.
        padding = round((self.seconds - self._start - self._stated) * rate)
        if self._codec == "vorbis" and self._format == "ogg" and 0 < padding < frame.samples:
            samples, self._position = samples[:-padding], self._position - padding
        yield samples

    def _samples(self, held: list[np.ndarray], like: av.AudioFrame) -> np.ndarray:
        values = np.concatenate(held, axis=1) if len(held) > 1 else held[0]
        samples = as_float(values)
        if self._is_exact and values.dtype.kind == "f":
            require_scale(self._name, samples)
        return samples.T if like.format.is_planar else samples.reshape(-1, like.layout.nb_channels)


def _shape(frame: av.AudioFrame) -> tuple[int, int, str]:
    return frame.sample_rate, frame.layout.nb_channels, frame.format.name


def _unreadable(name: str, file: Slice) -> AudioError:
    head = file.at(0, 1024)
    if not head:
        return AudioError(f"{name}: the file is empty.")
    if head.startswith(b"NIST_1A") and b"shorten" in head:
        return AudioError(
            f"{name}: this SPHERE file is damaged, or is mu-law compressed with shorten. "
            f"Convert such a file, or give it in wav.scp as: sph2pipe -f wav -p {quote(name)} |"
        )
    if containers.lacks_its_size(file):
        return AudioError(
            f"{name}: its header gives no length, as when a program writes to a pipe or is "
            "stopped. Save it again, or write WAV or FLAC."
        )
    if containers.lacks_its_end(file):
        return AudioError(f"{name}: cut short, so that none of it can be decoded.")
    return AudioError(f"{name}: not readable as audio. It is damaged, or is another kind of file.")
