import itertools
import subprocess
import sys
import warnings

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tiny_models import OUTPUTS, SIZES, batch_of, random_examples, tiny_model

from asr_toolkit.errors import UserError
from asr_toolkit.kernels import joint as joint_kernel
from asr_toolkit.models.runtime import mixed_precision


def tiny_head(seed=0, sharpness=3, **options):
    return tiny_model(seed, sharpness, decoder="transducer", joint_dim=9, **options).transducer


def random_inputs(sizes, dtype=torch.float64):
    """For (frames, labels) pairs. The padding is rubbish."""
    lengths, label_lengths = torch.tensor(sizes).t()
    encoded = torch.randn(len(sizes), max(lengths) + 1, SIZES["eprojs"], dtype=dtype)
    labels = torch.randint(1, OUTPUTS - 1, (len(sizes), max(label_lengths)))
    labels[torch.arange(labels.size(1)) >= label_lengths[:, None]] = -99
    return encoded.requires_grad_(), lengths, labels, label_lengths


def whole_joint(head, encoded, labels):
    histories = head.predict(torch.tensor([labels], dtype=torch.long))
    return head.joint(head.frame_projection(encoded)[:, None], histories).log_softmax(-1)


def every_alignment(joint, labels):
    """An alignment is the frame of each label."""
    paths = []
    for times in itertools.combinations_with_replacement(range(len(joint)), len(labels)):
        moves = [joint[t, u, labels[u]] for u, t in enumerate(times)]
        moves += [joint[t, sum(s <= t for s in times), 0] for t in range(len(joint))]
        paths.append(sum(moves))
    return -torch.stack(paths).logsumexp(0)


def cell_by_cell(joint, labels):
    alpha = {(0, 0): joint.new_zeros(())}
    blank, label = joint[:, :, 0], joint[:, range(len(labels)), labels]
    for t, u in itertools.product(range(len(joint)), range(len(labels) + 1)):
        ways = [alpha[t - 1, u] + blank[t - 1, u]] if t else []
        ways += [alpha[t, u - 1] + label[t, u - 1]] if u else []
        if ways:
            alpha[t, u] = torch.stack(ways).logsumexp(0)
    return -(alpha[t, u] + blank[t, u])


def slow_losses(head, inputs, method):
    losses = []
    for encoded, frames, labels, count in zip(*inputs, strict=True):
        labels = labels[:count].tolist()
        losses.append(method(whole_joint(head, encoded[:frames], labels), labels))
    return torch.stack(losses)


def with_gradients(losses, head, inputs):
    """The utterances get unequal weights, of both signs."""
    weights = torch.tensor([1.0, -0.5, 2.0])[: len(losses)]
    return losses, *torch.autograd.grad((weights * losses).sum(), [inputs[0], *head.parameters()])


@given(
    st.lists(st.tuples(st.integers(1, 5), st.integers(0, 4)), min_size=1, max_size=3),
    st.sampled_from([{}, {"dtype": "gru", "dlayers": 2}]),
    st.sampled_from([1, 40, 10**6]),
    st.integers(0, 999),
)
@example([(1, 0)], {}, 40, 0)
@example([(4, 0), (2, 0)], {}, 40, 0)
@example([(1, 4), (1, 0), (5, 1)], {}, 40, 0)
@settings(derandomize=True, deadline=None, max_examples=30, database=None)
def test_loss_and_gradient_equal_the_sum_over_every_alignment(sizes, options, chunk, seed):
    head, inputs = tiny_head(seed, **options), random_inputs(sizes)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(joint_kernel, "CPU_CHUNK", chunk)
        found = with_gradients(head(*inputs), head, inputs)
    expected = with_gradients(slow_losses(head, inputs, every_alignment), head, inputs)
    torch.testing.assert_close(found, expected, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 1e-4)])
def test_long_confident_lattices_lose_nothing_to_running_sums_or_skipped_cells(dtype, tolerance):
    head, inputs = tiny_head(sharpness=12), random_inputs([(200, 9), (40, 20)])
    expected = with_gradients(slow_losses(head, inputs, cell_by_cell), head, inputs)
    head, inputs = head.to(dtype), (inputs[0].to(dtype), *inputs[1:])
    for found, wanted in zip(with_gradients(head(*inputs), head, inputs), expected, strict=True):
        assert found.dtype == dtype
        assert (found - wanted).norm() < tolerance * wanted.norm()


