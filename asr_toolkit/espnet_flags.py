"""ESPnet flags that can't change a result here. They are accepted so that its configs load."""

import argparse
import logging
from collections.abc import Mapping
from typing import Any

from asr_toolkit.errors import UserError
from asr_toolkit.options import Parser, flag

_LOGGING = "there is one level of logging"
_NO_SEARCH = "validation reports cer_ctc, and runs no search"
_SHARED = {"verbose": _LOGGING, "debugmode": _LOGGING}

TRAINING_FLAGS = _SHARED | {
    "debugdir": _LOGGING,
    "n_iter_processes": "a thread prefetches for each worker",
    "use_ddp": "workers are always processes",
    "ctc_type": "torch's CTC loss is used",
    "num_save_ctc": "CTC posteriors aren't plotted",
    "report_cer": _NO_SEARCH,
    "report_wer": _NO_SEARCH,
    "threshold": "ESPnet doesn't use it either",
}
LM_FLAGS = _SHARED | {
    "dump_hdf5_path": "the text is indexed in the output folder",
    "early_stop_criterion": "a language model has only its loss",
    "test_label": "perplexity is that of the validation text",
}
DECODING_FLAGS = _SHARED | {
    "seed": "search draws no random numbers",
    "api": "there is one search",
    "model_conf": "the model file holds its configuration",
    "preprocess_conf": "augmentation is for training alone",
    "rnnlm_conf": "the language model's file holds its configuration",
    "word_rnnlm_conf": "the language model's file holds its configuration",
    "word_dict": "the language model's file holds its words",
}


def check_backend(name: str) -> str:
    if name != "pytorch":
        raise UserError(
            f"--backend {name}: models run on PyTorch alone, as Chainer is no longer developed. "
            "Leave the flag out, or pass --backend pytorch."
        )
    return name


def accept_espnet_flags(parser: Parser, unused: Mapping[str, str]) -> None:
    parser.add_argument("--backend", type=check_backend, help=argparse.SUPPRESS)
    for name in unused:
        parser.add_argument(flag(name), nargs="?", const="", help=argparse.SUPPRESS)


def note_unused_flags(values: Mapping[str, Any], unused: Mapping[str, str]) -> None:
    for name, reason in unused.items():
        if values.get(name) is not None:
            logging.getLogger(__name__).info("Note: %s has no effect: %s.", flag(name), reason)
