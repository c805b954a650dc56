"""Opening utterances' audio to learn its length and rate, or what is wrong with it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from asr_toolkit.corpus.audio import by_recording
from asr_toolkit.corpus.plain_wav import read_plain_wav
from asr_toolkit.corpus.recording import AudioError, open_recording, require_span
from asr_toolkit.corpus.utterance import Utterance


class Probe(NamedTuple):
    utterance: Utterance
    seconds: float = 0.0
    rate: int = 0
    fault: str = ""
    in_segment: bool = False  # the recording is sound, and the fault lies in the segment's times


def probe(utterances: Iterable[Utterance], *, decode: bool = False) -> Iterator[Probe]:
    """Open each recording once. Only with `decode` is damage inside a file found."""
    for source, group in by_recording(utterances).items():
        try:
            seconds, rate = _length_and_rate(source, decode)
            if not seconds:
                raise AudioError(f"{source}: the audio is empty.")
        except AudioError as error:
            yield from (Probe(utterance, fault=str(error)) for utterance in group)
            continue
        for utterance in group:
            try:
                require_span(source, utterance.start, utterance.end, seconds)
            except AudioError as error:
                yield Probe(utterance, fault=str(error), in_segment=True)
                continue
            length = min(utterance.end or seconds, seconds) - utterance.start
            yield Probe(utterance, length / utterance.speed, rate)


def _length_and_rate(source: str, decode: bool) -> tuple[float, int]:
    if plain := read_plain_wav(source, decode):
        return plain.seconds, plain.rate
    with open_recording(source) as recording:
        return recording.seconds(decode), recording.rate
