"""Time the trainer's update and the joint search, at several sizes of model, on random input."""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from asr_toolkit import accelerate
from asr_toolkit.batching.examples import Example
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.models.runtime import tune_process
from asr_toolkit.models.settings import ModelSettings
from asr_toolkit.search.encoding import encode
from asr_toolkit.search.fusion import NO_FUSION
from asr_toolkit.search.recognize import search_encoded
from asr_toolkit.search.settings import SearchSettings
from asr_toolkit.text.tokenizer import Tokenizer
from asr_toolkit.training.placement import Placement
from asr_toolkit.training.settings import OptimizerSettings, RunSettings
from asr_toolkit.training.update import Updater
from asr_toolkit.training.watchdog import Watchdog
from asr_toolkit.training.workers import Workers

MODELS = {
    "vggblstm 3 x 112": ModelSettings(
        etype="vggblstm", vgg_channels=16, elayers=3, eunits=112, eprojs=112, adim=64, dunits=112
    ),
    "vggblstmp 4 x 320": ModelSettings(etype="vggblstmp", elayers=4, eunits=320),
    "vggblstm 3 x 1024": ModelSettings(etype="vggblstm", elayers=3, eunits=1024, eprojs=1024),
    "conformer 12 x 256": ModelSettings(etype="conformer", elayers=12, eunits=1024, eprojs=256),
}
BINS, FRAMES_A_TOKEN = 80, 25
TOKENIZER = Tokenizer(["<unk>", *(f"w{number}" for number in range(497))], "word")


@dataclass(frozen=True)
class Load:
    utterances: int  # in a batch
    frames: int  # in an utterance, give or take a fifth
    batches: int  # that are timed, after two passes over them that warm up


LOADS = {"cuda": Load(16, 500, 7), "cpu": Load(2, 50, 1)}


def random_batches(load: Load) -> list[list[Example]]:
    rng = np.random.default_rng(0)
    shape = (load.batches, load.utterances)
    return [
        [
            Example(
                "random",
                rng.standard_normal((frames, BINS), np.float32),
                rng.integers(1, len(TOKENIZER.tokens) - 1, frames // FRAMES_A_TOKEN),
            )
            for frames in lengths
        ]
        for lengths in (load.frames * rng.uniform(0.8, 1.2, shape)).astype(int)
    ]


def milliseconds(work: Callable[[list[Example]], object], batches: list[list[Example]]) -> float:
    times = []
    for batch in 3 * batches:
        start = time.perf_counter()
        work(batch)
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[-len(batches) :])


def updating(model: HybridModel, workers: Workers, dtype: str) -> Callable[[list[Example]], None]:
    updater = Updater(model.train(), TOKENIZER, OptimizerSettings(train_dtype=dtype), workers)

    def update(batch: list[Example]) -> None:
        sums, _ = updater.backward([batch], len(batch), 1).exchange(workers)
        if not updater.apply(1e-5, sums["loss"][0], 1):
            raise RuntimeError("the loss or its gradient is not finite")

    return update


def searching(model: HybridModel) -> Callable[[list[Example]], object]:
    # Random weights never choose to end, so each hypothesis is given its transcript's length.
    ratio = model.settings.encoder.stride / FRAMES_A_TOKEN
    settings = SearchSettings(minlenratio=ratio, maxlenratio=ratio)

    def search(batch: list[Example]) -> object:
        features = [one.features for one in batch]
        encoded = encode(model.eval(), features, max(map(len, features)))
        return search_encoded(model, *encoded, settings, NO_FUSION)

    return search


def one_worker(device: str) -> Workers:
    placement = Placement(rank=0, size=1)
    run = replace(RunSettings(), ngpu=int(device == "cuda"))
    return Workers(placement, run, Watchdog(placement, Path(), run.worker_timeout))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=LOADS, required=True)
    device = parser.parse_args().device
    tune_process()
    load, workers = LOADS[device], one_worker(device)
    batches = random_batches(load)
    print(
        f"Milliseconds for {load.utterances} utterances of about {load.frames} frames: "
        f"the median of {load.batches} batches.\n"
    )
    row = "{:20}{:>12}{:>18}{:>18}{:>18}".format
    print(row("model", "weights", "update, float32", "update, bfloat16", "search, beam 10"))
    for name, settings in MODELS.items():
        torch.manual_seed(0)
        model = accelerate(HybridModel(BINS, len(TOKENIZER.tokens), settings).to(workers.device))
        times = [
            milliseconds(updating(model, workers, dtype), batches)
            for dtype in ("float32", "bfloat16")
        ]
        times.append(milliseconds(searching(model), batches))
        weights = sum(parameter.numel() for parameter in model.parameters())
        print(row(name, f"{weights:,}", *(f"{each:.1f}" for each in times)))


if __name__ == "__main__":
    main()
