"""Running the commands of a wav.scp."""

import os
import select
import signal
import subprocess
import tempfile
from contextlib import suppress
from typing import IO

from asr_toolkit.errors import UserError

TIMEOUT_VARIABLE = "ASRTK_COMMAND_TIMEOUT"
_DEFAULT_TIMEOUT = 30.0  # seconds without output
_MAX_BYTES = 2**32 - 1  # the most that a WAV header can describe
_STDERR_BYTES = 600
# With pipefail, an early step also ends so when a later one has read all that it needs.
_STOPPED_BY_READER = 128 + signal.SIGPIPE


class CommandError(Exception):
    pass


def is_command(source: str) -> bool:
    return source.rstrip().endswith("|")


def run_command(source: str, output: IO[bytes]) -> None:
    """Write what the command `source` prints into the file `output`."""
    timeout = _timeout()
    with (
        tempfile.TemporaryFile() as stderr,
        subprocess.Popen(
            ["bash", "-o", "pipefail", "-c", source.rstrip().removesuffix("|")],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            process_group=0,  # so that a whole pipeline can be stopped
        ) as process,
    ):
        try:
            failure = _collect(process, output, timeout)
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        if failure:
            stderr.seek(max(0, stderr.seek(0, os.SEEK_END) - _STDERR_BYTES))
            said = " ".join(stderr.read().decode(errors="replace").split())
            raise CommandError(f"the command {failure}. Its stderr: {said or '(nothing)'}")


def _timeout() -> float:
    text = os.environ.get(TIMEOUT_VARIABLE, _DEFAULT_TIMEOUT)
    with suppress(ValueError):
        if 0 < (seconds := float(text)) <= 86400:
            return seconds
    raise UserError(f"{TIMEOUT_VARIABLE} must be a number of seconds up to 86400, not {text!r}.")


def _collect(process: subprocess.Popen[bytes], output: IO[bytes], timeout: float) -> str | None:
    """Copy a process's output until it ends. Returns how it failed, if it did."""
    assert process.stdout
    hung = f"timed out, silent for {timeout:g} s ({TIMEOUT_VARIABLE} sets that limit)"
    waiting = select.poll()
    waiting.register(process.stdout, select.POLLIN)
    while True:
        if not waiting.poll(timeout * 1000):
            return hung
        if not (data := os.read(process.stdout.fileno(), 1 << 16)):
            break
        output.write(data)
        if output.tell() > _MAX_BYTES:
            return "wrote over 4 GiB; save its audio as a FLAC file instead"
    try:
        status = process.wait(timeout)
    except subprocess.TimeoutExpired:
        return hung
    if status not in (0, _STOPPED_BY_READER):
        return f"failed with status {status}"
    return None if output.tell() else "wrote nothing"
