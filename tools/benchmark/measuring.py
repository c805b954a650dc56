"""Running a command on set cores, and comparing two sides' measurements."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

ASRTK = (sys.executable, "-m", "asr_toolkit")
HEADER = "| Work | Peer, s | Ours, s | Ratio | Peer, MB | Ours, MB | Note |\n|" + "---|" * 7
# A small process starts each command, since a child's peak memory begins at its parent's size.
_METER = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=2).pid, 0)
print(status, time.perf_counter() - start, usage.ru_maxrss)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float  # the peak of the largest process
    note: str = ""


@dataclass(frozen=True)
class Bench:
    work: Path  # for inputs that are made once, results and logs
    peer: Path  # ESPnet's environment
    datadir: Path | None
    cores: int
    ngpu: int
    repeats: int
    only: Sequence[str]

    def espnet(self, program: str) -> list[Any]:
        return [self.peer / "bin/python", "-m", f"espnet.bin.{program}", "--backend", "pytorch"]

    def run(self, *command: Any, cores: int = 0) -> Cost:
        allowed = sorted(os.sched_getaffinity(0))[: cores or self.cores]
        threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(len(allowed)))
        log = self.work / "last-command.log"
        words = list(map(str, command))
        with log.open("w") as output:
            done = subprocess.run(
                [sys.executable, "-S", "-c", _METER, *words],
                stdout=subprocess.PIPE,
                stderr=output,
                env=os.environ | threads,
                preexec_fn=lambda: os.sched_setaffinity(0, allowed),
                check=True,
            )
        status, seconds, kilobytes = map(float, done.stdout.split())
        if status:
            sys.exit(f"{log.read_text()[-2000:]}\nThis failed: {' '.join(words)}")
        return Cost(seconds, kilobytes / 1024)

    def wants(self, title: str) -> bool:
        return all(word in title for word in self.only)

    def compare(self, title: str, peer: Callable[[], Cost], ours: Callable[[], Cost]) -> None:
        """Print a row. The sides take turns, so that a busy spell is shared by both."""
        sides = list(zip(*((peer(), ours()) for _ in range(self.repeats)), strict=True))
        times = [[cost.seconds for cost in side] for side in sides]
        medians = [statistics.median(side) for side in times]
        cells = [
            title,
            *(
                f"{m:.3g} ({min(t):.3g} to {max(t):.3g})"
                for m, t in zip(medians, times, strict=True)
            ),
            f"{medians[0] / medians[1]:.1f}",
            *(f"{max(cost.megabytes for cost in side):.0f}" for side in sides),
            " against ".join(side[0].note for side in sides if side[0].note),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def per_update(cost: Cost, outdir: Path) -> Cost:
    """From a trainer's `log` with an entry for each update."""
    # The first update warms up, and the last entry includes validation.
    times = [entry["elapsed_time"] for entry in json.loads((outdir / "log").read_text())][:-1]
    return replace(cost, seconds=(times[-1] - times[0]) / (len(times) - 1))


def less_start_up(whole: Cost, one_item: Cost) -> Cost:
    """Imports and loading are paid once however large the job, so neither side counts them."""
    return replace(whole, seconds=whole.seconds - one_item.seconds)
