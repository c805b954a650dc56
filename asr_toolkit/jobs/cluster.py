"""Runs jobs through a scheduler's queue: builds the job script and submits it."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from asr_toolkit.errors import UserError
from asr_toolkit.files import read_lines, read_text, write_text
from asr_toolkit.jobs.backend import State
from asr_toolkit.jobs.node import PYTHON, Orders
from asr_toolkit.jobs.queue_file import QueueFile, parse_queue_file
from asr_toolkit.jobs.request import Request
from asr_toolkit.jobs.scheduler import Scheduler, SchedulerError, Submission
from asr_toolkit.jobs.slurm import Slurm
from asr_toolkit.jobs.watch import Watch


def submit_words(scheduler: Scheduler, request: Request) -> list[str]:
    """The submit command as the queue file and the user's options have it."""
    rules, resources = _rules(scheduler, request.config), dict(request.resources)
    if request.count("num_nodes", 1) > 1 and not isinstance(scheduler, Slurm):
        raise UserError("--num-nodes needs Slurm (slurm.pl). Use one node here.")
    # The adapters know these two, so a file need not. A rule for several nodes isn't one for one.
    if "max_jobs_run" not in rules.options:
        resources.pop("max_jobs_run", None)
    if "num_nodes" not in rules.options or request.count("num_nodes", 1) == 1:
        resources.pop("num_nodes", None)
    return [*rules.command, *rules.words_for(resources), *request.native]


def require_on_path(program: str) -> None:
    if not shutil.which(program):
        raise UserError(f"{program} is not on PATH. Work on a submit host, or use run.pl.")


def _rules(scheduler: Scheduler, config: str) -> QueueFile:
    path = Path(config or scheduler.queue_file)
    if path.is_file():
        return parse_queue_file(str(path), read_lines(path))
    if config:
        raise UserError(f"--config {config}: no such file.")
    source = f"the built-in queue file (there is no {path})"
    return parse_queue_file(source, enumerate(scheduler.default_rules.split("\n")))


class Cluster:
    def __init__(self, scheduler: Scheduler, request: Request) -> None:
        self._scheduler, self._request = scheduler, request
        self._words = submit_words(scheduler, request)
        stem = Path(request.log).stem.replace(request.variable, "")
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", stem).strip("_-")
        self._name = name if name[:1].isalpha() else f"job{name}"
        first_log = request.log_of(request.indices[0]).absolute()
        self._script = first_log.parent / "q" / f"{first_log.name}.sh"
        self._job_file = self._script.with_suffix(".job")  # holds the id while a job is queued
        self._watch: Watch | None = None
        if self._job_file.exists() and not request.dry_run:
            self._refuse_if_queued(read_text(self._job_file).strip())

    def _refuse_if_queued(self, job: str) -> None:
        """A runner that was killed leaves its job behind, and two must not write the same files."""
        with suppress(SchedulerError):
            if self._scheduler.is_queued(job):
                raise UserError(
                    f"job {job} of an earlier run is still in the queue. Wait for it or cancel "
                    f"it. If that job isn't yours, delete {self._job_file}."
                )

    def describe(self, indices: Sequence[int]) -> str:
        return shlex.join(self._submit_command(len(indices)))

    def _submit_command(self, tasks: int) -> list[str]:
        request = self._request
        at_once, nodes = request.count("max_jobs_run", 0), request.count("num_nodes", 1)
        submission = Submission(self._name, tasks, at_once, nodes, request.queue)
        return [*self._scheduler.submit_command(self._words, submission), str(self._script)]

    def submit(self, indices: Sequence[int]) -> None:
        self.stop(lambda: False)
        command = self._submit_command(len(indices))
        require_on_path(command[0])
        # A folder for each submission, so that no earlier job's status is taken for this one's.
        folder = self._script.with_suffix(f".{os.urandom(4).hex()}")
        output = self._script.with_suffix(".out")
        write_text(self._script, self._script_text(indices, folder, output))
        output.unlink(missing_ok=True)
        try:
            answer = self._scheduler.submit(command)
        except SchedulerError as error:
            raise UserError(f"the job was refused: {error}\n{shlex.join(command)}") from None
        if not (job := re.search(self._scheduler.id_pattern, answer, re.MULTILINE)):
            raise UserError(f"no job id in the answer of {command[0]}: {answer.strip()!r}")
        self._watch = Watch(self._scheduler, self._request, job[1], indices, folder, output)
        write_text(self._job_file, f"{job[1]}\n")

    def _script_text(self, indices: Sequence[int], folder: Path, output: Path) -> str:
        request, scheduler = self._request, self._scheduler
        orders = Orders(
            request.log,
            request.command,
            request.variable,
            list(indices),
            str(folder),
            request.count("num_nodes", 1),
            scheduler.warn_after(self._words),
            scheduler.task_variables,
            scheduler.cores_variables,
        )
        # The script opens its own output: schedulers read %, $, commas and colons in a path.
        return (
            "#!/bin/bash\n"
            f"exec >> {shlex.quote(str(output))} 2>&1\n"
            f"cd {shlex.quote(str(Path.cwd()))} || exit 1\n"
            f"mkdir -p {shlex.quote(str(folder))}\n"
            "if [ -f path.sh ]; then . ./path.sh; fi\n"
            f"exec {shlex.join(PYTHON)} task <<'END'\n{json.dumps(asdict(orders))}\nEND\n"
        )

    def poll(self) -> dict[int, State]:
        return self._watch.poll() if self._watch else {}

    def stop(self, in_a_hurry: Callable[[], bool]) -> None:
        if self._watch and self._watch.close(in_a_hurry):
            self._job_file.unlink(missing_ok=True)
        self._watch = None
