"""Ends a run whose worker is stuck, and says which one.

A thread in each worker watches its own main thread, and the pulse of the next worker in a ring.
The first finds a step that never ends, the second a process that is frozen whole. Both count
ticks and not the clock, so that suspending the entire job does no harm.
"""

import faulthandler
import logging
import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import TracebackType
from typing import NoReturn

from asr_toolkit.training.placement import SCRATCH_VARIABLE, Placement, started_by_launcher

# Seconds without a pulse. A shared disk may stall for a while, and machines start unevenly.
_SILENCE_LOCAL, _SILENCE_SHARED, _SILENCE_AT_START = 30, 180, 600
_DONE, _FAILED = "done", "failed"


class Watchdog:
    def __init__(self, placement: Placement, outdir: Path, timeout: float) -> None:
        self._rank, self._next = placement.rank, (placement.rank + 1) % placement.size
        local = placement.machines == 1
        self._folder = outdir / ".pulse"
        if local and started_by_launcher():
            self._folder = Path(os.environ[SCRATCH_VARIABLE])
        self._timeout, self._has_peers = timeout, placement.size > 1
        self._silence = min(timeout, _SILENCE_LOCAL if local else _SILENCE_SHARED)
        self._busy_ticks: int | None = None  # None while it is others that we wait for
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="watchdog", daemon=True)

    def __enter__(self) -> "Watchdog":
        if self._has_peers:  # which also tells this start's last pulse from an earlier one's
            self._pulse(f"{os.getpid()} 0")
        self._thread.start()
        return self

    def __exit__(self, kind: type | None, error: object, trace: TracebackType | None) -> None:
        self._last_pulse = _FAILED if kind else _DONE
        self._ended.set()
        self._thread.join(timeout=5)

    def step(self) -> None:
        """The main thread is getting on."""
        self._busy_ticks = 0

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._busy_ticks = None
        yield
        self.step()

    def _watch(self) -> None:
        heard, silent_ticks, limit = self._listen(), 0, max(self._timeout, _SILENCE_AT_START)
        tick = 0
        while not self._ended.wait(1.0):
            tick += 1
            if (busy := self._busy_ticks) is not None:
                self._busy_ticks = busy + 1
                if busy > self._timeout:
                    faulthandler.dump_traceback()
                    self._abort(
                        self._rank, f"is stuck: one step has taken {busy} s (--worker-timeout)"
                    )
            if self._has_peers:
                self._pulse(f"{os.getpid()} {tick}")
                if (pulse := self._listen()) != heard:
                    # A failed worker gets a moment to tell its own error first.
                    limit = {_DONE: math.inf, _FAILED: 5}.get(pulse, self._silence)
                    heard, silent_ticks = pulse, 0
                elif (silent_ticks := silent_ticks + 1) > limit:
                    stuck = f"is stuck: it has given no sign of life for {limit:g} s"
                    self._abort(self._next, "has failed" if heard == _FAILED else stuck)
        if self._has_peers:
            self._pulse(self._last_pulse)

    def _pulse(self, text: str) -> None:
        with suppress(OSError):
            self._folder.mkdir(exist_ok=True)
            # Overwritten in place, which needs no new space on a full disk.
            pulse = self._folder / f"pulse.{self._rank}"
            with pulse.open("r+" if pulse.exists() else "w") as stream:
                stream.write(f"{text:32}")

    def _listen(self) -> str:
        with suppress(OSError):
            return (self._folder / f"pulse.{self._next}").read_text().strip()
        return ""

    def _abort(self, rank: int, reason: str) -> NoReturn:
        logging.getLogger(__name__).error(
            f"asrtk: error: worker {rank} {reason}. "
            "The same command continues from the last snapshot."
        )
        os._exit(1)
