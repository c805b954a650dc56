"""Where jobs run: cmd.sh's three commands, as --scheduler and --queue change them."""

import logging
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from asr_toolkit.errors import UserError
from asr_toolkit.jobs.local import usable_cores
from asr_toolkit.jobs.request import parse_options
from asr_toolkit.jobs.runners import LAUNCHERS, check_runner, scheduler_of, schedulers_on_path
from asr_toolkit.options import flag
from asr_toolkit.recipe.flags import Flags

logger = logging.getLogger(__name__)

_PORTABLE = ("mem", "time", "num_threads", "max_jobs_run")  # options that any scheduler knows
_MOST_JOBS = 32


@dataclass(frozen=True)
class Runners:
    train_cmd: list[str]
    cuda_cmd: list[str]
    decode_cmd: list[str]


def choose_runners(flags: Flags, cmd_sh: Mapping[str, str]) -> Runners:
    """The commands with all their options. Those that the chosen stages use have been checked."""
    recipe, training = flags.recipe, flags.training.run
    on_cpus = recipe.runs(1) or bool(flags.ngram and recipe.runs(3))
    is_used = {"train_cmd": on_cpus, "cuda_cmd": flags.trains, "decode_cmd": recipe.runs(5)}
    # Kaldi's cmd.sh may set train_cmd alone.
    fallback = cmd_sh.get("train_cmd") or LAUNCHERS["local"]
    commands = {name: _words(name, cmd_sh.get(name) or fallback) for name in is_used}
    scheduler = recipe.scheduler
    if recipe.queue and not scheduler and is_local(commands["cuda_cmd"]):
        scheduler = _only_scheduler(recipe.queue)
    if scheduler:
        commands = {name: _moved_to(scheduler, words) for name, words in commands.items()}

    cuda = commands["cuda_cmd"]
    if training.ngpu or "--gpu" in cuda:
        cuda += ["--gpu", str(training.ngpu)]
    if training.num_nodes > 1:
        cuda += ["--num-nodes", str(training.num_nodes)]
    if recipe.queue and is_local(cuda):
        logger.info(f"Note: --queue {recipe.queue} has no effect with --scheduler local.")
    elif recipe.queue:
        cuda += ["-q", recipe.queue]
    if flags.decoding.run.ngpu:
        commands["decode_cmd"] += ["--gpu", "1"]

    for name, words in commands.items():
        if is_used[name]:
            if not shutil.which(words[0]):
                raise UserError(f"cmd.sh: {name} runs {words[0]}, which is not on PATH.")
            check_runner(words, must_submit=not recipe.dry_run)
    return Runners(**commands)


def is_local(command: list[str]) -> bool:
    return scheduler_of(command[0]) == "local"


def job_count(command: list[str], wanted: int | None, utterances: int, least_each: int) -> int:
    """Unless the user chose, no more jobs than can run at once or are worth starting."""
    at_once = min(usable_cores(), _MOST_JOBS) if is_local(command) else _MOST_JOBS
    if not utterances:  # a dry run, before the set exists
        return wanted or at_once
    return min(wanted, utterances) if wanted else max(1, min(at_once, utterances // least_each))


def _words(name: str, text: str) -> list[str]:
    try:
        program, *options = shlex.split(text)
    except ValueError:
        raise UserError(f"cmd.sh: {name} is not a command: {text!r}. Try run.pl.") from None
    # utils/queue.pl and the like mean the runner of that name, which path.sh put on PATH.
    return [Path(program).name if scheduler_of(program) else program, *options]


def _only_scheduler(queue: str) -> str:
    found = schedulers_on_path()
    if len(found) == 1:
        return found[0]
    if found:
        choices = " or ".join(f"--scheduler {name}" for name in found)
        raise UserError(f"--queue {queue}: this machine has several schedulers. Pass {choices}.")
    raise UserError(
        f"--queue {queue} needs a scheduler, but neither sbatch nor qsub is on PATH. "
        "Work on a submit host, or pass --scheduler local to run here."
    )


def _moved_to(scheduler: str, words: list[str]) -> list[str]:
    """The command for `scheduler`, without what only another scheduler would understand."""
    if scheduler_of(words[0]) == scheduler:
        return words
    resources = parse_options(words[1:])[0].resources if scheduler_of(words[0]) else {}
    kept = [(flag(name), resources[name]) for name in _PORTABLE if name in resources]
    return [LAUNCHERS[scheduler], *(word for option in kept for word in option)]
