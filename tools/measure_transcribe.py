"""Measure transcribing and aligning on a data directory's clips, alone and joined into one.

usage: measure_transcribe.py MODEL DATADIR [--memory]
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import kaldialign
import numpy as np
import soundfile

import asr_toolkit
from asr_toolkit.corpus.audio import iter_audio
from asr_toolkit.corpus.datadir import read_data_dir
from asr_toolkit.inference.results import Word

RATE = 16000
GAPS = [(0.0, 0.0), (0.5, 0.0), (1.0, 0.001)]  # seconds after each clip, and their noise level


def pairs_of(reference: str, words: Sequence[Word]) -> list[tuple[str, str]]:
    return kaldialign.align(reference.split(), [word.word for word in words], "", sclite_mode=True)


def wer(pairs: Sequence[tuple[str, str]]) -> float:
    return 100 * sum(said != heard for said, heard in pairs) / sum(bool(said) for said, _ in pairs)


def join(clips: Sequence[np.ndarray], gap: float, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """One recording, and each clip's start and end in it."""
    rng = np.random.default_rng(0)
    parts = [part for clip in clips for part in (clip, rng.normal(0, noise, round(gap * RATE)))]
    edges = np.cumsum([0, *map(len, parts)])[:-1] / RATE
    return np.concatenate(parts).astype(np.float32), edges.reshape(-1, 2)


def within(words: Sequence[Word], pairs: Sequence[tuple[str, str]], spans: np.ndarray) -> float:
    """The percentage of `words` inside the clip of the reference word that they are paired with."""
    places = np.cumsum([bool(said) for said, _ in pairs])[[bool(heard) for _, heard in pairs]]
    own = spans[np.maximum(places - 1, 0)]
    times = np.array([(word.start, word.end) for word in words])
    return 100 * np.mean((own[:, 0] <= times[:, 0]) & (times[:, 1] <= own[:, 1]))


def accuracy(model: str, clips: list[np.ndarray], texts: list[str]) -> None:
    recognizer = asr_toolkit.Recognizer.load(model)  # here: torch would count in a child's memory
    results = recognizer.transcribe(clips, RATE)
    pairs = [p for text, r in zip(texts, results, strict=True) for p in pairs_of(text, r.words)]
    confidences = np.array([word.confidence for result in results for word in result.words])
    right = np.array([said == heard for said, heard in pairs if heard])
    area = np.mean(1 + np.sign(confidences[right, None] - confidences[~right])) / 2
    print(f"clips: WER {wer(pairs):.2f}; ROC area {area:.3f}, with {sum(~right)} wrong words")
    for gap, noise in GAPS:
        samples, spans = join(clips, gap, noise)
        spans = np.repeat(spans, [len(text.split()) for text in texts], axis=0)
        row = f"gaps of {gap} s, noise {noise}:"
        for name, result in [
            ("transcribe", recognizer.transcribe(samples, RATE)),
            ("align", recognizer.align(samples, "\n".join(texts), RATE)),
        ]:
            pairs = pairs_of(" ".join(texts), result.words)
            row += (
                f" {name} WER {wer(pairs):.2f}, {within(result.words, pairs, spans):.1f}% within;"
            )
        print(row)


def memory(model: str, clips: list[np.ndarray], texts: list[str], folder: Path) -> None:
    audio, text = folder / "long.wav", folder / "long.txt"
    for minutes in (12, 120):
        lines: list[str] = []
        with soundfile.SoundFile(audio, "w", RATE, 1) as file:
            while file.frames < 60 * minutes * RATE:
                file.write(np.pad(clips[len(lines) % len(clips)], (0, RATE // 2)))
                lines.append(texts[len(lines) % len(clips)])
        text.write_text("\n".join(lines))
        for command, *rest in (["transcribe"], ["align", str(text)]):
            argv = [sys.executable, "-m", "asr_toolkit", command, model, str(audio), *rest]
            process = subprocess.Popen(argv, stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            seconds, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
            print(f"{command}, {minutes} min: {megabytes:.0f} MB, {seconds:.1f} s, status {status}")


def read_clips(datadir: Path) -> tuple[list[np.ndarray], list[str]]:
    clips, texts = [], []
    for utterance, samples in iter_audio(read_data_dir(datadir), RATE):
        if isinstance(samples, Exception):
            raise samples
        clips.append(samples)
        texts.append(utterance.text or "")
    return clips, texts


def main(model: str, datadir: str, *flags: str) -> None:
    clips, texts = read_clips(Path(datadir))
    if "--memory" in flags:
        with tempfile.TemporaryDirectory() as folder:
            memory(model, clips, texts, Path(folder))
    else:
        accuracy(model, clips, texts)


if __name__ == "__main__":
    main(*sys.argv[1:])
