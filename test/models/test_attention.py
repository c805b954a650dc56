"""Every attention type. `test_against_espnet.py` holds their values to ESPnet's."""

import warnings

import pytest
import torch
from tiny_models import batch_of, random_examples, random_features, recognize, tiny_model

from asr_toolkit.models.heads.attention.additive import Additive
from asr_toolkit.models.heads.settings import ATTENTION_TYPES
from asr_toolkit.search.settings import SearchSettings

each_type = pytest.mark.parametrize("atype", ATTENTION_TYPES)
MIXED = ((21, 4), (8, 2), (13, 0), (2, 3), (1, 1))


def model_with(atype, **settings):
    small = {"etype": "lstm", "elayers": 1, "mtlalpha": 0.0, "aheads": 2, "awin": 2}
    return tiny_model(sharpness=2, atype=atype, **small | settings)


def losses_and_gradient(model, *batches):
    losses = torch.cat([model(batch).per_utterance for batch in batches])
    parts = torch.autograd.grad(losses.sum(), model.parameters())
    return losses, torch.cat([part.flatten() for part in parts])


@each_type
def test_losses_and_gradients_ignore_padding_and_batch_mates(atype):
    model, examples = model_with(atype), random_examples(*MIXED)
    together = losses_and_gradient(model, batch_of(examples))
    alone = losses_and_gradient(model, *(batch_of([example]) for example in examples))
    torch.testing.assert_close(together, alone, rtol=0, atol=1e-11)


def test_location_recurrent_finds_no_peak_in_the_padding():
    model, examples = model_with("location_recurrent"), random_examples((21, 2), (2, 2))
    with torch.no_grad():  # filters that only look back, so they peak past a short utterance's end
        model.decoder.attention.filters.weight.zero_()[:, :, 0] = 5
    torch.testing.assert_close(
        model(batch_of(examples)).per_utterance[1:], model(batch_of(examples[1:])).per_utterance
    )


@each_type
@pytest.mark.parametrize("initializer", ["kaiming", "espnet"])
def test_backward_pass_is_clean_and_reaches_every_parameter(atype, initializer):
    model = model_with(atype, initializer=initializer, dropout_rate_decoder=0.1).float().train()
    with warnings.catch_warnings(action="error"), torch.autograd.set_detect_anomaly(True):
        model(batch_of(random_examples(*MIXED))).per_utterance.sum().backward()
    # A bias that the softmax cancels would get rounding errors alone.
    assert all(1e-5 < p.grad.abs().max() < torch.inf for p in model.parameters())


@each_type
def test_mixed_precision_gives_nearly_the_same_gradient(atype):
    model, batch = model_with(atype, etype="gru").float(), batch_of(random_examples(*MIXED))
    _, exact = losses_and_gradient(model, batch)
    with torch.autocast("cpu", torch.bfloat16):
        loss = model(batch).per_utterance.sum()
    rounded = torch.cat([part.flatten() for part in torch.autograd.grad(loss, model.parameters())])
    assert 0 < (rounded - exact).norm() < 0.1 * exact.norm()


@each_type
def test_no_tensor_is_made_on_the_default_device(atype):
    model, examples = model_with(atype), random_examples((9, 3), (5, 1))

    def run():
        found = recognize(model, [e.features for e in examples], SearchSettings(beam_size=2))
        return losses_and_gradient(model, batch_of(examples))[1].tolist(), found

    expected = run()
    with torch.device("meta"):
        assert run() == expected


