"""One worker's life: join the others, build or restore the model, train, and finish."""

import logging
from contextlib import ExitStack, closing
from pathlib import Path

from asr_toolkit.files import remove_partial_files, write_text
from asr_toolkit.models.runtime import tune_process
from asr_toolkit.training.doctor import check_device
from asr_toolkit.training.folder import write_record
from asr_toolkit.training.job import Job
from asr_toolkit.training.loop import Trainer
from asr_toolkit.training.models import first_model
from asr_toolkit.training.placement import Placement
from asr_toolkit.training.selection import EpochModels
from asr_toolkit.training.signals import StopRequest
from asr_toolkit.training.snapshots import Progress, Snapshots
from asr_toolkit.training.tally import figure_names
from asr_toolkit.training.update import Updater
from asr_toolkit.training.watchdog import Watchdog
from asr_toolkit.training.workers import Workers

logger = logging.getLogger(__name__)

_PERPLEXITY = "validation/main/perplexity"


def train(job: Job, placement: Placement, stop: StopRequest) -> int:
    """Returns the exit status. The leader holds the folder's lock."""
    tune_process()
    setup, data, outdir = job.setup, job.data, job.outdir
    with ExitStack() as stack:
        watchdog = stack.enter_context(Watchdog(placement, outdir, setup.run.worker_timeout))
        workers = Workers(placement, setup.run, watchdog)
        check_device(workers.device, setup.optimizer.train_dtype)
        model_file, loaded = first_model(job, workers.device)
        updater = Updater(model_file.model, data.tokenizer, setup.optimizer, workers)
        snapshots = Snapshots(outdir, job.identity, job.updates_per_epoch)
        models = EpochModels(outdir, setup, type(model_file))

        progress, reporter = Progress(setup.run.epochs), None
        source = workers.leaders(snapshots.choose(job.resume) if workers.is_leader else None)
        if source:
            progress, state = snapshots.load(source)
            updater.load_state_dict(state)
            del state
        workers.copy_from_leader(updater.model)  # which also waits until all have read it
        if workers.is_leader:
            # Here, so that the other workers don't pay for importing the plotting libraries.
            from asr_toolkit.training.reporter import Reporter

            for line in () if source else loaded:
                logger.info(line)
            _announce(job, updater, source, progress)
            _prepare_folder(job, models, source)
            if progress.epoch and not models.path(progress.epoch).exists():
                model_file.save(models.path(progress.epoch))  # the snapshot came alone
            models.publish(progress.log)
            reporter = Reporter(job, figure_names(updater.model), progress)
            stack.enter_context(closing(reporter))
        progress.planned_epochs = setup.run.epochs

        trainer = Trainer(job, model_file, updater, progress, snapshots, models, reporter, stop)
        finished = trainer.run()
        if finished and workers.is_leader:
            if setup.optimizer.n_average > 1:
                models.write_average(progress.log)
            write_record(outdir, setup, job.identity, finished=True)
            logger.info(f"Finished. The model to decode with is {outdir / setup.final_model}.")
            if values := [entry[_PERPLEXITY] for entry in progress.log if _PERPLEXITY in entry]:
                logger.info(f"The validation perplexity of model.best is {min(values):.2f}.")
        workers.leaders(None)  # under srun -K, the first to exit would end a leader still saving
        workers.close()
    return 0 if finished else stop.exit_status


def _prepare_folder(job: Job, models: EpochModels, source: Path | None) -> None:
    remove_partial_files(job.outdir)
    write_record(job.outdir, job.setup, job.identity, finished=False)
    if listing := job.data.report_left_out(job.left_out_list):
        write_text(job.left_out_list, listing)
    if source and not source.parent.samefile(job.outdir):
        models.adopt(source.parent)


def _announce(job: Job, updater: Updater, source: Path | None, progress: Progress) -> None:
    workers, setup = updater.workers, job.setup
    weights = sum(parameter.numel() for parameter in updater.model.parameters())
    logger.info(
        f"Training {weights:,} weights on {sum(map(len, job.data.train.batches)):,} utterances, in "
        f"{job.updates_per_epoch:,} updates an epoch, with {workers.size} {workers.device.type} "
        f"worker{'s' * (workers.size > 1)}."
    )
    if source:
        logger.info(
            f"Resuming from {source}: {progress.epoch} epochs, {progress.iteration} updates."
        )
    if progress.planned_epochs != setup.run.epochs:
        effect = "doesn't depend on that, so this is the same as one longer run"
        if setup.optimizer.schedule == "cosine":
            effect = "is laid out again over the new length, so the rate jumps to where that has it"
        logger.info(
            f"--epochs was {progress.planned_epochs} and is now {setup.run.epochs}. "
            f"The learning-rate schedule {effect}."
        )
