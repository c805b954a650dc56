"""The page's pictures and sounds, all bounded in size."""

import base64
import hashlib
import io
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import av
import numpy as np

from asr_toolkit.corpus.audio import AudioError, iter_audio
from asr_toolkit.corpus.datadir import scan_data_dir
from asr_toolkit.errors import UserError

MAX_SECONDS = 30  # of one clip
_PATIENCE = 30.0  # seconds for a set's audio, since each wav.scp command may hang for a while
_RATE = 16000
_MAX_PLOTS = 6
_MAX_PLOT_BYTES = 500_000
_PLOT_NAME = re.compile(r"(.*)\.ep\.(\d+)\.png")


@dataclass(frozen=True)
class Plot:
    utterance: str
    epoch: int
    uri: str


@dataclass(frozen=True)
class Clip:
    mp3: bytes = b""
    note: str = ""  # why there is no audio, or not all of it

    @property
    def name(self) -> str:
        """By its content, so that an older copy of the page never plays another utterance."""
        return f"{hashlib.sha256(self.mp3).hexdigest()[:16]}.mp3"

    @property
    def data_uri(self) -> str:
        return _data_uri("audio/mpeg", self.mp3)


def attention_plots(folder: Path) -> list[Plot]:
    """Those of the last epoch that has any."""
    names = [match for file in folder.glob("*.png") if (match := _PLOT_NAME.fullmatch(file.name))]
    epoch = max((int(name[2]) for name in names), default=0)
    files = sorted((unquote(name[1]), folder / name[0]) for name in names if int(name[2]) == epoch)
    small = [(name, file) for name, file in files if file.stat().st_size <= _MAX_PLOT_BYTES]
    return [
        Plot(name, epoch, _data_uri("image/png", file.read_bytes()))
        for name, file in small[:_MAX_PLOTS]
    ]


def audio_clips(data_dir: Path, names: Sequence[str]) -> dict[str, Clip]:
    """Each utterance's audio, or a note on why it can't be had."""
    if not names:
        return {}
    try:
        utterances = [each for each in scan_data_dir(data_dir).utterances if each.id in names]
    except (UserError, OSError):
        return dict.fromkeys(names, Clip(note=f"No audio: {data_dir} is not a data directory."))
    clips = dict.fromkeys(names, Clip(note=f"No audio: {data_dir} doesn't have this utterance."))
    clips |= {each.id: Clip(note="No audio: others took too long to read.") for each in utterances}
    deadline = time.monotonic() + _PATIENCE
    for utterance, samples in iter_audio(utterances, _RATE):
        if isinstance(samples, AudioError):
            clips[utterance.id] = Clip(note=f"No audio for {samples}")
        else:
            clips[utterance.id] = _clip(samples)
        if time.monotonic() > deadline:
            break
    return clips


def _clip(samples: np.ndarray) -> Clip:
    if not len(samples):
        return Clip(note="The audio is empty.")
    encoded, seconds = io.BytesIO(), len(samples) / _RATE
    frame = av.AudioFrame.from_ndarray(samples[None, : MAX_SECONDS * _RATE], "fltp", "mono")
    frame.sample_rate, frame.pts = _RATE, 0
    with av.open(encoded, "w", format="mp3") as file:
        stream = file.add_stream("mp3", _RATE, layout="mono", bit_rate=32_000)
        file.mux([*stream.encode(frame), *stream.encode(None)])
    note = f"The first {MAX_SECONDS} of {seconds:.1f} seconds." if seconds > MAX_SECONDS else ""
    return Clip(encoded.getvalue(), note)


def _data_uri(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
