"""Check in ten minutes that this checkout trains and decodes properly on this machine's GPU.

It needs no network and no installed toolkit, only the toolkit's libraries and pytest.
"""

import argparse
import os
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from gpu_checks.report import Report
from gpu_checks.running import ROOT, Check, Runner

SECONDS = 590


def plan(device: str, datadir: Path | None, work: Path) -> list[list[Check]]:
    """Rounds of checks. Those of a round run side by side, so what is timed has one to itself."""

    def tests(name: str, *target: str) -> Check:
        flags = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={work / name}"]
        return Check(name, ["-m", "pytest", *flags, *target], 240)

    doctor = ["--ngpu=1"] if device == "cuda" else ["--device=cpu"]
    corpus = [f"--datadir={datadir.absolute()}"] if datadir else []
    recipe = [f"--device={device}", *corpus, str(work / "recipe")]
    return [
        [
            Check("doctor", ["-m", "asr_toolkit", "doctor", *doctor], 120),
            tests("models", "test/gpu/test_losses.py", "test/gpu/test_published.py"),
            tests("updates", "test/gpu/test_updates.py"),
            tests("search", "test/gpu/test_searches.py"),
            tests("commands", "test/gpu/test_commands.py"),
            tests("workers", "test/gpu/test_worker_groups.py"),
        ],
        [Check("timing", ["-m", "gpu_checks.timing", f"--device={device}"], 150)],
        [Check("recipe", ["-m", "gpu_checks.recipe", *recipe], SECONDS)],
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", metavar="CHECK", help="run only these checks")
    parser.add_argument("--datadir", type=Path, help="holds an4/; without it, the demo is trained")
    parser.add_argument(
        "--device", choices=("cuda", "cpu"), default="cuda", help="cpu rehearses every check"
    )
    parser.add_argument("--report", type=Path, default=ROOT / "gpu-report.md", metavar="FILE")
    arguments = parser.parse_args()
    if arguments.datadir and not (arguments.datadir / "an4").is_dir():
        parser.error(f"--datadir {arguments.datadir} has no folder an4.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with tempfile.TemporaryDirectory(prefix="gpu-check-") as work:
        rounds = plan(arguments.device, arguments.datadir, Path(work))
        names = [check.name for checks in rounds for check in checks]
        if unknown := set(arguments.only) - set(names):
            parser.error(f"there is no check {min(unknown)}. Choose from {', '.join(names)}.")
        report = Report(arguments.report, arguments.device, arguments.only or names)
        runner = Runner(arguments.device, time.monotonic() + SECONDS)
        with ThreadPoolExecutor(os.cpu_count()) as pool, runner:
            for checks in rounds:
                started = [pool.submit(runner.run, c) for c in checks if c.name in report.names]
                for finished in as_completed(started):
                    report.add(finished.result())
    print(f"{report.verdict} The report is {arguments.report}.")
    return 0 if report.has_passed else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
