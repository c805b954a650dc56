"""The settings of decoding, from flags or keywords. A recipe can check them without torch."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from asr_toolkit.errors import UserError
from asr_toolkit.espnet_flags import (
    DECODING_FLAGS,
    accept_espnet_flags,
    check_backend,
    note_unused_flags,
)
from asr_toolkit.options import Parser, Rule, flag, from_keywords, rules_of, setting, settings_from
from asr_toolkit.search.settings import SearchSettings

BATCH_SIZE = 32


@dataclass(frozen=True)
class DecodeRunSettings:
    """Running.

    These change the speed, not the result.
    """

    ngpu: int = setting(0, "1 decodes on a GPU", minimum=0, maximum=1)
    batchsize: int = setting(
        BATCH_SIZE,
        "utterances searched at once; fewer if they are long or the beam is wide",
        aliases=("batch_size",),
        minimum=0,
    )
    plain: bool = setting(False, "run torch's own layers, without our faster forms of them")


@dataclass(frozen=True)
class LanguageFiles:
    """Language models and phrases.

    Each takes the place of what the model file carries.
    """

    rnnlm: Path | None = setting(None, "a language model on the recognizer's units")
    word_rnnlm: Path | None = setting(None, "a language model on words")
    ngram_model: Path | None = setting(None, "an ARPA file, on the recognizer's units or on words")
    hotwords: Path | None = setting(None, "a text file of phrases to favour, one a line")

    def __post_init__(self) -> None:
        if self.rnnlm and self.word_rnnlm:
            raise UserError("a search takes --rnnlm or --word-rnnlm, not both. Leave one out.")


@dataclass(frozen=True)
class SegmentSettings:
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


_SEARCH_NAMES = [field.name for field in fields(SearchSettings)]
_DECODING = (SearchSettings, LanguageFiles, DecodeRunSettings)
_KINDS: tuple[Any, ...] = (*_DECODING, SegmentSettings, ChannelSettings)


@dataclass(frozen=True)
class DecodingSetup:
    search: SearchSettings
    files: LanguageFiles
    run: DecodeRunSettings
    segmenting: SegmentSettings
    channels: ChannelSettings
    search_given: dict[str, Any]  # the rest of `search` gives way to a model file's

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "DecodingSetup":
        """From checked values, by their settings' names. None is a value that wasn't given."""
        note_unused_flags(values, DECODING_FLAGS)
        given = {name: value for name, value in values.items() if value is not None}
        search, files, run, segmenting, channels = (settings_from(kind, given) for kind in _KINDS)
        search_given = {name: given[name] for name in _SEARCH_NAMES if name in given}
        return cls(search, files, run, segmenting, channels, search_given)

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "DecodingSetup":
        rules = rules_of(*_KINDS) | {flag(name): Rule(name) for name in DECODING_FLAGS}
        rules["--backend"] = Rule("backend", check_backend)
        return cls.of(from_keywords(keywords, rules))


def decoding_parser(prog: str = "asrtk recog", description: str | None = None) -> Parser:
    parser = Parser(prog, description)
    parser.add_config()
    for kind in _DECODING:
        parser.add_settings(kind)
    parser.set_defaults(**dict.fromkeys(_SEARCH_NAMES))  # to tell which are given
    accept_espnet_flags(parser, DECODING_FLAGS)
    return parser


def transcribing_parser() -> Parser:
    parser = decoding_parser("asrtk transcribe", "Turn audio files into text or subtitles.")
    parser.add_settings(SegmentSettings)
    parser.add_settings(ChannelSettings)
    return parser


def parse_decoding(argv: Sequence[str]) -> DecodingSetup:
    return DecodingSetup.of(vars(decoding_parser().parse(argv)))
