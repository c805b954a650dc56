"""The filetype `sound`, whose locations name audio. Features are computed when they are read.

A location is complete in itself, as in `/a.flac:fbank=16000,80,25,10,20,0&count=8000&...`.
"""

import math
import os
import sys
from contextlib import closing, suppress
from dataclasses import astuple, dataclass, fields
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

import numpy as np

from asr_toolkit.corpus.audio import map_audio
from asr_toolkit.corpus.commands import is_command
from asr_toolkit.corpus.decoding import Decoder
from asr_toolkit.corpus.samples import AudioError, as_float, joined
from asr_toolkit.corpus.streams import open_bytes
from asr_toolkit.corpus.utterance import Utterance
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.files import read_lines

_MARK = ":fbank="
_ROUNDING = 1e-6  # of a norm: decoders and the resampler round differently on other processors


@dataclass(frozen=True)
class Sound:
    path: str
    fbank: FeatureSettings
    count: int  # of its samples; this and their norm tell if the audio has changed
    norm: float
    start: float = 0.0  # these four as in `Utterance`
    end: float | None = None
    speed: float = 1.0
    channel: int | None = None
    offset: int | None = None  # in bytes, if the file is a dump's own copy of the samples
    bits: int = 32  # of a sample in that copy: a float, or with 16 an integer

    @property
    def location(self) -> str:
        values = [",".join(str(value).removesuffix(".0") for value in astuple(self.fbank))]
        for field in fields(self)[2:]:
            if (value := getattr(self, field.name)) != field.default:
                values.append(f"{field.name}={value}")
        return self.path + _MARK + "&".join(values)

    @classmethod
    def parse(cls, location: str) -> "Sound":
        path, _, rest = location.rpartition(_MARK)
        if is_command(path):
            raise ValueError("audio is never read from a manifest's command")
        settings, *pairs = rest.split("&")
        try:
            values: dict = {key: _number(text) for key, text in (p.split("=") for p in pairs)}
            return cls(path, _settings(settings), **values)
        except (TypeError, ValueError):
            raise ValueError("it was not written by `asrtk features --filetype sound`") from None

    def samples(self) -> np.ndarray:
        """Mono float32, as `fbank` takes them. Raises OSError or ValueError."""
        if self.offset is None:
            samples = self._decoded()
        else:
            kind = "<i2" if self.bits == 16 else "<f4"
            samples = as_float(np.fromfile(self.path, kind, self.count, offset=self.offset))
        is_as_loud = math.isclose(_norm(samples), self.norm, rel_tol=_ROUNDING)
        if len(samples) != self.count or not is_as_loud:
            raise ValueError("the audio has changed since it was indexed")
        return samples

    def _decoded(self) -> np.ndarray:
        span = self.start, self.end, self.speed, self.channel
        utterance, rate = Utterance("", self.path, None, "", "", *span), self.fbank.sample_rate
        [(_, samples, _)] = map_audio([utterance], rate, joined, _is_span(utterance))
        if isinstance(samples, AudioError):
            raise ValueError(str(samples).removeprefix(": ").removeprefix(f"{self.path}: "))
        return samples


def locate(
    utterance: Utterance, samples: np.ndarray, settings: FeatureSettings, copies: BinaryIO
) -> str:
    """The location of these samples, in their own file if they can be read from it quickly.

    Otherwise they are added to `copies`, and the result is what follows `path:` in the location.
    """
    count, norm = len(samples), float(f"{_norm(samples):.9g}")
    if not is_command(utterance.audio):
        path = str(Path(utterance.audio).absolute())
        span = utterance.start, utterance.end, utterance.speed, utterance.channel
        sound = Sound(path, settings, count, norm, *span)
        if not _is_span(utterance):
            return sound.location
        # Seeking gives other samples after some damage, or if it changes how channels are mixed.
        with suppress(ValueError, AudioError):
            if _can_seek(path) and np.array_equal(sound.samples(), samples):
                return sound.location
    integers = (samples * 32768).clip(max=32767).astype("<i2")
    stored = integers if np.array_equal(as_float(integers), samples) else samples.astype("<f4")
    sound = Sound("", settings, count, norm, offset=copies.tell(), bits=8 * stored.itemsize)
    copies.write(stored.tobytes())
    return sound.location.removeprefix(":")


def lacks_audio(index: Path) -> bool:
    """Whether this `feats.scp` is of the filetype `sound`, and names a file that isn't there."""
    lines = takewhile(lambda line: _MARK in line, (line for _, line in read_lines(index)))
    paths = {line.split(maxsplit=1)[1].rpartition(_MARK)[0] for line in lines}
    return not all(map(os.path.isfile, paths))


def _is_span(utterance: Utterance) -> bool:
    return bool(utterance.start) or utterance.end is not None


@lru_cache(maxsize=1)  # a recording's segments come together
def _can_seek(path: str) -> bool:
    with open_bytes(path, path) as file, closing(Decoder(path, file)) as decoder:
        return bool(decoder.jump(sys.maxsize))


@lru_cache(maxsize=8)  # checking them takes longer than reading a clip
def _settings(text: str) -> FeatureSettings:
    values: list = [_number(value) for value in text.split(",")]
    return FeatureSettings(*values)


def _number(text: str) -> float:
    return int(text) if text.isdecimal() else float(text)


def _norm(samples: np.ndarray) -> float:
    return math.sqrt(np.einsum("n,n", samples, samples, dtype=np.float64))
