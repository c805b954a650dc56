"""`asrtk`: each command is a thin module with `main(argv)`, imported only when it is called.

A command imports what needs torch after parsing, so that --help and a wrong flag don't wait for it.
"""

import atexit
import io
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from asr_toolkit import IMPORT_VARIABLE, __version__
from asr_toolkit.errors import UserError, did_you_mean

COMMANDS = {
    "new-recipe": "make a runnable recipe in any folder",
    "data": "import, check and edit Kaldi data directories",
    "features": "compute filterbank features",
    "cmvn": "gather the mean and variance of features",
    "units": "build a dictionary of characters, words or subwords",
    "manifest": "join features and transcripts into data.json",
    "train": "train a model",
    "lm-train": "train a language model",
    "lm-ngram": "estimate a word n-gram model from text",
    "check-lm": "check language models and phrases against a dictionary",
    "recog": "decode a manifest",
    "tune": "find the best search weights on a development set",
    "score": "compute error rates",
    "compare": "test whether one decode is better than another",
    "report": "write an experiment's report.html",
    "transcribe": "turn audio files into text or subtitles",
    "align": "find the times of a transcript's words",
    "pack": "join a model and its search settings into one file",
    "export": "write the encoder and CTC head as ONNX",
    "import-espnet": "convert an ESPnet1 RNN model or language model",
    "doctor": "check that this machine can train",
    "recipe": "the steps that a recipe's run.sh calls",
}


def _usage() -> str:
    rows = "\n".join(f"  {name:<15}{summary}" for name, summary in COMMANDS.items())
    return (
        f"usage: asrtk [--import FILE.py] COMMAND ...\n\n{rows}\n\n`asrtk COMMAND --help` lists a "
        "command's options. --import adds parts of your own to models."
    )


def _run(argv: Sequence[str]) -> int:
    while len(argv) > 1 and argv[0] == "--import":  # by the environment, which workers inherit
        _, file, *argv = argv
        os.environ[IMPORT_VARIABLE] = os.environ.get(IMPORT_VARIABLE, "") + os.pathsep + file
    if not argv or argv[0] in ("-h", "--help"):
        print(_usage())
        return 0 if argv else 2
    command, *rest = argv
    if command == "--version":
        print(__version__)
        return 0
    if command not in COMMANDS:
        nearest = did_you_mean(command, COMMANDS)
        raise UserError(f"unknown command {command}.{nearest} See `asrtk --help`.")
    return import_module(f"{__name__}.{command.replace('-', '_')}").main(rest) or 0


def main(argv: Sequence[str] | None = None) -> int:
    """With no `argv` this is the program itself, which then skips Python's teardown.

    That takes a while with torch loaded, and a thread that is still in torch's C++, as gloo's may
    be, aborts the process during it. A run that was saved or finished would then count as failed.
    """
    if argv is not None:
        return _status(argv)
    if "OMP_WAIT_POLICY" not in os.environ:
        # Read as torch loads. Its idle threads would spin for milliseconds, on cores that compiled
        # layers or other programs need; with one of them busy, small steps get ten times slower.
        os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a corpus's letters
    status: int | None = None

    @atexit.register  # first, so that it comes after the libraries' own
    def leave() -> None:
        with suppress(OSError):  # in which case Python reports the lost output
            if status is not None:
                for stream in filter(None, (sys.stdout, sys.stderr)):
                    stream.flush()
                os._exit(status)

    status = _status(sys.argv[1:])
    return status


def _status(argv: Sequence[str]) -> int:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("asr_toolkit").setLevel(logging.INFO)
    try:
        return _run(argv)
    except UserError as error:
        print(f"asrtk: error: {error}", file=sys.stderr)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print(f"asrtk: error: {where}{error.strerror or error}", file=sys.stderr)
    except ImportError as error:  # such as torch, beside a cuDNN or NCCL that doesn't match it
        print(
            f"asrtk: error: a library doesn't load: {error}. Install it again with pip, and take "
            "other copies of CUDA, cuDNN and NCCL out of LD_LIBRARY_PATH.",
            file=sys.stderr,
        )
    except KeyboardInterrupt:
        return 130
    return 1
