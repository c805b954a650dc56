"""Snapshots: all that a run needs to go on as if it had never stopped."""

import logging
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from asr_toolkit.errors import UserError
from asr_toolkit.storage import tensors
from asr_toolkit.storage.container import DamagedFileError
from asr_toolkit.storage.header import stored_settings
from asr_toolkit.training.folder import Identity, require_same_run
from asr_toolkit.training.tally import Sums

logger = logging.getLogger(__name__)


@dataclass
class Progress:
    planned_epochs: int
    epoch: int = 0  # finished and validated
    iteration: int = 0  # updates, skipped ones too
    elapsed_time: float = 0.0
    skips_in_a_row: int = 0
    unreported: Sums = field(default_factory=dict)  # since the log's last entry
    log: list[dict[str, float]] = field(default_factory=list)


class Snapshots:
    def __init__(self, outdir: Path, identity: Identity, updates_per_epoch: int) -> None:
        self._outdir, self._identity, self._updates_per_epoch = outdir, identity, updates_per_epoch

    def save(self, progress: Progress, state: dict[str, Any], keep: int) -> Path:
        between_epochs = progress.iteration == progress.epoch * self._updates_per_epoch
        name = f"ep.{progress.epoch}" if between_epochs else f"iter.{progress.iteration}"
        path = self._outdir / f"snapshot.{name}"
        content = {"identity": self._identity, "progress": vars(progress), "state": state}
        tensors.save(path, "snapshot", content)
        for old in self._newest_first()[keep:]:
            old.unlink()
        return path

    def load(self, path: Path) -> tuple[Progress, dict[str, Any]]:
        content = tensors.load(path, "snapshot")
        require_same_run(path, content["identity"], self._identity)
        return stored_settings(path, Progress, content["progress"]), content["state"]

    def choose(self, requested: Path | None) -> Path | None:
        """The snapshot to continue from, or None to begin. It never leads to overwriting work."""
        own = self._newest_intact()
        if requested is None:
            if own is None and (self._outdir / "model.best").exists():
                raise UserError(
                    f"{self._outdir} holds a trained model, but no snapshot to continue from. "
                    "Choose another --outdir, or delete this one to begin again."
                )
            return own
        # A resubmitted job repeats its --resume, by when that snapshot is outdated or pruned.
        pruned = own and not requested.exists() and requested.parent.samefile(self._outdir)
        if not pruned:
            self.load(requested)
        if own and (pruned or not own.samefile(requested)):
            logger.warning(
                f"{self._outdir} has its own newest snapshot, so {requested} isn't used. "
                "To start from that one, choose a new --outdir."
            )
        return own or requested

    def _newest_intact(self) -> Path | None:
        damaged = []
        for path in self._newest_first():
            try:
                self.load(path)
            except DamagedFileError:
                damaged.append(path)
                continue
            for later in damaged:
                logger.warning(f"{later} is damaged, so the previous snapshot is used.")
                later.rename(later.with_name(f"damaged.{later.name}"))
            return path
        if damaged:
            raise UserError(
                f"{damaged[0]} is damaged or is not an asr_toolkit snapshot, and no earlier one "
                f"can be read. Choose another --outdir, or delete {self._outdir} to begin again."
            )
        return None

    def _newest_first(self) -> list[Path]:
        found = []
        for path in self._outdir.glob("snapshot.*"):
            if match := re.fullmatch(r"snapshot\.(ep|iter)\.(\d+)", path.name):
                validated = match[1] == "ep"
                iteration = int(match[2]) * (self._updates_per_epoch if validated else 1)
                found.append((iteration, validated, path))
        return [path for *_, path in sorted(found, reverse=True)]
