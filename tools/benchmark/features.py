"""Seconds on one core to turn WAV files into an ark of 80-bin filterbanks."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from benchmark.measuring import ASRTK, Bench, Cost, less_start_up

_RATE, _SECONDS = 16000, 7200
_LHOTSE = """
import sys, kaldiio, soundfile
from lhotse import Fbank, FbankConfig
extractor = Fbank(FbankConfig(num_mel_bins=80))
with kaldiio.WriteHelper(f"ark,scp:{sys.argv[2]}/feats.ark,{sys.argv[2]}/feats.scp") as write:
    for name, path in (line.rstrip().split(" ", 1) for line in open(sys.argv[1])):
        write(name, extractor.extract(*soundfile.read(path, dtype="float32")))
"""
Command = Callable[[Path, Path], list[Any]]  # from a data directory and an output folder


def _clips(bench: Bench, seconds: int, count: int) -> Path:
    """Noise, since the time doesn't depend on what is said."""
    folder, rng = bench.work / f"wav-{count}x{seconds}s", np.random.default_rng(0)
    if not (folder / "wav.scp").exists():
        folder.mkdir(exist_ok=True)
        paths = [folder / f"u{number:05}.wav" for number in range(count)]
        for path in paths:
            length = int(seconds * _RATE * rng.uniform(0.5, 1.5))
            soundfile.write(path, rng.integers(-3000, 3000, length, np.int16), _RATE)
        (folder / "wav.scp").write_text("".join(f"{path.stem} {path}\n" for path in paths))
    return folder


def _extract(bench: Bench, seconds: int, command: Command) -> Cost:
    costs, out = [], bench.work / "features"
    for count in (_SECONDS // seconds, 1):
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        costs.append(bench.run(*command(_clips(bench, seconds, count), out), cores=1))
    return less_start_up(*costs)


def time_features(bench: Bench) -> None:
    def ours(data: Path, out: Path) -> list[Any]:
        return [*ASRTK, "features", data, out]

    def kaldi(data: Path, out: Path) -> list[Any]:
        streams = [f"scp:{data}/wav.scp", f"ark,scp:{out}/feats.ark,{out}/feats.scp"]
        return ["compute-fbank-feats", "--dither=0", "--num-mel-bins=80", *streams]

    def lhotse(data: Path, out: Path) -> list[Any]:
        return [bench.peer / "bin/python", "-c", _LHOTSE, data / "wav.scp", out]

    peers = {"Kaldi": kaldi} if shutil.which("compute-fbank-feats") else {}
    for name, peer in (peers | {"Lhotse": lhotse}).items():
        for seconds in (3, 12):
            if bench.wants(title := f"fbank, {name}, 2 hours in clips of {seconds} s"):
                timed = partial(_extract, bench, seconds)
                bench.compare(title, partial(timed, peer), partial(timed, ours))
