#!/usr/bin/env python3
"""Make the demo's synthetic corpus of connected digits with espeak-ng.

    tools/venv/bin/python tools/make_demo_corpus.py egs/demo/asr1/corpus

Each voice becomes one Opus file, and utterances.tsv says where each utterance lies in it.
"""

import argparse
import io
import random
import subprocess
from pathlib import Path

import numpy as np
import soundfile
import soxr

RATE = 16000
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
ACCENTS = ["en-us", "en", "en-gb-x-rp"]
# For each set: the utterances of each voice, and the espeak-ng variants that speak them.
SETS = {
    "train": (
        20,
        "m1 m2 m3 m5 m6 m8 f1 f2 f3 f5 Alex Alicia Andrea Andy Annie Denis Gene Hugo Jacky Lee "
        "Mario Michael adam anika antonio aunty belinda benjamin david edward iven john klatt "
        "max paul steph",
    ),
    "dev": (15, "m7 Diogo linda quincy"),
    "test": (20, "m4 f4 Mike michel travis"),
}
MARGIN = 0.08  # seconds of silence kept on each side of the speech
GAP = 0.1  # seconds between utterances in a file


def synthesize(text: str, voice: str, *options: str) -> bytes:
    command = ["espeak-ng", "--stdout", "-v", voice, *options, text]
    return subprocess.run(command, check=True, capture_output=True).stdout


def speak(text: str, voice: str, rng: random.Random) -> np.ndarray:
    """One utterance at a random speed, pitch and loudness."""
    speed, pitch = rng.randint(145, 205), rng.randint(30, 70)
    wav = synthesize(text, voice, "-s", str(speed), "-p", str(pitch))
    samples, rate = soundfile.read(io.BytesIO(wav), dtype="float32")
    samples = soxr.resample(samples / np.abs(samples).max(), rate, RATE)
    audible = np.flatnonzero(np.abs(samples) > 0.01)
    speech = samples[audible[0] : audible[-1] + 1] * rng.uniform(0.3, 0.8)
    margin = round(MARGIN * RATE)
    # Whole hundredths of a second, so that the table's times are exact.
    return np.pad(speech, (margin, margin + -len(speech) % (RATE // 100)))


def make_voice(folder: Path, name: str, variant: str, count: int, seed: int) -> list[str]:
    """Write one voice's recording, and return its rows of the table."""
    # espeak-ng silently ignores a variant that it can't apply, and one voice would be in all sets.
    for accent in ACCENTS:
        if synthesize("one", f"{accent}+{variant}") == synthesize("one", accent):
            raise SystemExit(f"espeak-ng has no voice {accent}+{variant}.")
    rng = random.Random(f"{seed} {variant}")
    speaker = variant.lower()
    pieces, rows, position = [], [], 0
    for index in range(count):
        text = " ".join(rng.choices(DIGITS, k=rng.randint(1, 5)))
        clip = speak(text, f"{rng.choice(ACCENTS)}+{variant}", rng)
        times = f"{position / RATE:.2f}\t{(position + len(clip)) / RATE:.2f}"
        rows.append(f"{speaker}-{index:02}\t{name}\t{speaker}\t{speaker}.opus\t{times}\t{text}")
        pieces.append(np.pad(clip, (0, round(GAP * RATE))))
        position += len(pieces[-1])
    # Faint noise, as from a microphone: digital silence has no level for features to measure.
    noise = np.random.default_rng(rng.getrandbits(32)).normal(0, 3e-4, position)
    audio, path = np.concatenate(pieces) + noise, folder / f"{speaker}.opus"
    soundfile.write(path, audio, RATE, format="OGG", subtype="OPUS", compression_level=0.96)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description="Make the demo's synthetic corpus.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    rows = ["id\tsplit\tspeaker\taudio\tstart\tend\ttext"]
    for name, (count, variants) in SETS.items():
        for variant in variants.split():
            rows += make_voice(arguments.folder, name, variant, count, arguments.seed)
    (arguments.folder / "utterances.tsv").write_text("\n".join(rows) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
