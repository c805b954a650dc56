"""Audio as models take it: float32 from -1 to 1, the mean of all channels, at one rate."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import soxr

from asr_toolkit.corpus.plain_wav import read_plain_wav
from asr_toolkit.corpus.recording import AudioError, open_recording
from asr_toolkit.corpus.utterance import Utterance

__all__ = ["AudioError", "by_recording", "iter_audio", "read_audio", "resample"]


def resample(samples: np.ndarray, rate: float, sample_rate: int) -> np.ndarray:
    """Mono samples at `rate` as a new array at `sample_rate`."""
    if rate != sample_rate and len(samples):
        samples = soxr.resample(samples, rate, sample_rate)
    return np.clip(samples, -1, 1)


def read_audio(source: str | Path, sample_rate: int) -> np.ndarray:
    """All the audio of a file, or of a wav.scp command."""
    with open_recording(str(source)) as recording:
        return resample(recording.span(), recording.rate, sample_rate)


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
    """Each utterance with its samples, or with an error that names it. The order is not kept.

    A recording is decoded once for all its segments and speeds, and only one segment is held.
    """
    for source, group in by_recording(utterances).items():
        are_whole = all(not each.start and each.end is None for each in group)
        if are_whole and (plain := read_plain_wav(source)):
            for utterance in group:
                samples, rate = plain.samples, plain.rate * utterance.speed
                if rate != sample_rate:  # otherwise there is nothing to clip either
                    samples = resample(samples, rate, sample_rate)
                yield utterance, samples
            continue
        try:
            with open_recording(source) as recording:
                for utterance in group:
                    try:
                        samples = recording.span(utterance.start, utterance.end)
                    except AudioError as error:
                        yield utterance, AudioError(f"{utterance.id}: {error}")
                        continue
                    # Like sox's `speed`, this changes both tempo and pitch.
                    rate = recording.rate * utterance.speed
                    yield utterance, resample(samples, rate, sample_rate)
        except AudioError as error:
            for utterance in group:
                yield utterance, AudioError(f"{utterance.id}: {error}")
