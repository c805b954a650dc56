"""Inputs of any size, made by repeating the demo's synthetic speech."""

import csv
import random
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from asr_toolkit.corpus.audio import iter_audio
from asr_toolkit.corpus.importing import read_corpus
from asr_toolkit.recipe.install import EGS

DEMO = EGS / "demo/asr1"
_RATE = 16000


class Clip(NamedTuple):
    split: str
    speaker: str
    text: str
    samples: np.ndarray


@cache
def demo_clips() -> list[Clip]:
    """Shuffled, so that any stretch of them has some of each set."""
    clips = []
    for split, utterances in read_corpus(DEMO / "corpus/utterances.tsv").items():
        for utterance, samples in iter_audio(utterances, _RATE):
            if isinstance(samples, Exception):
                raise samples
            clips.append(Clip(split, utterance.speaker, utterance.text or "", samples))
    random.Random(0).shuffle(clips)
    return clips


def some_clips(count: int) -> Iterator[Clip]:
    return islice(cycle(demo_clips()), count)


def write_table(path: Path, clips: Iterable[Clip]) -> Path:
    """A WAV file for each clip, and the table of them that `asrtk data import` reads."""
    path.parent.mkdir(parents=True)
    with path.open("w", newline="") as file:
        table = csv.writer(file, delimiter="\t")
        table.writerow(["split", "speaker", "text", "audio"])
        for number, (*fields, samples) in enumerate(clips):
            soundfile.write(audio := path.with_name(f"u{number:06}.wav"), samples, _RATE)
            table.writerow([*fields, audio])
    return path


def write_recording(path: Path, minutes: int) -> tuple[Path, Path]:
    """One WAV file with a pause after each clip, and its transcript."""
    lines, clips = [], cycle(demo_clips())
    with soundfile.SoundFile(path, "w", _RATE, 1) as file:
        while file.frames < 60 * minutes * _RATE:
            clip = next(clips)
            file.write(np.pad(clip.samples, (0, _RATE * 2 // 3)))
            lines.append(f"{clip.text}\n")
    path.with_suffix(".txt").write_text("".join(lines))
    return path, path.with_suffix(".txt")


def write_sentences(path: Path, count: int, errors: float = 0, ids: bool = False) -> Path:
    """The same sentences of 20 words each time, but for a share of wrong words."""
    words = np.random.default_rng(0).zipf(1.3, (count, 20)) % 1000
    words += np.random.default_rng(1).random(words.shape) < errors
    with path.open("w") as file:
        for number, row in enumerate(words.tolist()):
            name = f"s{number % 50}-{number} " if ids else ""
            print(name + " ".join(f"word{word}" for word in row), file=file)
    return path
