"""The record that every corpus is made of."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Utterance:
    id: str
    audio: str  # a wav.scp value: a file, or a command that ends with |
    text: str | None  # None when there is no transcript
    speaker: str = ""  # empty when unknown; each utterance then counts as its own speaker
    recording: str = ""  # the key in wav.scp, when this is a segment
    start: float = 0.0  # seconds into the recording, before any change of speed
    end: float | None = None  # None is the recording's end
    speed: float = 1.0
    channel: int | None = None  # counted from 0; None is the mix of the channels

    @property
    def has_speaker(self) -> bool:
        """In Kaldi's tables, an utterance whose speaker is unknown is its own."""
        return self.speaker not in ("", self.id)

    @property
    def is_segment(self) -> bool:
        return bool(
            self.recording or self.start or self.end is not None or self.channel is not None
        )


def checked_span(start: float, end: float) -> tuple[float, float | None]:
    """A segment's times as `Utterance` holds them; an end of -1 is the recording's end."""
    if not (math.isfinite(start) and math.isfinite(end) and start >= 0):
        raise ValueError(f"times must be seconds from 0 on, not {start:g} and {end:g}")
    if end == -1:
        return start, None
    if end <= start:
        raise ValueError(f"it ends at {end:g} s, which is not after its start at {start:g} s")
    return start, end
