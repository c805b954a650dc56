"""The compiled layers in float32 against the plain torch ones in float64, at seeded sizes."""

import copy
import os
import platform
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import threadpoolctl
import torch
from tiny_models import WIDE, batch_of, random_examples, tiny_model

from asr_toolkit import accelerate
from asr_toolkit.kernels.threads import one_blas_thread
from asr_toolkit.models.batch import padding_mask
from asr_toolkit.models.encoders.recurrent import RecurrentLayer
from asr_toolkit.models.encoders.settings import RecurrentSettings
from asr_toolkit.models.encoders.vgg import Vgg
from asr_toolkit.models.heads.attention.additive import Additive
from asr_toolkit.models.heads.settings import ATTENTION_TYPES, AttentionSettings
from asr_toolkit.models.initialization import initialize


@pytest.fixture(params=range(8))
def rng(request):
    """Also sets the number of threads, by which work is shared out."""
    threads = torch.get_num_threads()
    torch.manual_seed(request.param)
    torch.set_num_threads((1, 2, 5)[request.param % 3])
    yield np.random.default_rng(request.param)
    torch.set_num_threads(threads)


def padded_noise(rng, longest, width):
    lengths = torch.from_numpy(rng.integers(1, longest, rng.integers(1, 11)))
    real = ~padding_mask(lengths, int(lengths.max() + rng.integers(2)), "cpu")[..., None]
    return torch.randn(*real.shape[:2], width) * real, lengths, real


def steps_behind(result):
    seen, waiting = set(), [result.grad_fn]
    while waiting:
        if (step := waiting.pop()) is not None and step not in seen:
            seen.add(step)
            waiting += [earlier for earlier, _ in step.next_functions]
    return {step.name() for step in seen}


def assert_same_in_float64(name, module, run, *inputs):
    def result_and_gradients(module, inputs):
        result = run(module, *inputs)
        leaves = [*module.parameters(), *(one for one in inputs if one.requires_grad)]
        direction = torch.arange(result.numel()).sin().view_as(result)
        used = f"_{name}Backward" in steps_behind(result)
        return used, [result, *torch.autograd.grad((result * direction).sum(), leaves)]

    wide = [one.detach().double().requires_grad_(one.requires_grad) for one in inputs]
    plain_used, plain = result_and_gradients(copy.deepcopy(module).double(), wide)
    used, compiled = result_and_gradients(accelerate(module), inputs)
    assert used and not plain_used
    for found, expected in zip(compiled, plain, strict=True):
        assert (found - expected).abs().max() <= 3e-5 * expected.abs().max()


def test_vgg(rng, monkeypatch):
    monkeypatch.setattr("asr_toolkit.kernels.vgg._STRIP_IN_TRAINING", int(rng.integers(1, 7)))
    bins = int(rng.integers(1, 14))
    features, lengths, _ = padded_noise(rng, 30, bins)
    vgg = Vgg(bins, 16 * int(rng.integers(1, 3)))
    initialize(vgg, "kaiming")
    for name, weight in vgg.named_parameters():
        if "bias" in name:
            torch.nn.init.normal_(weight, std=0.3)
    assert_same_in_float64("Vgg", vgg, lambda vgg, x: vgg(x, lengths)[0], features)


def test_vgg_in_several_pieces():
    """Without ReLUs or peaks near a tie, where any rounding would send a gradient another way."""
    torch.manual_seed(0)
    vgg, lengths = Vgg(41, 16), torch.tensor([403, 250])
    for weight in vgg.parameters():
        torch.nn.init.uniform_(weight, 0, 2 / weight[0].numel())
    ramp = torch.arange(403.0)[:, None] + 2 * torch.arange(41.0)
    features = ramp * ~padding_mask(lengths, 403, "cpu")[..., None]
    assert_same_in_float64("Vgg", vgg, lambda vgg, x: vgg(x, lengths)[0], features)
    whole = vgg(features, lengths)
    with torch.no_grad():  # which takes shorter strips
        torch.testing.assert_close(vgg(features, lengths), whole, rtol=1e-5, atol=0)


