"""A tiny corpus, and recipes that tests drive through their real run.sh."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from asr_toolkit.cli import main

ROOT = Path(__file__).parents[1]
TONES = {"one": 300, "two": 700, "six": 1500, "ten": 2600}
TINY_MODEL = """\
etype: blstmp
elayers: 1
eunits: 8
eprojs: 8
subsample: "1_4"
adim: 8
aconv-chans: 2
aconv-filts: 3
dunits: 8
batch-size: 4
epochs: 1
num-save-attention: 0
"""


def say(path, text, rate=16000):
    """A tone for each word."""
    time = np.arange(rate * 3 // 10) / rate
    tones = [0.3 * np.sin(2 * np.pi * TONES.get(word, 1000) * time) for word in text.split()]
    samples = np.concatenate(tones)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples + np.random.default_rng(0).normal(0, 0.01, len(samples)), rate)


def make_corpus(folder, splits=("train",) * 8 + ("dev", "dev", "test", "test"), rate=16000):
    """Returns the table. Without splits of its own, all of it is by one speaker."""
    words, rows = list(TONES), ["id,path,text,speaker,split"]
    for number, split in enumerate(splits):
        text = f"{words[number % 4]} {words[number // 4 % 4]}"
        say(folder / f"u{number}.wav", text, rate)
        rows.append(f"u{number},u{number}.wav,{text},s{split},{split}")
    (folder / "clips.csv").write_text("\n".join(rows) + "\n")
    return folder / "clips.csv"


def replace_in(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


@dataclass
class Recipe:
    path: Path

    @classmethod
    def for_corpus(cls, path, table, *flags):
        assert main(["new-recipe", str(path), "--corpus", str(table), *flags]) == 0
        (path / "conf/train.yaml").write_text(TINY_MODEL)
        (path / "conf/decode.yaml").write_text("beam-size: 2\n")
        (path / "conf/ngram.yaml").unlink(missing_ok=True)
        replace_in(path / "run.sh", "train_set=train_perturb", "train_set=train")
        replace_in(path / "run.sh", "'dev test'", "test")
        return cls(path)

    def __truediv__(self, name):
        return self.path / name

    def copy(self, path):
        shutil.copytree(self.path, path, symlinks=True)
        return Recipe(path)

    def start(self, *flags, env=None, cwd=None, **options):
        return subprocess.Popen(
            [self.path / "run.sh", *map(str, flags)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            env=env or os.environ | {"OMP_NUM_THREADS": "1"},
            cwd=cwd or self.path.parent,
            **options,
        )

    def run(self, *flags, **options):
        status, output = finish(self.start(*flags, **options))
        assert status == 0, output
        return output

    def refuses(self, *flags, **options):
        status, output = finish(self.start(*flags, **options))
        assert status == 1, output
        assert "Traceback" not in output
        return output

    def one(self, pattern):
        [path] = self.path.glob(pattern)
        return path

    def count(self, pattern):
        return len(list(self.path.glob(pattern)))

    def utterances(self, name, unit="*"):
        return json.loads(self.one(f"dump/{name}/data_{unit}_*.json").read_text())["utts"]

    def times(self, pattern="**/*"):
        files = (path for path in self.path.glob(pattern) if path.is_file())
        return {path: path.stat().st_mtime_ns for path in files}


def finish(process):
    try:
        output = process.communicate(timeout=900)[0]
    except subprocess.TimeoutExpired:
        process.terminate()
        raise
    return process.returncode, output


def made(output):
    """What a run says that it made."""
    return [line[7:] for line in output.splitlines() if line.startswith("Making ")]
