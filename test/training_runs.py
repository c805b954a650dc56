"""Tiny dumps in ESPnet's format, and real `asrtk train` processes on them."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import kaldiio
import numpy as np
import torch
from tiny_models import BINS, OUTPUTS, SIZES

from asr_toolkit.cli import main
from asr_toolkit.storage.lm_file import LmFile
from asr_toolkit.storage.model_file import ModelFile
from asr_toolkit.training.signals import STOP_SIGNALS
from asr_toolkit.training.update import Updater

TOKENS = ["<unk>", "<space>", "a", "b", "c"]
MODEL = [f"--{name}={value}" for name, value in SIZES.items()]
EXACT = ["--train-dtype=float64"]
AUGMENT = [
    *("--tempo-change=0.3", "--freq-warp=1", "--contrast-change=0.2", "--gain-drift=0.5"),
    "--time-warp=3",
    "--freq-masks=1",
    "--freq-mask-width=3",
    "--time-masks=1",
    "--time-mask-width=5",
    "--sampling-probability=0.3",
]
PATIENCE = 240  # seconds; only there so that a hang fails a test in the end


def utterances(lengths, seed=0):
    """id -> (features, token ids). Each token raises its own bin, which can be learned."""
    rng = np.random.default_rng(seed)
    made = {}
    for number, frames in enumerate(lengths):
        ids = rng.integers(3, OUTPUTS - 1, rng.integers(1, 4))
        features = rng.normal(0, 0.5, (frames, BINS)).astype(np.float32)
        for token, span in zip(ids, np.array_split(np.arange(frames), len(ids)), strict=True):
            features[span[2:-2], token] += 3
        made[f"s{number % 3}-u{number:03}"] = (features, ids.tolist())
    return made


def write_manifest(path, made, **ark_options):
    ark, scp = path.with_suffix(".ark"), path.with_suffix(".scp")
    matrices = {name: features for name, (features, _) in made.items()}
    kaldiio.save_ark(str(ark), matrices, scp=str(scp), **ark_options)
    locations = dict(line.split(" ", 1) for line in scp.read_text().splitlines())
    entries = {}
    for name, (features, ids) in made.items():
        tokens = [TOKENS[token - 1] for token in ids]
        output = {"name": "target1", "shape": [len(ids), OUTPUTS], "text": "".join(tokens)}
        output.update(token=" ".join(tokens), tokenid=" ".join(map(str, ids)))
        source = {"name": "input1", "feat": locations[name], "shape": list(features.shape)}
        entries[name] = {"input": [source], "output": [output], "utt2spk": name[:2]}
    path.write_text(json.dumps({"utts": entries}, indent=4))
    return path


@dataclass
class Dump:
    folder: Path

    @classmethod
    def make(cls, folder, train=None, valid=None, **ark_options):
        folder.mkdir(parents=True, exist_ok=True)
        write_manifest(folder / "train.json", train or utterances(range(30, 64, 2)), **ark_options)
        write_manifest(folder / "valid.json", valid or utterances([33, 47], seed=1), **ark_options)
        lines = [f"{token} {number}\n" for number, token in enumerate(TOKENS, start=1)]
        (folder / "units.txt").write_text("".join(lines))
        return cls(folder)

    def arguments(self, outdir, *flags):
        paths = {"train-json": "train.json", "valid-json": "valid.json", "dict": "units.txt"}
        inputs = [f"--{flag}={self.folder / name}" for flag, name in paths.items()]
        defaults = [*MODEL, "--epochs=1", "--batch-size=5", "--num-save-attention=1"]
        return ["train", *inputs, f"--outdir={outdir}", *defaults, *map(str, flags)]

    def train_here(self, outdir, *flags):
        """In this process, which saves starting torch again. Returns the exit status."""
        handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
        try:
            return main(self.arguments(outdir, *flags))
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    @contextmanager
    def start(self, outdir, *flags, fault="", launcher=()):
        """A real process. Each worker first runs the Python code in `fault`."""
        env = os.environ | {"OMP_NUM_THREADS": "1"}
        if fault:
            hook = outdir.with_name(outdir.name + "-fault")
            hook.mkdir(exist_ok=True)
            (hook / "sitecustomize.py").write_text(_FAULT_PRELUDE + fault)
            env["PYTHONPATH"] = str(hook)
        command = [*(launcher or [sys.executable]), "-m", "asr_toolkit"]
        with output_of(outdir).open("a") as output:
            process = subprocess.Popen(
                [*command, *self.arguments(outdir, *flags)], env=env, stdout=output, stderr=output
            )
        try:
            yield process
        finally:
            process.kill()
            process.wait()

    def train(self, outdir, *flags, status=0, **options):
        """Run a real process to its end, and return what it printed."""
        output_of(outdir).unlink(missing_ok=True)
        with self.start(outdir, *flags, **options) as process:
            process.wait(PATIENCE)
        output = output_of(outdir).read_text()
        assert process.returncode == status, output
        assert "Traceback" not in output, output
        return output


class TextDump(Dump):
    """For `asrtk lm-train`."""

    @classmethod
    def make(cls, folder, train="ab c\nb\ncab ba\nc c a\nbca\naa\nb ab\n", valid="ab\nc ba\n"):
        Dump.make(folder)
        (folder / "train.txt").write_text(train)
        (folder / "valid.txt").write_text(valid)
        return cls(folder)

    def arguments(self, outdir, *flags):
        paths = {"train-text": "train.txt", "valid-text": "valid.txt", "dict": "units.txt"}
        replaced = {"--vocabsize": "dict", "--train-label": "train-text"}
        for given in flags:
            paths.pop(replaced.get(str(given).partition("=")[0]), None)
        inputs = [f"--{flag}={self.folder / name}" for flag, name in paths.items()]
        defaults = ["--unit=12", "--dropout-rate=0", "--epochs=1", "--batch-size=3"]
        return ["lm-train", *inputs, f"--outdir={outdir}", *defaults, *map(str, flags)]


_FAULT_PRELUDE = """
import os, signal, time, torch
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.training.update import Updater
RANK = int(os.environ.get("RANK", 0))

def before_update(action):
    backward = Updater.backward
    def wrapped(self, pieces, count, iteration):
        action(iteration)
        return backward(self, pieces, count, iteration)
    Updater.backward = wrapped
"""


def signal_at(monkeypatch, method, call):
    """Send this process TERM at that call of an `Updater` method."""
    original, calls = getattr(Updater, method), []

    def wrapped(*arguments):
        calls.append(None)
        if len(calls) == call:
            os.kill(os.getpid(), signal.SIGTERM)
        return original(*arguments)

    monkeypatch.setattr(Updater, method, wrapped)


def workers(count):
    return [f"--ngpu={count}", "--device=cpu"]


def output_of(outdir):
    return outdir.with_name(outdir.name + ".out")


def wait_until(condition, process=None):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline and (process is None or process.poll() is None)
        time.sleep(0.01)


def saved(outdir, name="model.last"):
    return (LmFile if (outdir / "rnnlm.model.best").exists() else ModelFile).load(outdir / name)


def weights(outdir, name="model.last"):
    return torch.cat([value.flatten() for value in saved(outdir, name).model.state_dict().values()])


def distance(first, second, name="model.last"):
    return float((weights(first, name) - weights(second, name)).abs().max())


def log_of(outdir):
    """Without the times, which differ from run to run."""
    entries = json.loads((outdir / "log").read_text())
    return [{key: value for key, value in e.items() if key != "elapsed_time"} for e in entries]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
