import itertools
import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from tiny_models import BINS, OUTPUTS, SIZES, batch_of, random_examples, recognize, tiny_model
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from asr_toolkit.batching.examples import Example
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.models.encoders.conformer import Chunk, Layout
from asr_toolkit.models.encoders.settings import RECURRENT_ENCODERS
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.models.settings import ModelSettings
from asr_toolkit.search.settings import SearchSettings

OURS = {"layer_norm": True, "residual": True, "feature_norm": "utterance", "lsm_weight": 0.1}
KINDS = [
    *({"etype": etype, "subsample": "1_2_2"} for etype in RECURRENT_ENCODERS),
    {"etype": "vggblstm", **OURS},
    {"etype": "blstmp", "subsample": "1_2_2", **OURS},
    {"mtlalpha": 0.0, "dtype": "gru", "dlayers": 2, "context_residual": True},
    {"mtlalpha": 1.0},
    {"etype": "conformer", "ewindow": 2, "input_layer": "vgg"},
]
each_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda k: "-".join(map(str, k.values())))
MIXED = ((61, 4), (18, 2), (33, 0), (5, 1), (1, 1))


def gradient(model, loss):
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, model.parameters())])


@each_kind
def test_losses_and_gradients_ignore_padding_and_batch_mates(kind):
    model, examples = tiny_model(**kind), random_examples(*MIXED)
    model.frontend.mean.fill_(0.7)
    batch = batch_of(examples)
    for row, length in zip(batch.features, batch.feature_lengths, strict=True):
        row[length:] = 1000
    together = model(batch).per_utterance
    alone = torch.cat([model(batch_of([example])).per_utterance for example in examples])
    torch.testing.assert_close(together, alone, rtol=0, atol=1e-11)
    expected = gradient(model, alone.sum())
    torch.testing.assert_close(gradient(model, together.sum()), expected, rtol=0, atol=1e-11)


@each_kind
def test_backward_pass_is_clean_under_anomaly_detection(kind):
    model = tiny_model(**kind, dropout_rate=0.1, dropout_rate_decoder=0.1).float().train()
    with warnings.catch_warnings(action="error"), torch.autograd.set_detect_anomaly(True):
        model(batch_of(random_examples(*MIXED))).per_utterance.sum().backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in model.parameters())


def test_vgg_equals_the_plain_one_in_value_and_gradient():
    vgg, batch = tiny_model().encoder.vgg, batch_of(random_examples((23, 1), (9, 1)))
    output, lengths = vgg(batch.features.double(), batch.feature_lengths)
    plain = []
    for features, frames in zip(batch.features.double(), batch.feature_lengths, strict=True):
        maps = features[None, None, :frames]
        for block in vgg.blocks:
            maps = F.max_pool2d(block.second(block.first(maps).relu()).relu(), 2, ceil_mode=True)
        plain.append(maps[0].transpose(0, 1).flatten(1))
    assert lengths.tolist() == [6, 3]
    torch.testing.assert_close(torch.cat([output[0], output[1, :3]]), torch.cat(plain))
    # The whole output, tail included: no gradient may come back through padded frames.
    expected = gradient(vgg, torch.cat(plain).sin().sum())
    torch.testing.assert_close(gradient(vgg, output.sin().sum()), expected)


def test_a_layer_equals_torchs_packed_bidirectional_lstm():
    layer = tiny_model(etype="blstm").encoder.layers[0]
    packed = torch.nn.LSTM(BINS, 6, bidirectional=True).double()
    backward = {f"{name}_reverse": value for name, value in layer.back.state_dict().items()}
    packed.load_state_dict(layer.ahead.state_dict() | backward)
    inputs, lengths = torch.randn(9, 3, BINS).double(), torch.tensor([9, 4, 1])
    expected, _ = pad_packed_sequence(packed(pack_padded_sequence(inputs, lengths))[0])
    real = torch.arange(9)[:, None] < lengths
    torch.testing.assert_close(layer(inputs, lengths, 1)[real], expected[real])


@pytest.mark.parametrize("frames", [1, 8, 13, 17, 90, 500])
def test_banded_location_filters_equal_the_convolution(frames):
    models = [tiny_model(mtlalpha=0.0, plain=plain) for plain in (False, True)]
    batch = batch_of(random_examples((frames, 3), (1, 2)))
    losses = [model(batch).per_utterance.sum() for model in models]
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*map(gradient, models, losses))


def test_losses_equal_their_definitions():
    model, (example,) = tiny_model(mtlalpha=0.3, lsm_weight=0.2), random_examples((16, 2))
    batch, labels = batch_of([example]), example.labels.tolist()
    encoded, lengths = model.encode(batch.features, batch.feature_lengths)
    probs = model.ctc(encoded)[0].exp().tolist()
    ctc = -np.log(
        sum(
            np.prod([frame[token] for frame, token in zip(probs, path, strict=True)])
            for path in itertools.product(range(OUTPUTS), repeat=4)
            if [token for token, _ in itertools.groupby(path) if token] == labels
        )
    )
    logits, targets = model.decoder(encoded, lengths, batch.labels)[0][0], [*labels, OUTPUTS - 1]
    attention = F.cross_entropy(logits, torch.tensor(targets), reduction="sum", label_smoothing=0.2)
    figures = {name: (float(total), count) for name, (total, count) in model(batch).figures.items()}
    assert figures == {
        "loss_ctc": (pytest.approx(ctc), 1),
        "loss_att": (pytest.approx(attention.item()), 1),
        "loss": (pytest.approx(0.3 * ctc + 0.7 * attention.item()), 1),
        "acc": (sum(logits.argmax(1).numpy() == targets), 3),
    }


