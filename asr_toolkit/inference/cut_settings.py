"""How `asrtk transcribe` and `asrtk align` cut a recording, and the former's flags."""

from dataclasses import dataclass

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


def transcribing_parser() -> Parser:
    parser = decoding_parser("asrtk transcribe", "Turn audio files into text or subtitles.")
    parser.add_settings(CutSettings)
    return parser
