"""Signals for a command and all that it started.

Commands stay in their runner's process group, so that whatever suspends or kills the group (a
scheduler, a terminal) takes them too. A single command's processes are therefore found by parent.
"""

import os
import signal
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def catch(*signals: int) -> list[int]:
    """Record these signals from now on, in the list that is returned."""
    caught: list[int] = []
    for number in signals:
        if not (number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN):  # nohup
            signal.signal(number, lambda received, _: caught.append(received))
    return caught


def family(pids: Iterable[int]) -> list[int]:
    """These processes and their descendants. Without /proc, as on macOS, only themselves."""
    children = defaultdict(list)
    for folder in Path("/proc").glob("[0-9]*"):
        children[_status(int(folder.name), "PPid")].append(int(folder.name))
    members = list(pids)
    for member in members:
        members += children.pop(str(member), [])
    return list(dict.fromkeys(members))


def is_alive(pid: int) -> bool:
    return _status(pid, "State") not in ("", "Z")


def handles(pid: int, number: int) -> bool:
    return bool(int(_status(pid, "SigCgt") or "0", 16) >> (number - 1) & 1)


def send(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def _status(pid: int, name: str) -> str:
    """A field of the kernel's record of a process; empty once the process is gone."""
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines():
            if line.startswith(f"{name}:"):
                return line.split()[1]
    return ""
