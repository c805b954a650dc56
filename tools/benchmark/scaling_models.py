"""Seconds an update of each kind of model, on utterances and on ones ten times as long.

Those have ten times the frames and ten times the labels. A decoder's attention and a transducer's
joint network visit each pair of the two, so their own work grows a hundred times.
"""

import shutil
from pathlib import Path

import numpy as np

from asr_toolkit.models.heads.settings import ATTENTION_TYPES
from benchmark import speech
from benchmark.measuring import ASRTK, Bench, Cost, per_update

_BATCH, _UPDATES = 4, 4
_SMALL_ENCODER = "--etype blstmp --elayers 1 --eunits 64 --subsample 1_4 --mtlalpha 0"
_FLAGS = {
    "transducer": f"{_SMALL_ENCODER} --decoder transducer",
    "DeepSpeech2": "--etype deepspeech2 --mtlalpha 1",
    "Conformer": "--etype conformer --eunits 1024 --mtlalpha 1",
    **{f"attention {kind}": f"{_SMALL_ENCODER} --atype {kind}" for kind in ATTENTION_TYPES},
}
MODELS = [(f"an update, {name}, {_BATCH} clips", flags) for name, flags in _FLAGS.items()]


def _dump(bench: Bench, folder: Path, repeats: int) -> Path:
    """One clip of three digits, said so many times in each utterance, with letters for units."""
    if not (dump := folder / f"repeated-{repeats}").exists():
        _, speaker, text, samples = next(c for c in speech.demo_clips() if c.text.count(" ") == 2)
        clip = speech.Clip("", speaker, " ".join([text] * repeats), np.tile(samples, repeats))
        for name, count in (("train", _BATCH * _UPDATES), ("valid", 1)):
            data, units = dump / name, dump / "units.txt"
            table = speech.write_table(dump / f"{name}-clips/table.tsv", [clip] * count)
            bench.run(*ASRTK, "data", "import", table, data)
            bench.run(*ASRTK, "features", data, data)
            bench.run(*ASRTK, "units", data, units)
            bench.run(*ASRTK, "manifest", data, data, dump / f"{name}.json", "--dict", units)
    return dump


def time_update(bench: Bench, folder: Path, flags: str, scale: int) -> Cost:
    dump = _dump(bench, folder, scale)
    shutil.rmtree(outdir := folder / "trained", ignore_errors=True)
    files = ["--train-json", dump / "train.json", "--valid-json", dump / "valid.json"]
    files += ["--dict", dump / "units.txt", "--outdir", outdir]
    flags += f" --batch-size {_BATCH} --maxlen-in 9999 --maxlen-out 999 --ngpu {bench.ngpu}"
    flags += " --feature-norm utterance --epochs 1 --report-interval-iters 1 --num-save-attention 0"
    cost = bench.run(*ASRTK, "train", *files, *flags.split())
    return per_update(cost, outdir)
