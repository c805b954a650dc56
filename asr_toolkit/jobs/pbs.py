"""PBS Professional, OpenPBS and Torque."""

import re
from contextlib import suppress
from functools import cached_property

from asr_toolkit.jobs.qsub import Qsub, completed
from asr_toolkit.jobs.scheduler import Report, SchedulerError, Seen, Submission, ask

_SYSTEM_HOLD = "s"


class Pbs(Qsub):
    queue_file = "conf/pbs.conf"
    default_rules = """
        command qsub -V
        option name=* -N $0
        option time=* -l walltime=$0
        option mem=* -l mem=$0
        option mem=0
        option num_threads=* -l ncpus=$0
        option num_threads=1
        option gpu=* -l ngpus=$0
        option gpu=0
    """
    task_variables = ("PBS_ARRAY_INDEX", "PBS_ARRAYID")
    cores_variables = ("NCPUS", "PBS_NUM_PPN")
    id_pattern = r"^([0-9]+(?:\[\])?(?:\.\S+)?)$"
    time_resource = "walltime"

    @cached_property
    def _is_torque(self) -> bool:
        """The others call their version `pbs_version`. Torque prints its own to stderr."""
        with suppress(SchedulerError):
            return "pbs_version" not in ask("qstat", "--version")
        return False

    def submit_command(self, words: list[str], submission: Submission) -> list[str]:
        # Older servers take names of at most 15 characters.
        defaults = {"-N": submission.name[:15], "-j": "oe", "-o": "/dev/null"}
        command = completed(words, defaults, submission.queue)
        if submission.tasks > 1:
            at_once = f"%{submission.at_once}" if submission.at_once else ""
            command += ["-t" if self._is_torque else "-J", f"1-{submission.tasks}{at_once}"]
        return command

    def query(self, job: str) -> dict[int, Report]:
        return self._list(job)

    def history(self, job: str) -> dict[int, Report]:
        return {} if self._is_torque else self._list(job, "-x")

    def _list(self, job: str, *flags: str) -> dict[int, Report]:
        listing = ask("qstat", "-f", "-t", *flags, job, gone="(?i)Unknown Job Id|Job has finished")
        reports = {}
        # Long values go on after a newline and a tab.
        for record in listing.replace("\n\t", "").split("Job Id: ")[1:]:
            if task := re.match(r"[0-9]+(?:\[([0-9]+)\])?(?![0-9\[])", record):
                fields = re.findall(r"^ +(\S+) = (.*)$", record, re.MULTILINE)
                reports[int(task[1] or 1)] = self._report({k.lower(): v for k, v in fields})
        return reports

    def _report(self, fields: dict[str, str]) -> Report:
        state, comment = fields["job_state"], fields.get("comment", "")
        never_starts = comment.startswith("Can Never Run") or (
            state == "H" and _SYSTEM_HOLD in fields.get("hold_types", "") and "too many" in comment
        )
        if never_starts:
            return Report(Seen.LOST, f"PBS will never start it ({comment})")
        if state in "QHWT":
            return Report(Seen.PENDING, comment)
        if state not in "FXC":
            return Report(Seen.RUNNING)
        if "exit_status" not in fields:
            return Report(Seen.LOST, f"PBS ended it before it ran ({comment or 'qdel'})")
        status = int(fields["exit_status"])
        if status == (-11 if self._is_torque else -29):
            return Report(
                Seen.EVICTED, "PBS reports that it ran out of walltime", may_be_cancelled=False
            )
        reason = f"PBS reports exit status {status}" + (f" ({comment})" if comment else "")
        return Report(Seen.EXITED if 0 <= status <= 128 else Seen.LOST, reason)