@pytest.mark.parametrize("etype", ["lstm", "blstm"])
def test_lstm(rng, etype):
    sequences, lengths, real = padded_noise(rng, 30, 7)
    layer = RecurrentLayer(7, RecurrentSettings(etype=etype, eunits=16 * int(rng.integers(1, 6))))
    saturating = sequences * rng.choice([1, 30])

    def run(layer, sequences):
        return layer(sequences.transpose(0, 1), lengths, 1).transpose(0, 1) * real

    assert_same_in_float64("Lstm", layer, run, saturating.requires_grad_())


@pytest.mark.parametrize("past", [None, "last"])
def test_energies(rng, past, monkeypatch):
    monkeypatch.setattr("asr_toolkit.kernels.energies._VALUES_FOR_A_THREAD", 1)
    encoded, lengths, _ = padded_noise(rng, 30, 6)
    attention = Additive(6, AttentionSettings(dunits=5, adim=48), 2, past, past and 3)
    query = torch.randn(len(lengths), rng.integers(1, 4), 5)

    def run(attention, encoded, query):
        memory = attention.remember(encoded, lengths)
        state = attention.attend(memory, query, attention.start(memory, query.size(1)))
        return attention.attend(memory, -query, state)[0]

    inputs = encoded.requires_grad_(), query.requires_grad_()
    assert_same_in_float64("Energies", attention, run, *inputs)


def test_places_that_are_not_wanted_change_no_other():
    attention = accelerate(Additive(6, AttentionSettings(dunits=5, adim=16), 2, "last", 3))
    memory, query = (
        attention.remember(torch.randn(2, 9, 6), torch.tensor([9, 5])),
        torch.randn(2, 3, 5),
    )
    (whole,) = attention.attend(memory, query, start := attention.start(memory, 3))
    (some,) = attention.attend(replace(memory, places=torch.tensor([3, 1])), query, start)
    assert (some == whole).all(2).tolist() == [[True, True, True], [True, False, False]]
    assert some.isfinite().all()


@pytest.mark.parametrize("atype", ATTENTION_TYPES)
def test_a_whole_model(atype):
    model = tiny_model(atype=atype, sharpness=1, **WIDE)
    batch = batch_of(random_examples((41, 4), (18, 2), (13, 0), (33, 3), (4, 1)))
    results = []
    for dtype in (torch.float64, torch.float32):
        losses = model.to(dtype)(batch).per_utterance
        parts = torch.autograd.grad(losses.sum(), model.parameters())
        results.append(torch.cat([losses, *(part.flatten() for part in parts)]).double())
    assert {"_VggBackward", "_LstmBackward"} <= steps_behind(losses)
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("frame", [0, 7, 17])
def test_a_value_that_is_not_finite_spoils_its_own_utterance_alone(value, frame):
    """Training skips an update by that sign, and names the utterance."""
    model, batch = tiny_model(**WIDE).float(), batch_of(random_examples((18, 2), (21, 3)))
    batch.features[0, frame, 1] = value
    assert model(batch).per_utterance.isfinite().tolist() == [False, True]


@pytest.mark.parametrize("first", ["decoder.embedding", "encoder.layers.1", "encoder.vgg"])
def test_a_second_backward_pass_is_refused(first):
    model = tiny_model(**WIDE).float()
    loss = model(batch_of(random_examples((18, 2)))).per_utterance.sum()
    torch.autograd.grad(loss, model.get_submodule(first).parameters(), retain_graph=True)
    with pytest.raises(RuntimeError, match="only once"):
        loss.backward()


def test_callers_that_overlap_give_numpy_its_threads_back():
    with threadpoolctl.threadpool_limits(2, "blas"):
        before = threadpoolctl.threadpool_info()
        with one_blas_thread:
            inside = threadpoolctl.threadpool_info()
            with one_blas_thread:
                pass
            assert threadpoolctl.threadpool_info() == inside
        assert threadpoolctl.threadpool_info() == before


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
def test_on_a_processor_with_narrower_vectors(tmp_path):
    other = {
        "NUMBA_CPU_NAME": "x86-64-v2",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    command = [sys.executable, "-m", "pytest", "-q", "-m", "not slow", __file__]
    done = subprocess.run(command, env=os.environ | other, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
