"""Run a recipe in mixed precision, kill its training once, continue it, and judge the score."""

import argparse
import json
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import NoReturn

from asr_toolkit.cli import main as asrtk
from asr_toolkit.jobs import processes

# For each recipe its development set, and a WER there that no sound run on a CPU comes near.
BOUNDS = {"an4": ("train_dev", 7.0), "demo": ("dev", 3.0)}
# Sixteen bits are slow on most CPUs, so a rehearsal only shows that the loss falls.
REHEARSAL = ["--device=cpu", "--epochs=3", "--minibatches=6", "--beam-size=1", "--maxlenratio=0.1"]


class Run:
    def __init__(self, folder: Path, flags: list[str]) -> None:
        self.folder, self.flags, self.log = folder, flags, folder / "run.log"

    def start(self, *flags: str) -> subprocess.Popen[bytes]:
        with self.log.open("a") as log:
            command = [self.folder / "run.sh", *self.flags, *flags]
            return subprocess.Popen(command, stdout=log, stderr=log)

    def finish(self, title: str, *flags: str) -> None:
        start = time.monotonic()
        if self.start(*flags).wait():
            self.fail(f"{title} failed.")
        print(f"{title}: {time.monotonic() - start:.0f} s")

    def kill_after_first_epoch(self) -> None:
        start, process = time.monotonic(), self.start("--stage=3")
        while not any(self.folder.glob("exp/*/results/snapshot.ep.*")):
            if process.poll() is not None:
                self.fail("The training ended before its first snapshot.")
            time.sleep(0.02)
        processes.send(processes.family([process.pid]), signal.SIGKILL)
        process.wait()
        print(f"training, until it was killed: {time.monotonic() - start:.0f} s")

    def fail(self, message: str) -> NoReturn:
        sys.exit(f"{self.log.read_text()[-4000:]}\n{message}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", choices=("cuda", "cpu"), required=True)
    parser.add_argument("--datadir", type=Path)
    arguments = parser.parse_args()
    name, on_gpu = "an4" if arguments.datadir else "demo", arguments.device == "cuda"
    flags = ["--ngpu=1", "--train-dtype=bfloat16", *(["--decode-ngpu=1"] if on_gpu else REHEARSAL)]
    print(f"{name}: run.sh {' '.join(flags)}")
    if asrtk(["new-recipe", str(arguments.folder), "--from", name]):
        sys.exit(1)
    run = Run(arguments.folder, flags)
    corpus = [f"--datadir={arguments.datadir}"] if arguments.datadir else []
    run.finish("data and features", *corpus, "--stage=0", "--stop-stage=2")
    run.kill_after_first_epoch()
    run.finish("training, continued", "--stage=4", "--stop-stage=4")
    run.finish("decoding and scoring", "--stage=5")

    (experiment,) = (model.parent for model in run.folder.glob("exp/*/model.asr"))
    if "Resuming from" not in run.log.read_text():
        run.fail("The training did not continue from its snapshot.")
    log = json.loads((experiment / "results/log").read_text())
    losses = [entry[key] for entry in log if (key := "validation/main/loss") in entry]
    print(
        f"{log[-1]['iteration']} updates in {log[-1]['elapsed_time']:.0f} s; "
        f"validation loss from {losses[0]:.2f} to {losses[-1]:.2f}"
    )
    if not losses[-1] < losses[0]:
        run.fail("The validation loss did not fall.")
    rates = {
        path.parent.name: json.loads(path.read_text())["wer"]
        for path in sorted(experiment.glob("decode_*/score.json"))
    }
    for decode, rate in rates.items():
        print(f"{decode}: WER {rate:.2f}")
    development, bound = BOUNDS[name]
    (rate,) = (rate for decode, rate in rates.items() if decode.startswith(f"decode_{development}"))
    if on_gpu and rate > bound:
        run.fail(f"The WER on {development} is above {bound}.")


if __name__ == "__main__":
    main()
