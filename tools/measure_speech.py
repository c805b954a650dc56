"""Measure how silence, noise, gain and channels change a model's text for a data directory's clips.

usage: measure_speech.py MODEL DATADIR [--silero]

With --silero, that detector (pip install silero-vad) finds the speech in place of the toolkit's.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from measure_transcribe import RATE, join, pairs_of, read_clips, wer

from asr_toolkit import Recognizer
from asr_toolkit.inference.results import Word

Hear = Callable[[Sequence[np.ndarray]], list[list[Word]]]
Case = tuple[str, Sequence[np.ndarray], Sequence[str]]


def cases(model: str, clips: list[np.ndarray], texts: list[str]) -> Iterator[Case]:
    rng, whole = np.random.default_rng(0), [" ".join(texts)]

    def hiss(seconds: float, level: float) -> np.ndarray:
        return rng.normal(0, level, round(seconds * RATE)).astype(np.float32)

    yield "the clips", clips, texts
    yield "1 s of zeros before", [np.pad(clip, (RATE, 0)) for clip in clips], texts
    yield "2 s of zeros after", [np.pad(clip, (0, 2 * RATE)) for clip in clips], texts
    yield "padded to 30 s", [np.pad(clip, (0, 30 * RATE - len(clip))) for clip in clips], texts
    yield "2 s of hiss at each end", [np.r_[hiss(2, 3e-4), c, hiss(2, 3e-4)] for c in clips], texts
    yield "20 dB softer", [clip / 10 for clip in clips], texts
    yield "joined", [join(clips, 0.5, 0)[0]], whole
    uneven = [clip * 10 ** (-25 / 20 * (number % 2)) for number, clip in enumerate(clips)]
    yield "joined, every other 25 dB softer", [join(uneven, 0.5, 0)[0]], whole

    aligner = Recognizer.load(model)
    words = [
        (clip[round(word.start * RATE) : round(word.end * RATE)], word.word)
        for clip, text in zip(clips, texts, strict=True)
        for word in aligner.align(clip, text, RATE).words
        if word.end - word.start >= 0.2
    ]
    yield "single words, trimmed", *zip(*words, strict=True)

    sounds = []
    for _ in range(25):
        seconds, level, quiet = rng.uniform(0.1, 1.5), rng.uniform(0.03, 0.2), hiss(1, 3e-4)
        beep = level * np.sin(rng.uniform(0.1, 1.2) * np.arange(round(seconds * RATE)))
        sounds += [np.r_[quiet, sound, quiet] for sound in (beep, hiss(seconds, level))]
    yield "50 beeps and bursts of noise", sounds, [""] * len(sounds)


def own_detector(model: str) -> Hear:
    recognizer = Recognizer.load(model)
    return lambda clips: [result.words for result in recognizer.transcribe(list(clips), RATE)]


def silero_detector(model: str) -> Hear:
    from silero_vad import get_speech_timestamps, load_silero_vad

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    # Its other form is TorchScript, which torch no longer loads.
    recognizer, network = Recognizer.load(model, sound_threshold=0), load_silero_vad(onnx=True)
    # As generous as the toolkit's own cutting, so that only the detectors differ.
    options = {"min_silence_duration_ms": 500, "speech_pad_ms": 200, "min_speech_duration_ms": 80}

    def hear(clip: np.ndarray) -> list[Word]:
        spans = get_speech_timestamps(torch.from_numpy(clip).float(), network, **options)
        results = recognizer.transcribe([clip[span["start"] : span["end"]] for span in spans], RATE)
        return [word for result in results for word in result.words]

    return lambda clips: [hear(clip) for clip in clips]


def main(model: str, datadir: str, *flags: str) -> None:
    hear = (silero_detector if "--silero" in flags else own_detector)(model)
    for name, clips, texts in cases(model, *read_clips(Path(datadir))):
        start = time.process_time()
        heard = hear(clips)
        pairs = [p for text, words in zip(texts, heard, strict=True) for p in pairs_of(text, words)]
        errors = f"WER {wer(pairs):.2f}" if any(texts) else f"{len(pairs)} words"
        empty, seconds = sum(not words for words in heard), time.process_time() - start
        print(f"{name}: {errors}; {empty} of {len(clips)} empty; {seconds:.1f} s", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
