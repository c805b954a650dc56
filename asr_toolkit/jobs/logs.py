"""A job's log, in Kaldi's format: the command's output between lines that start with `#`."""

import os
import re
import time
from pathlib import Path

_TAIL_BYTES = 16_384


def add_notes(log: Path, *notes: str) -> None:
    lines = [f"# {line}\n" for note in notes for line in note.split("\n")]
    unfinished_line = _last_bytes(log, 1) not in (b"", b"\n")
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as stream:
        stream.write(os.fsencode("\n" * unfinished_line + "".join(lines)))


def add_header(log: Path, command: str) -> None:
    add_notes(log, f"Running on {os.uname().nodename}", f"Started at {_date()}", command)


def add_footer(log: Path, seconds: float, threads: int, status: int) -> None:
    add_notes(
        log,
        f"Accounting: time={seconds:.0f} threads={threads}",
        f"Finished at {_date()} with status {status}",
    )


def tail(log: Path, lines: int) -> list[str]:
    return _last_bytes(log, _TAIL_BYTES).decode(errors="replace").splitlines()[-lines:]


def final_status(log: Path) -> int | None:
    """The status that the log ends with, if it exists and ends with one."""
    match = re.fullmatch(r"# Finished at .* with status ([0-9]+)", "".join(tail(log, 1)))
    return int(match[1]) if match else None


def _date() -> str:
    return time.strftime("%a %b %d %H:%M:%S %Z %Y")


def _last_bytes(log: Path, count: int) -> bytes:
    if not log.is_file():
        return b""
    with log.open("rb") as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - count))
        return stream.read()