def test_the_lattice_holds_the_joint_networks_probabilities():
    head, inputs = tiny_head(), random_inputs([(3, 4), (6, 2)])
    blank, label = head.lattice(*inputs)
    assert (blank.shape, label.shape) == ((2, 7, 5), (2, 7, 4))
    labels = inputs[2][1, :2].tolist()
    joint = whole_joint(head, inputs[0][1, :6], labels)
    torch.testing.assert_close(blank[1, :6, :3], joint[:, :, 0])
    torch.testing.assert_close(label[1, :6, :2], joint[:, [0, 1], labels])


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_mixed_precision_keeps_the_loss_in_float32(dtype):
    head, inputs = tiny_head(sharpness=1).float(), random_inputs([(300, 9), (7, 0)], torch.float32)
    expected = with_gradients(head(*inputs), head, inputs)
    with mixed_precision(torch.device("cpu"), dtype):
        losses = head(*inputs)
    assert losses.dtype == torch.float32
    assert not losses.equal(expected[0])
    torch.testing.assert_close(losses, expected[0], rtol=2e-3, atol=0)
    for found, wanted in zip(with_gradients(losses, head, inputs), expected, strict=True):
        assert (found - wanted).norm() < 0.05 * wanted.norm()


@pytest.mark.parametrize("mtlalpha", [0.0, 0.3])
def test_the_side_loss_takes_its_share_and_anomaly_detection_finds_nothing(mtlalpha):
    model = tiny_model(decoder="transducer", mtlalpha=mtlalpha).float().train()
    with warnings.catch_warnings(action="error"), torch.autograd.set_detect_anomaly(True):
        losses = model(batch_of(random_examples((40, 3), (4, 0), (21, 1))))
        losses.per_utterance.sum().backward()
    sums = {name: float(total) for name, (total, _) in losses.figures.items()}
    assert ("loss_ctc" in sums) == bool(mtlalpha)
    mixed = mtlalpha * sums.get("loss_ctc", 0) + (1 - mtlalpha) * sums["loss_trans"]
    assert sums["loss"] == pytest.approx(mixed)
    assert all(parameter.grad.any() for parameter in model.transducer.parameters())


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_gradient_that_is_not_finite_is_passed_on_for_the_trainer_to_see(value):
    head, inputs = tiny_head(), random_inputs([(5, 2)])
    head(*inputs).backward(torch.tensor([value]))
    assert not head.output.weight.grad.isfinite().all()


@pytest.mark.parametrize(
    ("argument", "place", "value", "message"),
    [
        (1, 1, 0, "frame count 0"),
        (1, 1, 7, "frame count 7"),
        (3, 1, -1, "label count -1"),
        (3, 1, 4, "label count 4"),
        (2, (1, 1), 0, "label id 0"),
        (2, (1, 1), -1, "label id -1"),
        (2, (1, 0), OUTPUTS - 1, f"label id {OUTPUTS - 1}"),
        (2, (1, 0), OUTPUTS, f"label id {OUTPUTS}"),
    ],
)
def test_lengths_and_ids_out_of_range_are_named(argument, place, value, message):
    inputs = random_inputs([(5, 3), (4, 2)])
    inputs[argument][place] = value
    with pytest.raises(UserError, match=f"utterance 1 of the batch has the {message},"):
        tiny_head()(*inputs)


@pytest.mark.parametrize("argument", [1, 2, 3])
def test_a_missing_row_is_refused(argument):
    inputs = list(random_inputs([(5, 3), (4, 2)]))
    inputs[argument] = inputs[argument][:1]
    with pytest.raises(UserError, match="each of 2 utterances"):
        tiny_head()(*inputs)


def test_each_setting_shapes_the_networks():
    head = tiny_head(dtype="gru", dlayers=3, dunits=5, dropout_rate_decoder=0.5)
    assert isinstance(head.rnn, torch.nn.GRU)
    assert (head.rnn.num_layers, head.rnn.hidden_size, head.output.in_features) == (3, 5, 9)
    inputs = random_inputs([(5, 3)])
    assert head(*inputs) == head(*inputs) != head.train()(*inputs)


MEMORY_PROBE = """
import re, torch
from asr_toolkit import accelerate
from asr_toolkit.models.heads.settings import TransducerSettings
from asr_toolkit.models.heads.transducer import Transducer

def kilobytes(field):
    return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1])

head = accelerate(Transducer(320, 4233, TransducerSettings()))
encoded, labels = torch.randn(16, 455, 320, requires_grad=True), torch.randint(1, 4232, (16, 21))
before = kilobytes("VmRSS")
head(encoded, torch.full((16,), 455), labels, torch.full((16,), 21)).sum().backward()
assert encoded.grad.isfinite().all() and encoded.grad.any()
print(1024 * (kilobytes("VmHWM") - before))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_batch_whose_logits_would_take_nearly_three_gigabytes_adds_under_one():
    assert int(subprocess.check_output([sys.executable, "-c", MEMORY_PROBE])) < 10**9
