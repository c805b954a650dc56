"""The trainer's promises where users meet them: in float32, on the compiled layers."""

import pytest
import torch
from tiny_models import WIDE, batch_of, random_examples, recognize, tiny_model
from training_runs import AUGMENT, Dump, distance, log_of, signal_at, weights, workers

from asr_toolkit.kernels import energies, lstm, vgg
from asr_toolkit.search.settings import SearchSettings

# Adam would magnify the rounding in gradients that are near zero.
FLAGS = [f"--{name}={value}" for name, value in WIDE.items()]
FLAGS += [*AUGMENT, "--opt=sgd", "--lr=0.05", "--epochs=2", "--num-save-attention=0"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled")
    dump = Dump.make(folder / "dump")
    assert dump.train_here(folder / "first", *FLAGS, "--epochs=0") == 0
    assert dump.train_here(folder / "trained", *FLAGS) == 0
    assert distance(folder / "first", folder / "trained") > 0.05
    return dump, folder / "trained"


@pytest.fixture
def kernels_used(monkeypatch):
    used = set()
    for module in (vgg, lstm, energies):
        name = module.__name__.rpartition(".")[2]

        def noting(*arguments, name=name, kernel=getattr(module, name)):  # noqa: B008
            used.add(name)
            return kernel(*arguments)

        monkeypatch.setattr(module, name, noting)
    return used


@pytest.mark.parametrize("count", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_workers_equal_one(trained, out, count):
    dump, alone = trained
    assert f"with {count} cpu workers" in dump.train(out, *FLAGS, *workers(count))
    assert distance(out, alone) < 1e-5
    assert log_of(out) == [pytest.approx(entry, rel=1e-5) for entry in log_of(alone)]


def test_a_stopped_run_ends_with_the_very_same_weights(trained, out, monkeypatch, kernels_used):
    dump, flags = trained[0], [*FLAGS, "--opt=whitened", "--lr=0.01", "--dropout-rate=0.2"]
    assert dump.train_here(unbroken := out.with_name("unbroken"), *flags) == 0
    signal_at(monkeypatch, "backward", 3)
    assert [dump.train_here(out, *flags), dump.train_here(out, *flags)] == [75, 0]
    assert weights(out).equal(weights(unbroken))
    assert kernels_used == {"vgg", "lstm", "energies"}


def test_plain_training_uses_no_kernel_and_learns_the_same(trained, out, kernels_used):
    dump, compiled = trained
    assert dump.train_here(out, *FLAGS, "--plain") == 0
    assert not kernels_used
    assert distance(out, compiled) < 1e-5


def test_batch_mates_change_nothing(kernels_used):
    model = tiny_model(sharpness=2, **WIDE).float()
    examples = random_examples((61, 4), (18, 2), (33, 0), (5, 1), (47, 3), (4, 1))
    together = model(batch_of(examples)).per_utterance
    alone = torch.cat([model(batch_of([example])).per_utterance for example in examples])
    torch.testing.assert_close(together, alone)
    gradients = (torch.autograd.grad(each.sum(), model.parameters()) for each in (together, alone))
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)

    features, search = [example.features for example in examples], SearchSettings(beam_size=4)
    for one, (best,) in zip(features, recognize(model, features, search), strict=True):
        ((expected,),) = recognize(model, [one], search)
        assert (best.tokens, best.score) == (expected.tokens, pytest.approx(expected.score))
    assert kernels_used == {"vgg", "lstm", "energies"}
