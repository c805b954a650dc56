"""How `asrtk transcribe` and `asrtk align` cut a recording, and the former's flags."""

import re
from dataclasses import dataclass

from asr_toolkit.errors import UserError
from asr_toolkit.inference.settings import decoding_parser
from asr_toolkit.options import Parser, setting


@dataclass(frozen=True)
class CutSettings:
    """Long recordings."""

    always_whole: float | None = setting(
        None,
        "seconds of speech that are decoded whole, whatever their pauses; by default, length and "
        "pauses are those of the model's training utterances",
        minimum=0,
    )
    max_piece: float = setting(
        30.0,
        "the most seconds decoded at once; longer speech is always cut",
        minimum=2,
        maximum=300,
    )
    min_pause: float = setting(
        0.3, "seconds of quiet at which a file is cut", minimum=0.1, maximum=300
    )
    sound_threshold: float = setting(
        5.0,
        "dB above the background that count as sound; at 0 all but digital silence is decoded",
        minimum=0,
        maximum=100,
    )


@dataclass(frozen=True)
class ChannelSettings:
    """Channels."""

    channel: str = setting(
        "auto",
        "a channel's number, from 0, or each; by default those with different speech are "
        "transcribed each by itself, and others are mixed",
    )

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|each|[0-9]{1,3}", self.channel):
            raise UserError(
                f"--channel is a number from 0 for the left one, each or auto, not {self.channel}."
            )


def transcribing_parser() -> Parser:
    parser = decoding_parser("asrtk transcribe", "Turn audio files into text or subtitles.")
    parser.add_settings(CutSettings)
    parser.add_settings(ChannelSettings)
    return parser
