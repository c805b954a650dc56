"""The four runners by name, and the checks that a recipe can make before it submits anything."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from asr_toolkit.errors import UserError, errors_of
from asr_toolkit.jobs.backend import Backend
from asr_toolkit.jobs.cluster import Cluster, require_on_path, submit_words
from asr_toolkit.jobs.grid_engine import GridEngine
from asr_toolkit.jobs.local import Local
from asr_toolkit.jobs.pbs import Pbs
from asr_toolkit.jobs.request import Request, parse_options
from asr_toolkit.jobs.scheduler import Scheduler
from asr_toolkit.jobs.slurm import Slurm

LAUNCHERS = {"local": "run.pl", "sge": "queue.pl", "slurm": "slurm.pl", "pbs": "pbs.pl"}
_ADAPTERS: dict[str, type[Scheduler]] = {"sge": GridEngine, "slurm": Slurm, "pbs": Pbs}


def backend_for(scheduler: str, request: Request) -> Backend:
    return Local(request) if scheduler == "local" else Cluster(_ADAPTERS[scheduler](), request)


def scheduler_of(launcher: str) -> str | None:
    """The scheduler behind a runner such as `utils/queue.pl`; None for a site's own runner."""
    return next((name for name, file in LAUNCHERS.items() if file == Path(launcher).name), None)


def schedulers_on_path() -> list[str]:
    """The schedulers whose submit command is on PATH."""
    found = ["slurm"] if shutil.which("sbatch") else []
    if shutil.which("qsub"):  # Both call it that, so their other commands tell them apart.
        is_sge = "SGE_ROOT" in os.environ or shutil.which("qconf")
        is_pbs = shutil.which("pbsnodes")
        found += ["sge"] if is_sge else []
        found += ["pbs"] if is_pbs or not is_sge else []
    return found


def check_runner(words: Sequence[str], *, must_submit: bool = True) -> None:
    """Raise UserError if a runner with options, as in cmd.sh, would refuse to submit from here.

    Nothing is submitted. A runner that isn't one of the four passes. Without `must_submit`, as for
    a dry run, the submit command need not be on PATH.
    """
    if not words:
        raise UserError("the runner's command is empty. Set it in cmd.sh, for example to run.pl.")
    scheduler = scheduler_of(words[0])
    if scheduler is None:
        return
    with errors_of(" ".join(words)):
        request, rest = parse_options(words[1:])
        if rest:
            raise UserError(f"{rest[0]} is not an option.")
        if scheduler == "local":
            Local(request)
            return
        program = submit_words(_ADAPTERS[scheduler](), request)[0]
        if must_submit:
            require_on_path(program)
