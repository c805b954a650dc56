"""Tiny random Whisper and wav2vec 2.0, against the CPU's in float64."""

from copy import deepcopy

import numpy as np
import pytest
import torch

from asr_toolkit import load_model
from asr_toolkit.models.batch import Batch, pad
from asr_toolkit.models.runtime import mixed_precision
from asr_toolkit.search.fusion import NO_FUSION
from asr_toolkit.search.recognize import search_encoded
from asr_toolkit.search.settings import SearchSettings

CPU = torch.device("cpu")
CLIPS = [np.random.default_rng(size).normal(0, 0.1, size) for size in (9000, 20000, 3000)]
LABELS = [np.array(ids) for ids in ([1, 2], [3, 1, 2, 2], [4])]


@pytest.fixture(scope="module", params=["whisper", "wav2vec2"])
def model(request, device, tmp_path_factory):
    import published_models  # here, since it is slow, and skips without transformers

    getattr(published_models, f"save_{request.param}")(folder := tmp_path_factory.mktemp("model"))
    return load_model(folder).double()


@pytest.mark.parametrize("search", ["beam", "greedy"])
@torch.inference_mode()
def test_a_search(model, device, search):
    def found_on(device):
        copy, settings = deepcopy(model).to(device), SearchSettings(search, beam_size=3)
        found = search_encoded(copy, *copy.encode(*pad(CLIPS, device)), settings, NO_FUSION)
        return [(best.tokens, pytest.approx(best.score, abs=1e-6)) for best, *_ in found]

    assert found_on(device) == found_on(CPU)


@pytest.mark.parametrize(("dtype", "bound"), [("float32", 2e-2), ("bfloat16", 2e-1)])
def test_losses_and_gradients(model, device, dtype, bound):
    def results(copy, device, dtype):  # without dropout
        with mixed_precision(device, dtype):
            losses = copy(Batch(*pad(CLIPS, device), *pad(LABELS, device))).per_utterance
        learning = [parameter for parameter in copy.parameters() if parameter.requires_grad]
        gradient = torch.cat([g.flatten() for g in torch.autograd.grad(losses.sum(), learning)])
        return losses.detach().cpu(), gradient.cpu()

    found = results(deepcopy(model).to(device, torch.float32), device, dtype)
    for ours, exact in zip(found, results(model, CPU, "float64"), strict=True):
        assert float((ours - exact).norm() / exact.norm()) < bound
