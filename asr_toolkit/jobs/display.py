"""What the user sees while waiting: counts of jobs and, for a single job, its log's progress."""

import os
import sys
import time
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from asr_toolkit.jobs.backend import Phase, State

_FIRST_PAUSE, _LONGEST_PAUSE = 5.0, 300.0  # seconds between lines, when they can't be overwritten


class Display:
    def __init__(self, name: str, log: Path | None, follow: bool) -> None:
        self._name, self._log, self._follow = name, log, follow
        self._on_terminal = sys.stderr.isatty()
        self._offset = 0
        self._progress = self._shown = ""
        self._pause = _FIRST_PAUSE
        self._next_time = time.monotonic() + (0.5 if self._on_terminal else self._pause)

    def update(self, states: Collection[State]) -> None:
        self._read_log()
        if time.monotonic() < self._next_time:
            return
        line = f"{self._name}: {_summary(states)}{self._progress}"
        if line == self._shown:
            return
        self._shown = line
        if self._on_terminal:
            width = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            print(f"\r{line[: width - 1]}\x1b[K", end="", file=sys.stderr, flush=True)
        else:
            print(line, file=sys.stderr)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE)
            self._next_time = time.monotonic() + self._pause

    def say(self, message: str) -> None:
        self.clear()
        print(f"{self._name}: {message}", file=sys.stderr)

    def clear(self) -> None:
        if self._on_terminal and self._shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
            self._shown = ""

    def _read_log(self) -> None:
        if not (self._log and self._log.is_file()):
            return
        # Opened each time, since that is when NFS looks for what other machines have written.
        with self._log.open("rb") as stream:
            stream.seek(self._offset)
            for raw in stream:
                if not raw.endswith(b"\n"):
                    break
                self._offset += len(raw)
                line = raw.decode(errors="replace").rstrip()
                if line.startswith("progress:"):
                    self._progress = f" | {line.removeprefix('progress:').strip()}"
                elif self._follow and not line.startswith("# "):
                    self.clear()
                    print(line, flush=True)


def _summary(states: Collection[State]) -> str:
    counts = Counter(state.phase for state in states)
    why = next((s.reason for s in states if not s.has_ended and s.reason), "")
    phases = [p for p in Phase if counts[p] or p in (Phase.PENDING, Phase.RUNNING, Phase.DONE)]
    if len(states) == 1:
        summary = next(iter(counts)).value
    else:
        summary = ", ".join(f"{counts[phase]} {phase.value}" for phase in phases)
    return f"{summary} ({why})" if why else summary
