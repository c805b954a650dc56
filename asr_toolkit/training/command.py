"""What a training command does: check the job, then start the workers or be one."""

import argparse
import logging
from collections.abc import Callable, Sequence
from contextlib import nullcontext

from asr_toolkit.options import Parser
from asr_toolkit.training.folder import exclusive, is_finished, require_same_run
from asr_toolkit.training.job import Job
from asr_toolkit.training.launcher import end_with_launcher, run_workers
from asr_toolkit.training.placement import find_placement, started_by_launcher
from asr_toolkit.training.signals import StopRequest
from asr_toolkit.training.stopping import read_snapshot, require_not_past_end

logger = logging.getLogger(__name__)


def run_training(
    parser: Parser, make_job: Callable[[argparse.Namespace], Job], argv: Sequence[str]
) -> int:
    arguments = parser.parse(argv)
    if arguments.check_only:
        job = make_job(arguments)
        _check_earlier_work(job)
        if job.setup.sources or job.setup.optimizer.frozen_parts:
            from asr_toolkit.training.models import check_parts  # only this check needs torch

            check_parts(job)
        return 0

    stop = StopRequest()
    if started_by_launcher():
        end_with_launcher()
        for module in (
            "espnet_flags",
            "training.settings",
            "training.sources",
        ):  # the launcher gave their notes
            logging.getLogger(f"asr_toolkit.{module}").disabled = True
    job = make_job(arguments)
    placement = find_placement(job.setup.run, job.outdir)
    finished = _check_earlier_work(job)
    if finished and not job.resume and not started_by_launcher():
        logger.info(f"Training in {job.outdir} is already finished. More --epochs continue it.")
        return 0
    if placement.to_start:
        command = [job.command, *argv]
        del job  # only the workers need the index
        return run_workers(command, placement, stop)

    job.outdir.mkdir(parents=True, exist_ok=True)
    with exclusive(job.outdir) if placement.is_leader else nullcontext():
        from asr_toolkit.training.worker import train  # torch loads only once all is checked

        return train(job, placement, stop)


def _check_earlier_work(job: Job) -> bool:
    """Refuse a folder or snapshot that this run can't go on from. True if the run has ended."""
    finished = is_finished(job.outdir, job.setup, job.identity)
    if job.resume and job.resume.exists():  # else it may be one that a resubmitted job pruned
        require_same_run(job.resume, read_snapshot(job.resume)["identity"], job.identity)
    if not finished:
        require_not_past_end(job.outdir, job.setup, job.resume)
    return finished
