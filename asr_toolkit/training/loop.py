"""The training loop, which every worker runs. Only the leader writes."""

import logging
import time
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from asr_toolkit.batching.examples import Augmentation, Example, collate, load_example
from asr_toolkit.batching.loader import Loader
from asr_toolkit.batching.plan import epoch_updates, shard
from asr_toolkit.errors import some_of
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.training.data import DataSet
from asr_toolkit.training.job import Job
from asr_toolkit.training.models import SavedModel
from asr_toolkit.training.optimizers import learning_rate
from asr_toolkit.training.selection import EpochModels
from asr_toolkit.training.settings import MIN_EPS
from asr_toolkit.training.signals import StopRequest
from asr_toolkit.training.snapshots import Progress, Snapshots
from asr_toolkit.training.stopping import is_over, ranked_epochs
from asr_toolkit.training.tally import Sums, Tally, add_sums, means
from asr_toolkit.training.update import Updater

if TYPE_CHECKING:
    from asr_toolkit.training.reporter import Reporter

logger = logging.getLogger(__name__)

MAX_SKIPS_IN_A_ROW = 5
_SECONDS_BETWEEN_PLOTS = 60.0  # drawing them costs as much as a tiny corpus's epoch


class Trainer:
    def __init__(
        self,
        job: Job,
        model_file: SavedModel,
        updater: Updater,
        progress: Progress,
        snapshots: Snapshots,
        models: EpochModels,
        reporter: "Reporter | None",
        stop: StopRequest,
    ) -> None:
        self.setup, self.data = job.setup, job.data
        self.model_file, self.updater = model_file, updater
        self.progress, self.snapshots, self.models = progress, snapshots, models
        self.reporter, self.stop = reporter, stop
        self.model, self.workers = updater.model, updater.workers
        self.loader = Loader(job.setup.run.loader_timeout)
        self.snapshot_time = self.plot_time = time.monotonic()
        self.start_time = time.monotonic() - progress.elapsed_time

    def run(self) -> bool:
        """Train until the last epoch, and say whether that came before a signal to stop."""
        while not self._is_over():
            trains = self.setup.run.epochs > 0
            sums = self._validate() if not trains or self._train_epoch() else None
            if sums is None:
                if path := self._snapshot():
                    logger.info(f"Stopped by a signal. The same command continues from {path}.")
                return False
            self.progress.epoch += trains
            self._end_epoch(sums)
        if self.workers.is_leader and self.progress.epoch < self.setup.run.epochs:
            logger.info(f"Stopped early: no gain in {self.setup.run.patience} epochs.")
        return True

    def _is_over(self) -> bool:
        return is_over(self.setup, self.progress.log, self.progress.epoch)

    def _load_shard(
        self, part: DataSet, update: list[np.ndarray], augmentation: Augmentation | None = None
    ) -> list[list[Example]]:
        pieces = shard(update, part.index.frames, self.workers.rank, self.workers.size)
        return [[self._load(part, number, augmentation) for number in piece] for piece in pieces]

    def _load(self, part: DataSet, number: int, augmentation: Augmentation | None) -> Example:
        shortest, trimmer = int(part.shortest[number]), self.data.trimmer
        return load_example(self.loader, part.index, number, shortest, trimmer, augmentation)

    def _train_epoch(self) -> bool:
        """Do what is left of the epoch. False when a signal ends it."""
        setup, progress, train = self.setup, self.progress, self.data.train
        seed, run = setup.optimizer.seed, setup.run
        updates = epoch_updates(train.batches, setup.batch, seed, progress.epoch)
        remaining = updates[progress.iteration - progress.epoch * len(updates) :]
        augmentation = Augmentation(setup.augment, self.data.mean, seed, progress.epoch)
        loaded = self.loader.prefetch(lambda u: self._load_shard(train, u, augmentation), remaining)
        self.model.train()
        for update, pieces in zip(remaining, loaded, strict=True):
            stop, snapshot_due = self._update(update, pieces, len(updates))
            ends_epoch = update is updates[-1]  # then the validation's entry follows at once
            if self.reporter:
                self.reporter.show_progress()
            if progress.iteration % run.report_interval_iters == 0 and not ends_epoch:
                self._report({})
            if stop:
                return False
            every = run.save_interval_iters
            if snapshot_due or (every and progress.iteration % every == 0):
                self._snapshot()
        return True

    def _update(
        self, update: list[np.ndarray], pieces: list[list[Example]], updates_per_epoch: int
    ) -> list[bool]:
        """Returns whether any worker was told to stop, and whether a timed snapshot is due."""
        setup, progress = self.setup, self.progress
        progress.iteration += 1
        tally = self.updater.backward(pieces, sum(map(len, update)), progress.iteration)
        minutes = (time.monotonic() - self.snapshot_time) / 60
        snapshot_due = self.workers.is_leader and minutes >= setup.run.snapshot_minutes
        sums, votes = tally.exchange(self.workers, self.stop.received, snapshot_due)
        total = setup.run.epochs * updates_per_epoch
        rate = learning_rate(setup.optimizer, setup.model.noam_width, progress.iteration, total)
        if self.updater.apply(rate, sums["loss"][0], progress.iteration):
            progress.skips_in_a_row = 0
            progress.unreported = add_sums(progress.unreported, sums)
            return votes
        progress.skips_in_a_row += 1
        if progress.skips_in_a_row >= min(MAX_SKIPS_IN_A_ROW, updates_per_epoch):
            names = [self.data.train.index.id(number) for number in np.concatenate(update)]
            self.workers.fail_together(
                f"{progress.skips_in_a_row} updates in a row had a gradient that is not finite, "
                f"the last on {some_of(names)}. Check those features, or lower --lr."
            )
        return votes

    def _validate(self) -> Sums | None:
        """None when a signal ends it."""
        self.model.eval()
        valid, tally = self.data.valid, Tally(self.model, self.data.tokenizer)
        cut_short = False
        for pieces in self.loader.prefetch(lambda b: self._load_shard(valid, [b]), valid.batches):
            if cut_short := self.stop.received:
                break
            for piece in pieces:
                self.updater.evaluate(piece, tally)
        sums, (stop,) = tally.exchange(self.workers, cut_short)
        if not stop and not sums["loss"][1]:
            self._snapshot()
            self.workers.fail_together(f"no utterance of {valid.index.path} has a finite loss.")
        return None if stop else sums

    def _end_epoch(self, validation: Sums) -> None:
        progress = self.progress
        self._report(means(validation, "validation/main/"))
        if self.workers.is_leader:
            self.model_file.save(self.models.path(progress.epoch))
        if self.reporter and (
            self._is_over() or time.monotonic() - self.plot_time > _SECONDS_BETWEEN_PLOTS
        ):
            self.reporter.plot(self._attention())
            self.plot_time = time.monotonic()
        self._decay_adadelta()
        if self._snapshot():
            self.models.publish(progress.log)

    def _decay_adadelta(self) -> None:
        settings = self.setup.optimizer
        best = ranked_epochs(self.progress.log, settings.criterion)[0]
        if settings.opt != "adadelta" or not settings.eps_decay or best == self.progress.epoch:
            return
        group = self.updater.optimizer.param_groups[0]
        group["eps"] = max(group["eps"] * settings.eps_decay, MIN_EPS)
        if self.workers.is_leader and self.models.path(best).exists():
            logger.info(f"Validation got worse: back to epoch {best}, with eps {group['eps']:g}.")
            # Not strict, since a model file leaves out the user's own losses.
            self.model.load_state_dict(self.models.load(best).model.state_dict(), strict=False)
        self.workers.copy_from_leader(self.model)

    def _report(self, validation: dict[str, float]) -> None:
        progress = self.progress
        entry = means(progress.unreported, "main/") | validation
        group = self.updater.optimizer.param_groups[0]
        entry.update(epoch=progress.epoch, iteration=progress.iteration)
        entry |= {name: group[name] for name in ("lr", "eps") if name in group}
        entry.update(elapsed_time=time.monotonic() - self.start_time)
        progress.unreported = {}
        progress.log.append(entry)
        if self.reporter:
            self.reporter.show_last_entry()

    def _snapshot(self) -> Path | None:
        if not self.workers.is_leader:
            return None
        self.progress.elapsed_time = time.monotonic() - self.start_time
        state, keep = self.updater.state_dict(), self.setup.run.keep_snapshots
        path = self.snapshots.save(self.progress, state, keep)
        self.snapshot_time = time.monotonic()
        return path

    @torch.no_grad()
    def _attention(self) -> dict[str, np.ndarray]:
        """For the longest validation utterances, one at a time so that memory can't run out."""
        if not isinstance(self.model, HybridModel):
            return {}
        valid, plots = self.data.valid, {}
        for number in np.concatenate(valid.batches)[: self.setup.run.num_save_attention].tolist():
            example = self._load(valid, number, None)
            for weights in self.model.attention_weights(collate([example], self.workers.device)):
                plots[example.id] = weights.cpu().numpy()
        return plots
