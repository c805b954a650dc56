import pytest
import torch
from tiny_models import batch_of, random_examples, tiny_model

from asr_toolkit.models.encoders import conformer


def losses_and_gradients(model, batch):
    losses = model(batch).per_utterance
    return losses, *torch.autograd.grad(losses.sum(), model.encoder.parameters())


@pytest.mark.parametrize(("window", "chunk"), [(1, 1), (2, 5), (7, 3), (99, 4)])
def test_a_window_gives_the_same_in_chunks_as_over_the_whole(monkeypatch, window, chunk):
    model = tiny_model(etype="conformer", ewindow=window)
    batch = batch_of(random_examples((90, 4), (37, 2), (3, 1)))
    expected = losses_and_gradients(model, batch)
    monkeypatch.setattr(conformer, "_CHUNK_FRAMES", chunk)
    torch.testing.assert_close(losses_and_gradients(model, batch), expected)


@torch.no_grad()
def test_a_frame_hears_as_far_as_its_window_and_no_further():
    model = tiny_model(etype="conformer", ewindow=3, elayers=1, cnn_module_kernel=1)
    features = batch_of(random_examples((800, 1))).features.double()
    changed = features.clone()
    changed[0, 4 * 127] += 1  # only the last frame of the first chunk reads this one
    before, after = (model.encoder(each, torch.tensor([800]))[0][0] for each in (features, changed))
    assert (before != after).any(1).nonzero().flatten().tolist() == list(range(124, 131))
