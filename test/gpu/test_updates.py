"""The trainer's gradient on a GPU against the CPU's."""

import logging
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from language_references import CHARACTERS
from tiny_models import every_kind, random_examples, tiny_model

from asr_toolkit.training.placement import Placement
from asr_toolkit.training.settings import OptimizerSettings, RunSettings
from asr_toolkit.training.update import Updater
from asr_toolkit.training.watchdog import Watchdog
from asr_toolkit.training.workers import Workers

CPU = torch.device("cpu")
SIZES = [
    ((61, 4), (18, 2), (33, 0)),
    ((90, 5), (70, 1)),
    ((40, 3), (64, 1), (5, 1)),
    ((66, 6), (9, 1)),
    ((35, 2), (36, 4), (50, 3)),
    ((12, 1), (96, 5)),
]


def updater_on(device, model, **settings):
    placement, run = Placement(0, 1), RunSettings(ngpu=int(device.type == "cuda"))
    workers = Workers(placement, run, Watchdog(placement, Path(), 1))
    settings = OptimizerSettings(**{"train_dtype": "float64", "opt": "sgd"} | settings)
    model = deepcopy(model).to(
        device, torch.float64 if "64" in settings.train_dtype else torch.float
    )
    return Updater(model.train(), CHARACTERS, settings, workers)


def gradient(updater, *pieces, iteration=1):
    updater.backward(pieces, sum(map(len, pieces)), iteration)
    return updater.gradient.cpu().double() / updater.scaler.get_scale()


def error(found, expected):
    return float((found - expected).norm() / expected.norm())


def batches(guess=False):
    for seed, sizes in enumerate(SIZES):
        examples, rng = random_examples(*sizes, seed=seed), np.random.default_rng(seed)
        if guess:
            examples = [replace(e, use_own_guess=rng.random(len(e.labels)) < 0.5) for e in examples]
        yield examples


@pytest.mark.parametrize("kind", every_kind())
def test_each_kind_of_model_as_its_weights_change(kind, device):
    model = tiny_model(**every_kind()[kind])
    ours, plain = updater_on(device, model), updater_on(CPU, model)
    for batch in batches():
        assert error(gradient(ours, batch), gradient(plain, batch)) < 1e-9
        assert ours.apply(0.05, 0, 1) and plain.apply(0.05, 0, 1)


@pytest.mark.parametrize("frozen", ["", "enc", "dec", "enc,dec"])
def test_frozen_parts_scheduled_sampling_and_accumulation(frozen, device):
    ours, plain = (updater_on(where, tiny_model(), freeze_mods=frozen) for where in (device, CPU))
    pieces = list(batches(guess=True))
    assert error(gradient(ours, *pieces), gradient(plain, *pieces)) < 1e-9


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("kind", ["vggblstm", "conformer"])
def test_a_continued_run_draws_the_dropout_of_an_unbroken_one(kind, dtype, device):
    model = tiny_model(**every_kind()[kind], dropout_rate=0.3, dropout_rate_decoder=0.3)
    ours, batch = updater_on(device, model, train_dtype=dtype), next(batches())
    for iteration in (1, 2, 3):
        gradient(ours, batch, iteration=iteration)
        assert ours.apply(0.1, 0, iteration)
    resumed = updater_on(device, ours.model, train_dtype=dtype)
    expected = gradient(resumed, batch, iteration=4)
    assert error(gradient(ours, batch, iteration=4), expected) < 0.01
    assert error(gradient(ours, batch, iteration=5), expected) > 0.1


def test_a_card_that_really_runs_out_of_memory(device, caplog):
    if device.type != "cuda":
        pytest.skip("a CPU's allocator has no limit to set")
    model, batch = tiny_model(vgg_channels=64), random_examples(*[(2000, 5)] * 32)
    expected = gradient(updater_on(device, model), batch)
    ours = updater_on(device, model)
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + 500e6
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        with caplog.at_level(logging.INFO, "asr_toolkit"):
            found = gradient(ours, batch)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "tries again in pieces" in caplog.text
    assert error(found, expected) < 1e-9
