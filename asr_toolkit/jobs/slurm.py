"""Slurm. It asks `squeue` alone, since `sacct` needs a database that not every site runs."""

import os
import re
import signal
from collections.abc import Sequence
from contextlib import suppress

from asr_toolkit.jobs.scheduler import (
    Report,
    Scheduler,
    SchedulerError,
    Seen,
    Submission,
    ask,
    warning_margin,
)

# Slurm signals every process of a step, so the warning travels as one that is ignored by default.
NODE_WARNING = signal.SIGURG

_ENDINGS = {
    "COMPLETED": Seen.EXITED,
    "FAILED": Seen.EXITED,
    "TIMEOUT": Seen.EVICTED,
    "PREEMPTED": Seen.EVICTED,
    **dict.fromkeys(
        ("CANCELLED", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "DEADLINE", "SPECIAL_EXIT"),
        Seen.LOST,
    ),
}
# Reasons for which a job would stay pending until somebody changed it or the cluster.
_HOPELESS = re.compile(
    r"Partition(TimeLimit|NodeLimit|Config)|DependencyNeverSatisfied|Invalid(Account|QOS)"
    r"|Max\w*PerJob|JobHoldMaxRequeue|launch failed"
)


class Slurm(Scheduler):
    queue_file = "conf/slurm.conf"
    default_rules = """
        command sbatch --export=ALL
        option name=* --job-name $0
        option time=* --time $0
        option mem=* --mem $0
        option mem=0
        option num_threads=* --cpus-per-task $0
        option gpu=* --gres=gpu:$0
        option gpu=0
    """
    task_variables = ("SLURM_ARRAY_TASK_ID",)
    cores_variables = ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")
    id_pattern = r"^(?:Submitted batch job )?([0-9]+(?:;\S+)?)$"

    def submit_command(self, words: list[str], submission: Submission) -> list[str]:
        # "B:" sends the warning to the batch script, which passes it on.
        margin = warning_margin(_time_limit(words))
        defaults = {
            ("--job-name", "-J"): submission.name,
            ("--output", "-o"): "/dev/null",
            ("--signal",): f"B:USR1@{margin:.0f}",
        }
        command = [word for word in words if word not in ("--wait", "-W")] + ["--parsable"]
        command += [f"{f[0]}={value}" for f, value in defaults.items() if not _value(words, *f)]
        if submission.queue:
            command.append(f"--partition={submission.queue}")
        if submission.nodes > 1:
            command += [f"--nodes={submission.nodes}", "--ntasks-per-node=1"]
        if submission.tasks > 1:
            at_once = f"%{submission.at_once}" if submission.at_once else ""
            command.append(f"--array=1-{submission.tasks}{at_once}")
        return command

    def query(self, job: str) -> dict[int, Report]:
        number, cluster = _split_id(job)
        columns = "--Format=ArrayTaskID:20,State:30,exit_code:20,Partition:999,Reason:200"
        squeue = ["squeue", "-h", "--all", "--array", "-t", "all", "-j", number, columns, *cluster]
        rows = ask(*squeue, gone="Invalid job id")
        found = re.findall(r"^(N/A|[0-9]+) +(\S+) +([0-9]+) +(\S+) +(.*?) *$", rows, re.MULTILINE)
        return {
            1 if task == "N/A" else int(task): _report(state, int(wait_status), partitions, reason)
            for task, state, wait_status, partitions, reason in found
        }

    def cancel(self, job: str) -> None:
        number, cluster = _split_id(job)
        ask("scancel", *cluster, number)


def on_every_node() -> tuple[list[str], dict[str, str]]:
    """Inside a job: the words that start a command once a node, and where those copies meet."""
    first = ask("scontrol", "show", "hostnames", os.environ["SLURM_JOB_NODELIST"]).split()[0]
    # A node's name need not be a host name.
    address = re.search(r"\bNodeAddr=(\S+)", ask("scontrol", "show", "node", first))
    meeting_place = {
        "MASTER_ADDR": address[1] if address else first,
        # Different for jobs that share a node, and below the ports that Linux hands out itself.
        "MASTER_PORT": str(20_000 + int(os.environ["SLURM_JOB_ID"]) % 10_000),
    }
    # srun inherits a site's `--export=PATH` from sbatch, but not its --cpus-per-task.
    words = ["srun", "-K", "--ntasks-per-node=1", "--export=ALL"]
    if cores := os.environ.get("SLURM_CPUS_PER_TASK"):
        words.append(f"--cpus-per-task={cores}")
    return words, meeting_place


def warn_every_node() -> None:
    with suppress(SchedulerError):
        ask("scancel", f"--signal={NODE_WARNING.value}", os.environ["SLURM_JOB_ID"])


def _report(state: str, wait_status: int, partitions: str, reason: str) -> Report:
    reason = "" if reason == "None" else reason
    # With several partitions the reason is that of one, and the job may yet start in another.
    if state == "PENDING" and "," not in partitions and _HOPELESS.search(reason):
        advice = "Compare its time, nodes and memory with the limits that `sinfo -l` shows"
        return Report(Seen.LOST, f"Slurm won't start it in {partitions} ({reason}). {advice}")
    if state not in _ENDINGS:
        return Report(Seen.PENDING, reason) if state == "PENDING" else Report(Seen.RUNNING)
    if state == "FAILED" and wait_status & 0x7F:
        return Report(Seen.LOST, f"Slurm reports FAILED (signal {wait_status & 0x7F})")
    return Report(_ENDINGS[state], f"Slurm reports {state}", may_be_cancelled=False)


def _split_id(job: str) -> tuple[str, list[str]]:
    number, _, cluster = job.partition(";")
    return number, [f"--clusters={cluster}"] if cluster else []


def _value(words: Sequence[str], *flags: str) -> str:
    """The last value of an option in `words`, under any of its names."""
    found = ""
    for word, following in zip(words, [*words[1:], ""], strict=True):
        flag, equals, value = word.partition("=")
        if flag in flags:
            found = value if equals else following
    return found


def _time_limit(words: Sequence[str]) -> float | None:
    """Seconds, from sbatch's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    match = re.fullmatch(r"(?:([0-9]+)-)?([0-9]+(?::[0-9]+){0,2})", _value(words, "--time", "-t"))
    if not match:
        return None
    parts = [int(part) for part in match[2].split(":")]
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    seconds = int(match[1] or 0) * 86_400 + sum(p * u for p, u in zip(parts, units, strict=False))
    return -(-seconds // 60) * 60  # Slurm rounds up to a minute
