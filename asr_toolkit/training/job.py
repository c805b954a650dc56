"""What a trainer was asked to do, checked before any worker starts. No torch."""

import argparse
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from asr_toolkit.errors import UserError
from asr_toolkit.options import flag
from asr_toolkit.training.data import TrainingData, open_data
from asr_toolkit.training.folder import Identity
from asr_toolkit.training.lm_data import open_text
from asr_toolkit.training.lm_settings import lm_setup
from asr_toolkit.training.settings import TrainingSetup, recognizer_setup


@dataclass(frozen=True)
class Job:
    command: str  # of asrtk
    setup: TrainingSetup
    data: TrainingData
    outdir: Path
    resume: Path | None

    @classmethod
    def for_recognizer(cls, arguments: argparse.Namespace) -> "Job":
        _require("train", arguments, "train_json", "valid_json", "dict", "outdir")
        setup = recognizer_setup(arguments)
        data = open_data(arguments.train_json, arguments.valid_json, arguments.dict, setup)
        return cls("train", setup, data, arguments.outdir, _snapshot(arguments))

    @classmethod
    def for_language_model(cls, arguments: argparse.Namespace) -> "Job":
        _require("lm-train", arguments, "outdir")
        setup = lm_setup(arguments)
        data = open_text(arguments, setup.batch)
        return cls("lm-train", setup, data, arguments.outdir, _snapshot(arguments))

    @cached_property
    def identity(self) -> Identity:
        data = {"the kind of model": self.command} | self.data.identity()
        return {"settings": self.setup.identity(), "data": data}

    @property
    def updates_per_epoch(self) -> int:
        return -(-len(self.data.train.batches) // self.setup.batch.accum_grad)

    @property
    def left_out_list(self) -> Path:
        return self.outdir / "left_out.txt"


def _require(command: str, arguments: argparse.Namespace, *names: str) -> None:
    if missing := [flag(name) for name in names if getattr(arguments, name) is None]:
        raise UserError(f"training needs {', '.join(missing)}. See `asrtk {command} --help`.")


def _snapshot(arguments: argparse.Namespace) -> Path | None:
    return Path(arguments.resume) if arguments.resume else None
