"""The demo corpus's development clips, and the ways in which users' copies of a clip differ."""

import csv
from functools import cache

import numpy as np
import soundfile
from audio_files import RATE, ffmpeg, sndfile
from corpus_fixtures import EGS


@cache
def clips():
    """Each is (samples, text). The four voices take turns."""
    corpus = EGS / "demo/asr1/corpus"
    read = cache(lambda name: soundfile.read(corpus / name, dtype="float32")[0])
    rows = csv.DictReader((corpus / "utterances.tsv").read_text().splitlines(), delimiter="\t")
    rows = sorted((row for row in rows if row["split"] == "dev"), key=lambda row: row["id"][-2:])
    spans = (slice(*(round(float(row[at]) * RATE) for at in ("start", "end"))) for row in rows)
    return [(read(row["audio"])[span], row["text"]) for row, span in zip(rows, spans, strict=True)]


def hiss(seconds, level, seed=0):
    return np.random.default_rng(seed).normal(0, level, round(seconds * RATE)).astype(np.float32)


def in_turn(parts, gap):
    return np.concatenate([np.pad(part, (0, round(gap * RATE))) for part in parts])


def another_copy(samples, rng):
    """A file's bytes, with other silence, gain, lossless container and channels."""
    silence = [round(rng.choice([0, rng.uniform(0, 1), rng.uniform(1, 6)]) * RATE) for _ in "ab"]
    samples = np.pad(samples, silence) * 10 ** rng.uniform(-1, 0)
    if rng.random() < 0.25:
        form = [("matroska", "flac"), ("ipod", "alac"), ("avi", "pcm_s24le")][rng.integers(3)]
        return ffmpeg(samples, *form)
    layouts = [[1], [1, 1], [1, 0], [0, 1], [1, -1], [0.3, 1], [0, 0, 1, 0, 0, 0]]
    forms = ["WAV PCM_16", "WAV FLOAT", "FLAC PCM_24", "AIFF PCM_32", "NIST PCM_16", "CAF PCM_24"]
    channels = samples[:, None] * np.array(layouts[rng.integers(len(layouts))])
    return sndfile(channels, *rng.choice(forms).split())
