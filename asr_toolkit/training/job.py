"""What `asrtk train` was asked to do, checked before any worker starts. No torch."""

import argparse
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from asr_toolkit.errors import UserError
from asr_toolkit.options import flag
from asr_toolkit.training.data import TrainingData, open_data
from asr_toolkit.training.folder import Identity
from asr_toolkit.training.settings import TrainingSetup


@dataclass(frozen=True)
class Job:
    setup: TrainingSetup
    data: TrainingData
    outdir: Path
    resume: Path | None

    @classmethod
    def from_flags(cls, arguments: argparse.Namespace) -> "Job":
        needed = ("train_json", "valid_json", "dict", "outdir")
        if missing := [flag(name) for name in needed if getattr(arguments, name) is None]:
            raise UserError(f"training needs {', '.join(missing)}. See `asrtk train --help`.")
        setup = TrainingSetup.from_flags(arguments)
        data = open_data(arguments.train_json, arguments.valid_json, arguments.dict, setup)
        resume = Path(arguments.resume) if arguments.resume else None
        return cls(setup, data, arguments.outdir, resume)

    @cached_property
    def identity(self) -> Identity:
        return {"settings": self.setup.identity(), "data": self.data.identity()}

    @property
    def updates_per_epoch(self) -> int:
        return -(-len(self.data.train.batches) // self.setup.batch.accum_grad)

    @property
    def left_out_list(self) -> Path:
        return self.outdir / "left_out.txt"