@each_type
@torch.no_grad()
def test_search_gives_teacher_forcings_scores_alone_and_in_a_batch(atype):
    """So each hypothesis keeps its own past as the beam is reordered and utterances leave."""
    model, features = model_with(atype), random_features(14, 5, 9)
    model.decoder.output.bias[0] = -30  # the search never proposes a blank
    settings = SearchSettings(beam_size=3, nbest=3, minlenratio=0.5)
    for one, found in zip(features, recognize(model, features, settings), strict=True):
        (alone,) = recognize(model, [one], settings)
        assert [h.tokens for h in found] == [h.tokens for h in alone]
        assert [h.score for h in found] == pytest.approx([h.score for h in alone], abs=1e-9)
        encoded = model.encode(torch.from_numpy(one)[None], torch.tensor([len(one)]))
        for hypothesis in found:
            logits, _ = model.decoder(*encoded, torch.tensor([hypothesis.tokens]))
            targets = [*hypothesis.tokens, *[model.decoder.eos] * (not hypothesis.capped)]
            forced = logits[0].log_softmax(1)[range(len(targets)), targets].sum()
            assert hypothesis.score == pytest.approx(float(forced), abs=1e-5)


@each_type
def test_each_steps_weights_are_a_distribution_over_the_real_frames(atype):
    model, batch = model_with(atype), batch_of(random_examples((9, 2), (4, 1)))
    _, steps = model.decoder(*model.encode(batch.features, batch.feature_lengths), batch.labels)
    weights = torch.stack(steps)
    assert weights.shape == (3, 2, 1, 9)
    assert not weights[:, 1, :, 4:].any()
    torch.testing.assert_close(weights.sum(3), torch.ones(3, 2, 1).double())


@pytest.mark.parametrize("atype", [name for name in ATTENTION_TYPES if "loc" in name])
@pytest.mark.parametrize("frames", [2, 11])
def test_banded_filters_equal_the_convolution(atype, frames):
    model, batch = model_with(atype), batch_of(random_examples((frames, 3), (1, 2)))
    banded = losses_and_gradient(model, batch)
    for head in model.modules():
        if isinstance(head, Additive):
            head.max_band_frames = 0
    torch.testing.assert_close(losses_and_gradient(model, batch), banded)


def test_location_attention_equals_its_definition():
    decoder, encoded = model_with("location").decoder, torch.randn(1, 9, 12).double()
    head, query = decoder.attention, torch.randn(1, 1, 8).double()
    last = torch.rand(1, 1, 9).double()
    hidden = head.key(encoded) + head.query(query) + head.location(head.filters(last).mT)
    weights = (2 * head.energy(hidden.tanh())).mT.softmax(2)
    found = head(head.remember(encoded, torch.tensor([9])), query, (last,))
    torch.testing.assert_close(found, (weights @ encoded, (weights,)))


def test_no_two_types_are_the_same():
    batch = batch_of(random_examples((20, 4)))
    losses = {model_with(atype)(batch).per_utterance.item() for atype in ATTENTION_TYPES}
    assert len(losses) == len(ATTENTION_TYPES) == 12


@each_type
def test_aheads_and_awin_act_on_their_own_types_alone(atype):
    batch = batch_of(random_examples((20, 4)))
    usual, more_heads, longer = (
        model_with(atype, **change)(batch).per_utterance.item()
        for change in ({}, {"aheads": 3}, {"awin": 3})
    )
    assert (more_heads != usual) == atype.startswith("multi_head")
    assert (longer != usual) == (atype == "location2d")


def test_multi_resolution_heads_reach_further_and_further():
    attention = model_with("multi_head_multi_res_loc", aheads=3, aconv_filts=10).decoder.attention
    assert [head.filters.padding[0] for head in attention.heads] == [3, 6, 10]


@each_type
@pytest.mark.parametrize("dtype", ["lstm", "gru"])
def test_pooled_gradients_are_autograds(atype, dtype, monkeypatch):
    model, batch = model_with(atype, dtype=dtype, dlayers=2), batch_of(random_examples(*MIXED))
    pooled = losses_and_gradient(model, batch)
    monkeypatch.setattr("asr_toolkit.kernels.pooled._Pool.apply", lambda matrix: matrix)
    torch.testing.assert_close(pooled, losses_and_gradient(model, batch), rtol=0, atol=1e-11)
