"""Opening what `Recognizer` takes for audio, and choosing its channels."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor

from asr_toolkit.corpus.streams import AudioStream, Source, open_array, open_audio
from asr_toolkit.errors import UserError

Audio = Source | np.ndarray | Tensor


def file_of(audio: object) -> str | None:
    return os.fspath(audio) if isinstance(audio, str | os.PathLike) else None


def opened(audio: Audio, rate: float | None) -> AbstractContextManager[AudioStream]:
    """`rate` is an array's. A file has its own."""
    if isinstance(audio, Tensor):
        audio = (audio.float() if audio.dtype == torch.bfloat16 else audio).numpy(force=True)
    if isinstance(audio, np.ndarray):
        if rate is None:
            raise UserError("an array needs its rate in Hz: give sample_rate=.")
        return nullcontext(open_array(audio, rate))
    if isinstance(audio, str | os.PathLike | bytes | bytearray | memoryview) or hasattr(
        audio, "read"
    ):
        return open_audio(audio)
    raise UserError(
        f"audio is a path, a file's bytes, a binary file or an array, not {type(audio).__name__}."
    )


def channels_of(stream: AudioStream, choice: str) -> Sequence[int | None]:
    """Those to transcribe one by one under this `--channel`. None is their mix."""
    if choice == "auto":
        return stream.voices()
    return range(stream.channels) if choice == "each" else [int(choice)]
