"""Grid Engine."""

import getpass
import re
from itertools import pairwise

from asr_toolkit.jobs.qsub import Qsub, completed, without
from asr_toolkit.jobs.scheduler import Report, SchedulerError, Seen, Submission, ask

_ROW = re.compile(r"<job_list\b.*?</job_list>", re.DOTALL)


class GridEngine(Qsub):
    queue_file = "conf/queue.conf"
    default_rules = """
        command qsub -V
        option name=* -N $0
        option time=* -l h_rt=$0
        option mem=* -l mem_free=$0
        option mem=0
        option num_threads=* -pe smp $0
        option num_threads=1
        option gpu=* -l gpu=$0
        option gpu=0
    """
    task_variables = ("SGE_TASK_ID",)
    cores_variables = ("NSLOTS",)
    id_pattern = r"^(?:Your job(?:-array)? )?([0-9]+)\b"
    time_resource = "h_rt"

    def submit_command(self, words: list[str], submission: Submission) -> list[str]:
        # `-w e` refuses a request that no queue could ever meet, which would wait for ever.
        defaults = {"-N": submission.name, "-j": "y", "-o": "/dev/null", "-w": "e"}
        command = completed(without(words, "-sync"), defaults, submission.queue)
        if submission.tasks == 1:
            return without(command, "-tc")
        command += ["-t", f"1-{submission.tasks}"]
        if submission.at_once and "-tc" not in words:
            command += ["-tc", str(submission.at_once)]
        return command

    def submit(self, command: list[str]) -> str:
        try:
            return ask(*command)
        except SchedulerError as error:
            if "no suitable queues" not in str(error):
                raise
        *options, script = without(command, "-w")
        _check_is_possible(options, script)
        return ask(*options, "-w", "n", script)

    def query(self, job: str) -> dict[int, Report]:
        reports, error = {}, ""
        for row in _ROW.findall(ask("qstat", "-xml", "-g", "d", "-u", getpass.getuser())):
            fields = dict(re.findall(r"<(\w+)>([^<]*)</", row))
            if fields["JB_job_number"] != job:
                continue
            state = fields["state"]
            if "E" in state:
                error = error or _error_reason(job)
                report = Report(Seen.LOST, f"Grid Engine put it in state {state}: {error}")
            elif "q" in state:
                report = Report(Seen.PENDING, "held" if "h" in state else "")
            else:
                report = Report(Seen.RUNNING)
            reports[int(fields.get("tasks", 1))] = report
        return reports

    def history(self, job: str) -> dict[int, Report]:
        reports = {}
        for record in re.split(r"^=+$", ask("qacct", "-j", job), flags=re.MULTILINE)[1:]:
            fields = dict(re.findall(r"^(\w+) +(.*?) *$", record, re.MULTILINE))
            failed, status = " ".join(fields["failed"].split()), fields["exit_status"].split()[0]
            reason = f"Grid Engine reports exit status {status}, failed {failed}"
            if int(status) > 128:
                reason += f" (signal {int(status) - 128}: qdel, or a time or memory limit)"
            task = int(fields["taskid"]) if fields["taskid"].isdigit() else 1
            ended_itself = failed == "0" and int(status) <= 128
            reports[task] = Report(Seen.EXITED if ended_itself else Seen.LOST, reason)
        return reports


def _check_is_possible(options: list[str], script: str) -> None:
    """Ask again without the values that hosts measure, such as mem_free and arch.

    `-w e` knows nothing of those, so it refuses every job that names one.
    """
    measured = set(re.findall(r"\b[hg]l:(\w+)=", ask("qhost", "-F")))
    lists = [value for flag, value in pairwise(options) if flag == "-l"]
    requests = [request for text in lists for request in text.split(",")]
    fixed = ",".join(request for request in requests if request.split("=")[0] not in measured)
    ask(*without(options, "-l"), *(["-l", fixed] if fixed else []), "-w", "v", script)
    for memory in (r.removeprefix("mem_free=") for r in requests if r.startswith("mem_free=")):
        if "hl:mem_total" not in ask("qhost", "-F", "mem_total", "-l", f"mem_total={memory}"):
            raise SchedulerError(f"no host has {memory} of memory")


def _error_reason(job: str) -> str:
    match = re.search(r"^error reason +[0-9]+: +(.*)", ask("qstat", "-j", job), re.MULTILINE)
    return match[1] if match else "no reason given"
