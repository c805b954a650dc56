"""The flags of `asrtk lm-train`, which a recipe can check without torch."""

import argparse
from dataclasses import dataclass, fields
from pathlib import Path

from asr_toolkit.batching.index import MAX_OUTPUTS
from asr_toolkit.batching.settings import BatchSettings
from asr_toolkit.espnet_flags import LM_FLAGS, accept_espnet_flags, note_unused_flags
from asr_toolkit.models.settings import LmSettings
from asr_toolkit.options import Parser, setting, settings_from
from asr_toolkit.text.normalize_settings import NormalizeSettings
from asr_toolkit.training.settings import (
    OptimizerSettings,
    RunSettings,
    TrainingSetup,
    setup_from,
    trainer_parser,
)

_BATCH_SETTINGS = {"batch_size", "batch_frames_out", "accum_grad", "sortagrad", "minibatches"}


@dataclass(frozen=True)
class LmTextSettings:
    """Text."""

    vocabsize: int = setting(
        0,
        "model this many of the commonest words, in place of the dictionary's units",
        minimum=0,
        maximum=MAX_OUTPUTS - 3,
    )
    maxlen: int = setting(150, "batches shrink for sentences with more tokens", minimum=1)


def lm_parser() -> Parser:
    parser = trainer_parser("asrtk lm-train", "Train a language model, or continue its training.")
    for use in ("train", "valid"):
        parser.add_argument(
            f"--{use}-text",
            type=Path,
            action="append",
            metavar="PATH",
            help="a file with a sentence a line (also .gz), or a data directory; may be repeated",
        )
        parser.add_argument(
            f"--{use}-label", type=Path, metavar="FILE", help="ESPnet's: already cut into tokens"
        )
    parser.add_argument("--model-module", choices=["default", "seq_rnn"], help=argparse.SUPPRESS)
    for kind in (LmTextSettings, NormalizeSettings, LmSettings):
        parser.add_settings(kind)
    for_speech = {field.name for field in fields(BatchSettings)} - _BATCH_SETTINGS
    parser.add_settings(BatchSettings, without=for_speech)
    parser.add_settings(OptimizerSettings, without=("criterion", "freeze_mods"))
    parser.add_settings(RunSettings, without=("num_save_attention", "loader_timeout", *LM_FLAGS))
    accept_espnet_flags(parser, LM_FLAGS)
    return parser


def lm_setup(arguments: argparse.Namespace) -> TrainingSetup[LmSettings]:
    lengths = {"maxlen_in": arguments.maxlen + 1, "maxlen_out": arguments.maxlen}
    values = vars(arguments) | lengths | {"criterion": "loss", "num_save_attention": 0}
    note_unused_flags(values, LM_FLAGS)
    values.pop("early_stop_criterion")
    return setup_from(settings_from(LmSettings, values), values)
