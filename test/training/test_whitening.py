import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from training_runs import distance, log_of, signal_at

from asr_toolkit.training.whitening import DAMPING, MAX_BLOCK, WhitenedAdamW, inverse_root


def step_with(optimizer, weight, gradient):
    weight.grad = gradient.clone()
    optimizer.step()


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(1, 12), st.integers(1, 20), st.integers(-12, 12), st.integers(0, 99))
def test_a_root_whitens_at_any_rank_and_scale(width, samples, exponent, seed):
    rows = np.random.default_rng(seed).normal(size=(samples, width)) * 10.0**exponent
    covariance = rows.T @ rows
    root = inverse_root(torch.tensor(covariance)).numpy()
    damped = covariance / covariance.diagonal().mean() + DAMPING * np.eye(width)
    # Only one symmetric, positive matrix does this.
    np.testing.assert_allclose(root @ damped @ root, (1 + DAMPING) * np.eye(width), atol=1e-9)
    np.testing.assert_allclose(root, root.T, atol=1e-12)
    assert np.linalg.eigvalsh(root).min() > 0


def test_a_weight_that_never_had_a_gradient_is_not_whitened():
    torch.testing.assert_close(inverse_root(torch.zeros(3, 3)), torch.eye(3))


def test_correlated_inputs_are_learnt_much_sooner_than_by_adamw():
    torch.manual_seed(0)
    mixing = torch.logspace(0, -1.5, 24)[:, None] * torch.linalg.qr(torch.randn(24, 24))[0]
    inputs, truth = torch.randn(200, 32, 24) @ mixing, torch.randn(40, 24)

    def error(kind, rate):
        weight = nn.Parameter(torch.zeros_like(truth))
        optimizer = kind([weight], weight_decay=0, betas=(0.9, 0.98))
        for number, batch in enumerate(inputs):
            optimizer.param_groups[0]["lr"] = rate * (1 - number / len(inputs))
            step_with(optimizer, weight, (weight.detach() - truth) @ batch.T @ batch)
        return float((weight.detach() - truth).norm())

    rates = (0.03, 0.1, 0.3, 1)
    plain = min(error(torch.optim.AdamW, rate) for rate in rates)
    assert min(error(WhitenedAdamW, rate) for rate in rates) < plain / 10


def test_a_bias_learns_as_with_adamw():
    torch.manual_seed(0)
    ours, theirs = nn.Parameter(torch.ones(5)), nn.Parameter(torch.ones(5))
    whitened, plain = WhitenedAdamW([ours]), torch.optim.AdamW([theirs])
    for gradient in torch.randn(6, 5):
        step_with(whitened, ours, gradient)
        step_with(plain, theirs, gradient)
    assert torch.equal(ours, theirs)


def test_a_wide_layer_is_whitened_in_blocks():
    torch.manual_seed(0)
    weight = nn.Parameter(torch.zeros(3, 2 * MAX_BLOCK + 1))
    optimizer = WhitenedAdamW([weight])
    for gradient in torch.randn(2, *weight.shape):
        step_with(optimizer, weight, gradient)
    widths = [len(root) for root in optimizer.state[weight]["roots"]]
    assert max(widths) <= MAX_BLOCK
    assert sum(widths) == sum(weight.shape)


def test_a_wide_layer_takes_smaller_steps():
    weights = [nn.Parameter(torch.zeros(2, width)) for width in (3 * MAX_BLOCK, MAX_BLOCK)]
    optimizer = WhitenedAdamW(weights)
    optimizer.param_groups[0]["lr"] = 0.6
    for weight in weights:
        weight.grad = torch.ones_like(weight)
    optimizer.step()
    assert [weight.mean().item() for weight in weights] == pytest.approx([-0.2, -0.6])


@pytest.mark.parametrize("update", [1, 42])  # before the first root, and between two later ones
def test_a_stopped_run_ends_with_the_very_same_weights(dump, tmp_path, out, monkeypatch, update):
    flags = ["--opt=whitened", "--batch-size=1", "--epochs=3", "--num-save-attention=0"]
    assert dump.train_here(tmp_path / "unbroken", *flags) == 0
    signal_at(monkeypatch, "backward", update)
    assert dump.train_here(out, *flags) == 75
    assert dump.train_here(out, *flags) == 0
    assert distance(out, tmp_path / "unbroken") == 0
    assert log_of(out) == log_of(tmp_path / "unbroken")
