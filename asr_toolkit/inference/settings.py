"""The flags of `asrtk recog`, which a recipe can check without torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asr_toolkit.errors import UserError
from asr_toolkit.espnet_flags import DECODING_FLAGS, accept_espnet_flags, note_unused_flags
from asr_toolkit.options import Parser, setting, settings_from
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
class DecodingSetup:
    search: SearchSettings
    files: LanguageFiles
    run: DecodeRunSettings

    @classmethod
    def from_flags(cls, values: Mapping[str, Any]) -> "DecodingSetup":
        note_unused_flags(values, DECODING_FLAGS)
        return cls(
            settings_from(SearchSettings, values),
            settings_from(LanguageFiles, values),
            settings_from(DecodeRunSettings, values),
        )


def decoding_parser(prog: str = "asrtk recog", description: str | None = None) -> Parser:
    parser = Parser(prog, description)
    parser.add_config()
    parser.add_settings(SearchSettings)
    parser.add_settings(LanguageFiles)
    parser.add_settings(DecodeRunSettings)
    accept_espnet_flags(parser, DECODING_FLAGS)
    return parser


def parse_decoding(argv: Sequence[str]) -> DecodingSetup:
    return DecodingSetup.from_flags(vars(decoding_parser().parse(argv)))
