"""One run of one command into its log: the same on this machine and on a cluster's node."""

import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from asr_toolkit.jobs import logs
from asr_toolkit.jobs.shell import command_line

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


def environment_for(threads: int) -> dict[str, str]:
    """This process's environment, with the numeric libraries held to `threads` unless it says."""
    # The others override OMP_NUM_THREADS, so they must follow it when the user has set it.
    share = os.environ.get("OMP_NUM_THREADS", str(threads))
    return {**dict.fromkeys(_THREAD_VARIABLES, share), "PYTHONUNBUFFERED": "1", **os.environ}


def shell_status(returncode: int) -> int:
    """A process's status as bash reports it: 128 + N after signal N."""
    return 128 - returncode if returncode < 0 else returncode


class Task:
    def __init__(
        self,
        log: Path,
        command: Sequence[str],
        threads: int,
        environment: Mapping[str, str],
        wrapper: Sequence[str] = (),
    ) -> None:
        line = command_line(command)
        logs.add_header(log, line)
        self._log, self._threads, self._start = log, threads, time.monotonic()
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                [*wrapper, "bash", "-c", line],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**environment_for(threads), **environment},
            )

    def finish(self, stop_signal: int = 0, status: int | None = None) -> int:
        """Close the log and return the status, which is never 0 for a task that was stopped."""
        if status is None:
            status = shell_status(self.process.wait())
        if stop_signal and not status:
            status = 128 + stop_signal
        logs.add_footer(self._log, time.monotonic() - self._start, self._threads, status)
        return status
