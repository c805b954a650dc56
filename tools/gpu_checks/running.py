"""Each check is a process of its own, so one that crashes or hangs takes no other with it."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Check:
    name: str
    arguments: list[str]  # of Python
    seconds: float  # the most that it may take


@dataclass(frozen=True)
class Outcome:
    name: str
    fault: str  # empty when it passed
    seconds: float
    output: str


class Runner:
    def __init__(self, device: str, deadline: float) -> None:
        self._deadline = deadline
        self._running: set[int] = set()
        paths = [str(ROOT), str(ROOT / "tools"), os.environ.get("PYTHONPATH", "")]
        self._environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "PYTHONUNBUFFERED": "1",
            "ASRTK_PYTHON": sys.executable,
            "ASRTK_TEST_DEVICE": device,
        }

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        """After Ctrl-C, ends the checks that are running and starts no more."""
        self._deadline = 0
        for group in list(self._running):
            _kill(group)

    def run(self, check: Check) -> Outcome:
        start = time.monotonic()
        limit = min(check.seconds, self._deadline - start)
        if limit <= 0:
            return Outcome(check.name, "no time was left for it", 0, "")
        with TemporaryFile("w+", errors="replace") as output:
            process = subprocess.Popen(
                [sys.executable, *check.arguments],
                cwd=ROOT,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            self._running.add(process.pid)
            try:
                fault = f"exit status {status}" if (status := process.wait(limit)) else ""
            except subprocess.TimeoutExpired:
                fault = f"stopped after {limit:.0f} s"
            _kill(process.pid)
            process.wait()
            self._running.remove(process.pid)
            output.seek(0)
            return Outcome(check.name, fault, time.monotonic() - start, output.read())


def _kill(group: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(group, signal.SIGKILL)
