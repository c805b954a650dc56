"""Every kind of model's losses and gradients, in each precision, against the CPU's in float64."""

from copy import deepcopy

import pytest
import torch
from tiny_models import OUTPUTS, every_kind, random_examples, tiny_model

from asr_toolkit import accelerate
from asr_toolkit.batching.examples import collate
from asr_toolkit.models.lm import RnnLm
from asr_toolkit.models.runtime import mixed_precision
from asr_toolkit.models.settings import LmSettings

# The most relative error in the losses, and in the gradient. In float32, cuDNN multiplies with
# float16's 10 bits. A rounding error may also tip a ReLU or a maximum, which the gradient shows.
BOUNDS = {
    "float64": (1e-10, 1e-9),
    "float32": (1e-3, 2e-2),
    "float16": (2e-3, 5e-2),
    "bfloat16": (2e-2, 1e-1),
}
EXAMPLES = random_examples((61, 4), (18, 2), (33, 0), (5, 1), (1, 1))
each_precision = pytest.mark.parametrize("dtype", BOUNDS)


def losses_and_gradient(model, device, dtype):
    model = deepcopy(model).to(device, torch.float64 if dtype == "float64" else torch.float32)
    with mixed_precision(device, dtype):
        losses = model.train()(collate(EXAMPLES, device)).per_utterance
    gradient = torch.cat(
        [g.flatten() for g in torch.autograd.grad(losses.sum(), model.parameters())]
    )
    return losses.detach().cpu(), gradient.cpu()


def check(model, device, dtype):
    expected = losses_and_gradient(model, torch.device("cpu"), "float64")
    found = losses_and_gradient(model, device, dtype)
    for ours, exact, bound in zip(found, expected, BOUNDS[dtype], strict=True):
        assert float((ours - exact).norm() / exact.norm()) < bound


@each_precision
@pytest.mark.parametrize("kind", every_kind())
def test_a_recognizer(kind, dtype, device):
    check(tiny_model(**every_kind()[kind]), device, dtype)


@pytest.mark.parametrize("kind", every_kind())
def test_a_recognizer_that_is_not_accelerated(kind, device):
    check(tiny_model(**every_kind()[kind], plain=True), device, "float32")


@each_precision
@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_a_language_model(kind, dtype, device):
    torch.manual_seed(0)
    model = accelerate(RnnLm(OUTPUTS, LmSettings(kind, unit=8, dropout_rate=0)))
    check(model, device, dtype)
