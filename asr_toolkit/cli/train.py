"""`asrtk train`"""

import logging
from collections.abc import Sequence
from contextlib import nullcontext

from asr_toolkit.training.folder import exclusive, is_finished
from asr_toolkit.training.job import Job
from asr_toolkit.training.launcher import end_with_launcher, run_workers
from asr_toolkit.training.placement import find_placement, started_by_launcher
from asr_toolkit.training.settings import training_parser
from asr_toolkit.training.signals import StopRequest

logger = logging.getLogger(__name__)


def main(argv: Sequence[str]) -> int:
    arguments = training_parser().parse(argv)
    if arguments.check_only:
        job = Job.from_flags(arguments)
        is_finished(job.outdir, job.setup, job.identity)
        return 0

    stop = StopRequest()
    if started_by_launcher():
        end_with_launcher()
        logging.getLogger("asr_toolkit.espnet_flags").disabled = True  # the launcher gave the notes
    job = Job.from_flags(arguments)
    placement = find_placement(job.setup.run, job.outdir)
    finished = is_finished(job.outdir, job.setup, job.identity)
    if finished and not job.resume and not started_by_launcher():
        logger.info(f"Training in {job.outdir} is already finished. More --epochs continue it.")
        return 0
    if placement.to_start:
        del job  # only the workers need the index
        return run_workers(argv, placement, stop)

    job.outdir.mkdir(parents=True, exist_ok=True)
    with exclusive(job.outdir) if placement.is_leader else nullcontext():
        from asr_toolkit.training.worker import train  # torch loads only once all is checked

        return train(job, placement, stop)
