"""What run.pl, queue.pl, slurm.pl and pbs.pl start."""

import signal
import sys
from collections.abc import Sequence

from asr_toolkit.errors import UserError
from asr_toolkit.jobs import node
from asr_toolkit.jobs.driver import drive
from asr_toolkit.jobs.request import Request, parse_request
from asr_toolkit.jobs.runners import LAUNCHERS, backend_for

_HELP = f"""\
usage: {{name}} [options] [JOB=1:N] LOG COMMAND...

Runs COMMAND into LOG and waits. With a range it runs N jobs, with JOB replaced in both.

  --gpu N, --num-threads N, --mem SIZE, --time H:MM:SS
                     what each job needs; a queue file may define more
  --max-jobs-run N   at most N jobs at once
  --num-nodes N      start the command once on each of N nodes (Slurm)
  -q NAME            the queue or partition; other short options go to the scheduler
  --config FILE      the queue file (conf/queue.conf, conf/slurm.conf or conf/pbs.conf)
  --max-resubmits N  how often a job that exits with 75 is submitted again ({Request.max_resubmits})
  --status-wait S    seconds to wait for an ended job's status file ({Request.status_wait})
  --skip-done        leave out jobs whose log ends with status 0
  --follow           print a single job's output as it comes
  --dry-run          print the submit command and do nothing"""


def main(argv: Sequence[str]) -> int:
    role, *arguments = argv
    if role == "task":
        return node.run_task()
    if role == "copy":
        return node.run_copy(arguments[0], arguments[1:])
    name = LAUNCHERS[role]
    if arguments in ([], ["-h"], ["--help"]):
        print(_HELP.format(name=name))
        return 0 if arguments else 1
    try:
        request = parse_request(arguments)
        status = drive(name, request, backend_for(role, request))
    except (UserError, OSError) as error:
        print(f"{name}: error: {error}", file=sys.stderr)
        return 1
    if status < 0:  # A shell stops its script only if its child died of the signal.
        signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    return status
