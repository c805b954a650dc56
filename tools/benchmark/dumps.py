"""The inputs, as ESPnet's own dumps of normalised features, which both toolkits read."""

import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import kaldiio
import numpy as np

from asr_toolkit.corpus.audio import read_audio
from asr_toolkit.corpus.datadir import Utterance, read_data_dir
from asr_toolkit.features.fbank import fbank
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.recipe.install import EGS
from asr_toolkit.text.dictionary import write_dictionary
from asr_toolkit.text.settings import UnitSettings
from asr_toolkit.text.tokenizer import Tokenizer
from asr_toolkit.text.units import build_tokenizer
from benchmark.measuring import ASRTK, Bench

Sample = tuple[np.ndarray, str]  # features, transcript
BATCH, UPDATES = 16, 5
EQUAL = "equal lengths"  # ESPnet's best case, in which torch needn't pack its sequences
_FEATURES = FeatureSettings()


def corpus(bench: Bench, recipe: str, name: str) -> list[Utterance]:
    folder = bench.work / "data" / recipe
    if not folder.exists():
        script = EGS / recipe / "asr1/local/corpus.py"
        bench.run(*ASRTK, "data", "prepare", script, folder, "--datadir", bench.datadir)
    return read_data_dir(folder / name)


def dump(bench: Bench, name: str) -> Path:
    """A folder with `units.txt`, `train.txt` (tokens) and each set's JSON."""
    folder = bench.work / "dump" / name
    if not (folder / "units.txt").exists():
        folder.mkdir(parents=True, exist_ok=True)
        tokenizer, sets = _MAKERS[name](bench)
        sets["one"] = [min(sets["test"], key=lambda sample: len(sample[0]))]
        frames = np.concatenate([features for features, _ in sets["timed"]])
        mean, std = frames.mean(0), frames.std(0)
        for title, samples in sets.items():
            normalised = [((features - mean) / std, text) for features, text in samples]
            _write_set(folder / f"{title}.json", normalised, tokenizer)
        write_dictionary(folder / "units.txt", tokenizer.tokens[1:-1])
    return folder


def _write_set(path: Path, samples: Sequence[Sample], tokenizer: Tokenizer) -> None:
    utterances, lines = {}, []
    with path.with_suffix(".ark").open("wb") as ark:
        for number, (features, text) in enumerate(samples):
            ids, offset = tokenizer.encode(text), ark.tell()
            kaldiio.save_mat(ark, features)
            lines.append(" ".join(tokenizer.tokens[token] for token in ids))
            source = {"name": "input1", "feat": f"{ark.name}:{offset}", "shape": features.shape}
            target = {"name": "target1", "shape": [len(ids), len(tokenizer.tokens)], "text": text}
            target |= {"token": lines[-1], "tokenid": " ".join(map(str, ids))}
            utterances[f"u{number}"] = {"input": [source], "output": [target], "utt2spk": "s"}
    path.write_text(json.dumps({"utts": utterances}))
    path.with_suffix(".txt").write_text("\n".join(lines) + "\n")


def _heard(utterances: Sequence[Utterance]) -> list[Sample]:
    rate = _FEATURES.sample_rate
    return [(fbank(read_audio(u.audio, rate), _FEATURES), u.text or "") for u in utterances]


def _random(spread: int, bench: Bench) -> tuple[Tokenizer, dict[str, list[Sample]]]:
    """Five seconds, give or take so many frames, and 20 tokens of 500 outputs."""
    rng, words = np.random.default_rng(0), [f"w{number}" for number in range(497)]
    samples = [
        (rng.normal(size=(frames, 80)).astype(np.float32), " ".join(rng.choice(words, 20)))
        for frames in rng.integers(500 - spread, 501 + spread, BATCH * UPDATES)
    ]
    return Tokenizer(["<unk>", *words], "word"), {"timed": samples, "test": samples[:20]}


def _an4(bench: Bench) -> tuple[Tokenizer, dict[str, list[Sample]]]:
    train, dev = (_heard(corpus(bench, "an4", name)) for name in ("train_nodev", "train_dev"))
    tokenizer = build_tokenizer([text for _, text in train], UnitSettings("char"))
    return tokenizer, {"timed": train[: BATCH * UPDATES], "train": train, "test": dev}


def _librispeech(bench: Bench) -> tuple[Tokenizer, dict[str, list[Sample]]]:
    """Those of 5 to 10 seconds: on longer ones, ESPnet's updates take minutes on a CPU."""
    utterances = corpus(bench, "mini_librispeech", "train_clean_5")
    tokenizer = build_tokenizer([u.text or "" for u in utterances], UnitSettings("bpe", 5000))
    short = [one for one in utterances if 60 < len(one.text or "") < 160]
    samples = [sample for sample in _heard(short) if 500 <= len(sample[0]) < 1000]
    return tokenizer, {"timed": samples[: BATCH * UPDATES], "test": samples[-12:]}


_MAKERS: dict[str, Callable[[Bench], tuple[Tokenizer, dict[str, list[Sample]]]]] = {
    "random": partial(_random, 100),
    "AN4": _an4,
    "LibriSpeech": _librispeech,
    EQUAL: partial(_random, 0),
}


def available(bench: Bench) -> list[str]:
    return ["random", "AN4", "LibriSpeech"] if bench.datadir else ["random"]
