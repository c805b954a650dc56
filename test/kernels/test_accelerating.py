"""A loaded model is ordinary torch, and `accelerate` changes its speed alone."""

import copy
import warnings

import pytest
import torch
from tiny_models import WIDE, batch_of, every_kind, random_examples, recognize, tiny_model
from torch import nn
from torch.nn.utils import prune

from asr_toolkit import accelerate
from asr_toolkit.models.lm import RnnLm
from asr_toolkit.models.settings import LmSettings
from asr_toolkit.search.settings import SearchSettings

EXAMPLES = random_examples((41, 4), (18, 2), (13, 0), (33, 3))
FEATURES = [example.features for example in EXAMPLES]
HEADS = [{}, {"dtype": "gru", "dlayers": 2}, {"decoder": "transducer"}]
each_head = pytest.mark.parametrize("head", HEADS, ids=str)


def losses_and_gradients(model):
    losses = model(batch_of(EXAMPLES)).per_utterance
    return losses, *torch.autograd.grad(losses.sum(), model.parameters())


def faster_parts(model):
    return {name for name, part in model.named_modules() if "kernels" in type(part).__module__}


def assert_same_search(first, second, tolerance):
    found = [
        recognize(model, FEATURES, SearchSettings(beam_size=3, nbest=2))
        for model in (first, second)
    ]
    ours, theirs = ([each for best in one for each in best] for one in found)
    assert [each.tokens for each in ours] == [each.tokens for each in theirs]
    assert [each.score for each in ours] == pytest.approx([e.score for e in theirs], abs=tolerance)


@pytest.mark.parametrize("kind", every_kind().values(), ids=every_kind())
def test_losses_gradients_and_hypotheses_stay_the_same(kind):
    plain, faster = (tiny_model(sharpness=2, plain=plain, **kind) for plain in (True, False))
    assert faster_parts(faster) and not faster_parts(plain)
    assert list(plain.state_dict()) == list(faster.state_dict())
    torch.testing.assert_close(losses_and_gradients(faster), losses_and_gradients(plain))
    assert_same_search(plain, faster, 1e-9)


@pytest.mark.parametrize("outputs", [7, 1100])
@each_head
def test_so_they_do_in_compiled_code_and_with_a_large_vocabulary(head, outputs):
    plain = tiny_model(sharpness=2, outputs=outputs, plain=True, **WIDE, **head).float()
    faster = accelerate(copy.deepcopy(plain))
    found, expected = losses_and_gradients(faster), losses_and_gradients(plain)
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)
    assert_same_search(plain, faster, 1e-3)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
@torch.no_grad()
def test_and_a_language_models_steps(cell):
    plain, results = RnnLm(9, LmSettings(cell, unit=5)).eval(), []
    for model in (plain, accelerate(copy.deepcopy(plain))):
        step, layers = model.stepper(), model.zero_layers(1)
        for parents, tokens in (([0, 0], [8, 3]), ([1, 0, 1], [2, 2, 5])):
            layers = step(layers, torch.tensor(parents), torch.tensor(tokens))
        asked = torch.tensor([4, 1]), torch.tensor([[4], [1], [7]])
        results.append([layers, *(model.logits_of(layers[-1][:, 0], each) for each in asked)])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("later", [lambda model: model, accelerate], ids=["plain", "accelerated"])
@each_head
def test_every_layers_hook_fires_in_training_and_in_search(head, later):
    model, called = tiny_model(plain=True, **WIDE, **head).float(), set()
    layers = {part for part in model.modules() if [*part.parameters(recurse=False)]}
    for layer in layers:
        layer.register_forward_hook(lambda module, *_: called.add(module))
    later(model)(batch_of(EXAMPLES))
    assert called == layers
    called.clear()
    recognize(model, FEATURES, SearchSettings(beam_size=2))
    assert called == layers


@pytest.mark.parametrize(
    ("part", "weight"),
    [
        ("encoder.layers.0.ahead", "weight_hh_l0"),
        ("encoder.vgg.blocks.0.second", "weight"),
        ("decoder.cells.0", "weight_ih"),
        ("decoder.attention.location", "weight"),
    ],
)
def test_a_pruned_layer_computes_what_its_zeros_say(part, weight):
    pruned, zeroed = (tiny_model(plain=True, **WIDE).float() for _ in range(2))
    prune.l1_unstructured(pruned.get_submodule(part), weight, 0.5)
    zeroed.get_parameter(f"{part}.{weight}").detach().mul_(
        pruned.get_buffer(f"{part}.{weight}_mask")
    )
    expected = zeroed(batch_of(EXAMPLES)).per_utterance
    torch.testing.assert_close(pruned(batch_of(EXAMPLES)).per_utterance, expected)
    torch.testing.assert_close(accelerate(pruned)(batch_of(EXAMPLES)).per_utterance, expected)
    assert "encoder.layers.1" in faster_parts(pruned)


@each_head
def test_a_loss_can_be_backpropagated_twice(head):
    model = tiny_model(plain=True, **WIDE, **head).float()
    loss = model(batch_of(EXAMPLES)).per_utterance.sum()
    once = torch.autograd.grad(loss, model.parameters(), retain_graph=True)
    torch.testing.assert_close(torch.autograd.grad(loss, model.parameters()), once)


@each_head
def test_a_quantised_model_can_be_searched(head):
    model, search = tiny_model(plain=True, **WIDE, **head).float(), SearchSettings(beam_size=3)
    with warnings.catch_warnings(action="ignore"):  # torch is moving this to another package
        quantised = torch.ao.quantization.quantize_dynamic(model)
        found = recognize(accelerate(quantised), FEATURES, search)
    assert not any(type(part) is nn.Linear for part in quantised.modules())
    expected = [best.score for best, *_ in recognize(model, FEATURES, search)]
    assert [best.score for best, *_ in found] == pytest.approx(expected, rel=0.05)
