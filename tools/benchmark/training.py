"""Seconds an update, from the `log` that each trainer writes."""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

from benchmark.dumps import BATCH, EQUAL, available, dump
from benchmark.measuring import ASRTK, Bench, Cost, per_update

_DECODER = "--atype location --adim 320 --aconv-chans 10 --aconv-filts 100 --dlayers 1 --dunits 300"
_SMALL = "--elayers 4 --eunits 320 --eprojs 320 --subsample 1_2_2_1_1"
MODELS = {
    "vggblstmp 4 x 320": f"--etype vggblstmp {_SMALL}",
    "vggblstm 3 x 1024": "--etype vggblstm --elayers 3 --eunits 1024 --eprojs 1024",
    "blstmp 4 x 320": f"--etype blstmp {_SMALL}",
}


def training_flags(model: str, data: Path, train_set: str, outdir: Path) -> list[Any]:
    inputs = ["--train-json", data / f"{train_set}.json", "--valid-json", data / "one.json"]
    flags = f"{MODELS[model]} {_DECODER} --mtlalpha 0.5 --num-save-attention 0 --num-save-ctc 0"
    return [*inputs, "--dict", data / "units.txt", "--outdir", outdir, *flags.split()]


def _updates(bench: Bench, model: str, data: Path, trainer: list[Any], cores: int = 0) -> Cost:
    shutil.rmtree(outdir := bench.work / "trained", ignore_errors=True)
    # From short to long, so that both sides take the same batches in the same order.
    flags = f"--batch-size {BATCH} --maxlen-in 2200 --sortagrad -1 --opt adadelta --epochs 1"
    flags += " --report-interval-iters 1"
    cost = bench.run(
        *trainer, *training_flags(model, data, "timed", outdir), *flags.split(), cores=cores
    )
    return per_update(cost, outdir)


def time_training(bench: Bench) -> None:
    ours, device = [*ASRTK, "train"], ["--ngpu", bench.ngpu]
    for model in MODELS:
        for name in (*available(bench), EQUAL):
            if bench.wants(title := f"training, {model}, {name}"):
                timed = partial(_updates, bench, model, dump(bench, name))
                espnet = [*bench.espnet("asr_train"), *device]
                bench.compare(title, partial(timed, espnet), partial(timed, [*ours, *device]))
    if bench.wants(title := "one worker (as the peer) against two, a core each, vggblstmp, random"):
        timed = partial(_updates, bench, "vggblstmp 4 x 320", dump(bench, "random"))
        two = [*ours, "--ngpu", 2, "--device", "cpu"]
        bench.compare(title, partial(timed, ours, 1), partial(timed, two, 2))
