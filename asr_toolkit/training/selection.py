"""Choosing among the epochs' models: the best, the last, and their average.

Each epoch's model is saved before its snapshot, and the named models are copied from those after
it. So whenever a run is killed, the snapshot that it continues from can name them again.
"""

import logging
import shutil
from pathlib import Path

import torch

from asr_toolkit.files import atomic_path
from asr_toolkit.storage.lm_file import LmFile
from asr_toolkit.training.models import SavedModel
from asr_toolkit.training.settings import TrainingSetup
from asr_toolkit.training.stopping import ACC, Log, ranked_epochs


class EpochModels:
    def __init__(self, outdir: Path, setup: TrainingSetup, kind: type[SavedModel]) -> None:
        self._outdir, self._setup, self._kind = outdir, setup, kind

    def load(self, epoch: int) -> SavedModel:
        return self._kind.load(self.path(epoch))

    def path(self, epoch: int) -> Path:
        return self._outdir / f"model.ep.{epoch}"

    def adopt(self, other_folder: Path) -> None:
        """Bring along the models that a snapshot from another folder refers to."""
        for model in other_folder.glob("model.ep.*"):
            _copy(model, self._outdir / model.name)

    def publish(self, log: Log) -> None:
        for name, epoch in self._named(log).items():
            _copy(self.path(epoch), self._outdir / name)
        # An older snapshot, should it be needed, has a shorter log and may name other epochs.
        last = max(ranked_epochs(log, "loss"), default=0)
        needed = set()
        for back in range(self._setup.run.keep_snapshots):
            earlier = [entry for entry in log if entry["epoch"] <= last - back]
            needed |= {*self._named(earlier).values(), *self._averaged(earlier)}
        for model in set(self._outdir.glob("model.ep.*")) - set(map(self.path, needed)):
            model.unlink()

    @torch.no_grad()
    def write_average(self, log: Log) -> None:
        epochs = sorted(self._averaged(log))
        average = self.load(epochs[0])
        for count, epoch in enumerate(epochs[1:], start=2):
            weights = self.load(epoch).model.state_dict()
            for name, mean in average.model.named_parameters():  # a tied weight comes once
                mean.lerp_(weights[name], 1 / count)
        average.save(self._outdir / "model.avg")
        logging.getLogger(__name__).info(f"model.avg is the mean of epochs {epochs}.")

    def _ranked(self, log: Log, criterion: str) -> list[int]:
        """Only those at hand: a snapshot may have been copied without its epochs' models."""
        return [epoch for epoch in ranked_epochs(log, criterion) if self.path(epoch).exists()]

    def _named(self, log: Log) -> dict[str, int]:
        by_loss = self._ranked(log, "loss")
        if not by_loss:
            return {}
        named = {"model.last": max(by_loss), "model.loss.best": by_loss[0]}
        if any(ACC in entry for entry in log):
            named["model.acc.best"] = self._ranked(log, "acc")[0]
        if self._kind is LmFile:
            named["rnnlm.model.best"] = by_loss[0]  # where ESPnet's recipes look
        return named | {"model.best": self._ranked(log, self._setup.optimizer.criterion)[0]}

    def _averaged(self, log: Log) -> list[int]:
        settings = self._setup.optimizer
        epochs = self._ranked(log, settings.criterion)
        if settings.average_of == "last":
            epochs.sort(reverse=True)
        return epochs[: settings.n_average]


def _copy(source: Path, target: Path) -> None:
    with atomic_path(target) as partial:
        shutil.copyfile(source, partial)
