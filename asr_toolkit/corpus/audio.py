"""Utterances' audio as models take it: mono float32 from -1 to 1, at one rate."""

import os
import wave
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from asr_toolkit.corpus.recording import open_recording
from asr_toolkit.corpus.samples import MAX_RATE, MIN_RATE, AudioError, as_float, joined, resampled
from asr_toolkit.corpus.utterance import Utterance

__all__ = ["AudioError", "by_recording", "iter_audio", "map_audio", "read_audio"]

_LONGEST_CLIP = 1 << 22  # bytes


class Clip(NamedTuple):
    rate: int
    values: np.ndarray  # int16


def read_audio(source: str | Path, sample_rate: int) -> np.ndarray:
    """All the audio of a file, or of a wav.scp command."""
    with open_recording(source := str(source)) as recording:
        blocks = recording.blocks(Utterance("", source, None), allow_crosstalk=True)
        return joined(resampled(blocks, recording.rate, sample_rate))


def by_recording(utterances: Iterable[Utterance]) -> dict[str, list[Utterance]]:
    """The utterances of each wav.scp value, in the order of their starts."""
    groups = defaultdict(list)
    for utterance in utterances:
        groups[utterance.audio].append(utterance)
    for group in groups.values():
        group.sort(key=lambda utterance: utterance.start)
    return groups


def iter_audio(
    utterances: Iterable[Utterance], sample_rate: int
) -> Iterator[tuple[Utterance, np.ndarray | AudioError]]:
    """Each utterance with its samples, or with an error that names it. The order is not kept."""
    for utterance, result, _ in map_audio(utterances, sample_rate, joined):
        yield utterance, result


def map_audio(
    utterances: Iterable[Utterance],
    sample_rate: int,
    compute: Callable[[Iterator[np.ndarray]], np.ndarray],
    is_single: bool = False,
) -> Iterator[tuple[Utterance, np.ndarray | AudioError, str]]:
    """Each utterance, what `compute` makes of its blocks of samples, and its file's damage.

    A recording is decoded once for all its segments and speeds. Like sox's `speed`, a speed
    changes both tempo and pitch.
    """
    for source, group in by_recording(utterances).items():
        if clip := read_plain_clip(source, group):
            for each in group:
                blocks = resampled([as_float(clip.values)], clip.rate * each.speed, sample_rate)
                yield each, compute(blocks), ""
            continue
        try:
            with open_recording(source, is_single) as recording:
                for each in group:
                    try:
                        rate = recording.rate * each.speed
                        result = compute(resampled(recording.blocks(each), rate, sample_rate))
                    except AudioError as error:
                        yield each, AudioError(f"{each.id}: {error}"), ""
                    else:
                        yield each, result, recording.loss(each)
        except AudioError as error:
            yield from ((each, AudioError(f"{each.id}: {error}"), "") for each in group)


def read_plain_clip(path: str, utterances: Iterable[Utterance]) -> Clip | None:
    """A short, flawless, mono 16-bit WAV file that the utterances use whole, or else None.

    FFmpeg gives the same samples, but takes nearly as long to open a clip as its features take.
    """
    if not path.endswith((".wav", ".WAV")) or not os.path.isfile(path):  # noqa: PTH113
        return None
    if any(each.start or each.end is not None or each.channel for each in utterances):
        return None
    with (
        suppress(OSError, EOFError, RuntimeError, wave.Error),
        open(path, "rb") as file,  # noqa: PTH123 (a Path is slow to build)
        wave.open(file) as clip,
    ):
        channels, width, rate, count, *_ = clip.getparams()
        is_whole = file.tell() + 2 * count == os.fstat(file.fileno()).st_size <= _LONGEST_CLIP
        if is_whole and (channels, width) == (1, 2) and MIN_RATE <= rate <= MAX_RATE:
            return Clip(rate, np.frombuffer(file.read(2 * count), "<i2"))
    return None
