"""Opening utterances' audio to learn its length and rate, or what is wrong with it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from asr_toolkit.corpus.audio import by_recording, read_plain_clip
from asr_toolkit.corpus.recording import Recording, open_recording, require_span
from asr_toolkit.corpus.samples import AudioError
from asr_toolkit.corpus.utterance import Utterance


class Probe(NamedTuple):
    utterance: Utterance
    seconds: float = 0.0
    rate: int = 0
    fault: str = ""
    in_segment: bool = False  # the recording is sound, and the fault lies in the segment's line


def probe(utterances: Iterable[Utterance], *, decode: bool = False) -> Iterator[Probe]:
    """Open each recording once. Only with `decode` is all damage inside a file found."""
    for source, group in by_recording(utterances).items():
        if (clip := read_plain_clip(source, group)) and (count := len(clip.values)):
            yield from (Probe(each, count / clip.rate / each.speed, clip.rate) for each in group)
            continue
        try:
            with open_recording(source) as recording:
                probes = _probe_recording(recording, group, decode)
        except AudioError as error:
            probes = [Probe(each, fault=str(error)) for each in group]
        yield from probes


def _probe_recording(recording: Recording, group: list[Utterance], decode: bool) -> list[Probe]:
    faults = {}
    for each in group:
        try:
            recording.blocks(each)  # chooses or compares the channels
        except AudioError as error:
            faults[each] = str(error)
    if not (seconds := recording.seconds(decode)):
        raise AudioError(f"{recording.source}: the audio is empty.")
    probes = []
    for each in group:
        try:
            require_span(recording.source, each.start, each.end, seconds)
        except AudioError as error:
            faults[each] = str(error)
        if loss := recording.loss(each):
            probes.append(Probe(each, fault=loss))
        elif each in faults:
            probes.append(Probe(each, fault=faults[each], in_segment=each.is_segment))
        else:
            length = min(each.end or seconds, seconds) - each.start
            probes.append(Probe(each, length / each.speed, recording.rate))
    return probes