def test_scheduled_sampling_feeds_the_decoders_own_guesses():
    model, batch = tiny_model(sharpness=3), batch_of(random_examples((30, 4)))
    encoded = model.encode(batch.features, batch.feature_lengths)
    logits, _ = model.decoder(*encoded, batch.labels, torch.ones(1, 4, dtype=torch.bool))
    guesses = logits.argmax(2)[:, :-1]
    assert not guesses.equal(batch.labels)
    torch.testing.assert_close(logits, model.decoder(*encoded, guesses)[0])


@pytest.mark.parametrize("kind", [{}, OURS, {"mtlalpha": 0.0}, {"mtlalpha": 1.0}])
def test_silence_with_empty_transcripts_has_a_finite_loss(kind):
    silence = np.full((40, BINS), np.log(np.finfo(np.float32).eps), np.float32)
    model = tiny_model(**kind).float()
    loss = model(batch_of([Example("u", silence, np.zeros(0, int))] * 2)).per_utterance.sum()
    assert 0 < loss < np.inf
    assert gradient(model, loss).isfinite().all()


@pytest.mark.parametrize("search", ["beam", "greedy", "rescore"])
def test_no_tensor_is_made_on_the_default_device(search):
    """With `meta` as the default, a tensor made without naming a device poisons the result."""
    model, examples = tiny_model(**OURS), random_examples(*MIXED)
    examples = [Example(e.id, e.features, e.labels, e.labels > 2) for e in examples]

    def run():
        loss = model(batch_of(examples)).per_utterance.sum()
        found = recognize(model, [e.features for e in examples], SearchSettings(search, 3))
        return gradient(model, loss).tolist(), found

    expected = run()
    with torch.device("meta"):
        assert run() == expected


@pytest.mark.parametrize(
    "change",
    [
        {"feature_norm": "utterance"},
        {"layer_norm": True},
        {"residual": True},
        {"elayers": 3},
        {"eunits": 7},
        {"eprojs": 7},
        {"vgg_channels": 2},
        {"adim": 6},
        {"aconv_chans": 3},
        {"aconv_filts": 1},
        {"dtype": "gru"},
        {"dlayers": 2},
        {"dunits": 9},
        {"context_residual": True},
        {"dropout_rate": 0.5},
        {"dropout_rate_decoder": 0.5},
        {"initializer": "espnet"},
    ],
    ids=str,
)
def test_each_setting_changes_the_training_loss(change):
    batch = batch_of(random_examples((40, 3)))
    assert tiny_model(**change).train()(batch).per_utterance != tiny_model()(batch).per_utterance


@pytest.mark.parametrize(
    ("etype", "change"),
    [
        ("conformer", {"eheads": 3}),
        ("conformer", {"input_layer": "vgg"}),
        ("conformer", {"ewindow": 2}),
        ("conformer", {"cnn_module_kernel": 3}),
        ("conformer", {"conv_channels": 3}),
        ("conformer", {"dropout_rate": 0.5}),
        ("deepspeech2", {"conv_channels": 3}),
        ("deepspeech2", {"residual": True}),
    ],
    ids=str,
)
def test_each_setting_changes_the_encoder_that_it_is_for(etype, change):
    batch = batch_of(random_examples((40, 3)))
    models = (tiny_model(etype=etype, **settings).train() for settings in (change, {}))
    assert len({model(batch).per_utterance.item() for model in models}) == 2


@torch.no_grad()
def test_the_conformers_attention_depends_on_distance_and_not_on_place():
    attention = tiny_model(etype="conformer").encoder.blocks[0].attention
    frames, padding = torch.randn(1, 9, 12).double(), torch.zeros(1, 9, dtype=torch.bool)

    def at(times):
        angles = times[:, None] * torch.tensor([1.0, 0.1, 0.01]).double()
        whole = Chunk(slice(None), slice(None), ~padding)
        return attention(frames, Layout(padding, [whole], angles.cos(), angles.sin()))

    times = torch.arange(9.0).double()
    torch.testing.assert_close(at(times + 100), at(times))
    assert not torch.allclose(at(2 * times), at(times))


def test_dropout_is_off_in_evaluation():
    batch, model = (
        batch_of(random_examples((40, 3))),
        tiny_model(dropout_rate=0.5, dropout_rate_decoder=0.5),
    )
    assert model(batch).per_utterance == tiny_model()(batch).per_utterance


@pytest.mark.parametrize(
    ("etype", "stride"),
    [("blstmp", 6), ("blstm", 1), ("vggblstmp", 4), ("conformer", 4), ("deepspeech2", 4)],
)
def test_the_settings_know_the_encoders_length(etype, stride):
    model = tiny_model(etype=etype, subsample="1_2_3_5")
    batch = batch_of(random_examples(*((frames, 0) for frames in range(1, 30))))
    encoded, lengths = model.encode(batch.features, batch.feature_lengths)
    assert model.settings.stride(FeatureSettings()) == stride
    assert lengths.equal(model.settings.output_lengths(batch.feature_lengths, FeatureSettings()))
    assert lengths.tolist() == [-(-frames // stride) for frames in range(1, 30)]
    assert encoded.size(1) == lengths[-1]


def test_ctc_starts_with_the_blank_probability_asked_for():
    def blank(**settings):
        torch.manual_seed(0)
        model = HybridModel(BINS, OUTPUTS, ModelSettings(**SIZES | settings))
        return model.ctc(torch.zeros(1, 1, SIZES["eprojs"])).exp()[0, 0, 0].item()

    assert blank() == pytest.approx(1 / OUTPUTS, abs=0.06)
    assert blank(initial_blank=0.9) == pytest.approx(0.9, abs=0.02)
    assert blank(initial_blank=0.5) == pytest.approx(0.5, abs=0.05)
