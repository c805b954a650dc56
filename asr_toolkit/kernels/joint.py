"""The transducer's joint network, without its tensor of (batch, frames, labels, outputs).

A cell is one frame after some number of labels. Of its distribution over the outputs the loss needs
two numbers, so the joint network runs on a chunk of cells at a time, and again for the gradient.
"""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from asr_toolkit.kernels.cells import tanh_
from asr_toolkit.models.batch import log_softmax

# Values in a chunk's widest tensor. A CPU wants it in its cache, and a GPU wants few launches.
CPU_CHUNK, GPU_CHUNK = 2**20, 2**25


class JointLattice(torch.autograd.Function):
    """Each cell's log probabilities of blank and target: (batch, frames, labels + 1, 2)."""

    @staticmethod
    def forward(
        ctx: Any,
        frames: Tensor,  # (batch, frames, joint_dim)
        histories: Tensor,  # (batch, labels + 1, joint_dim)
        weight: Tensor,  # (outputs, joint_dim)
        bias: Tensor,
        columns: Tensor,  # (batch x (labels + 1), 2): blank, and the label after each history
        real: Tensor,  # (batch, frames, labels + 1): false for padding, which is left at 0
    ) -> Tensor:
        ctx.save_for_backward(frames, histories, weight, bias, columns, real)
        pairs = frames.new_zeros(real.numel(), 2, dtype=_exact_type(frames))
        for cells, _, history, _, logits in _chunks(frames, histories, weight, bias, real):
            pairs[cells] = pair_scores(logits, columns[history])
        return pairs.view(*real.shape, 2)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, pair_grads: Tensor) -> tuple[Tensor | None, ...]:
        *inputs, columns, real = ctx.saved_tensors
        frames, histories, weight, bias = inputs
        exact = _exact_type(frames)
        # Few alignments matter. The cells left out add up to less than a rounding error.
        sizes = pair_grads.abs().sum(3).masked_fill_(~real, 0)
        needed = real & ~(sizes < torch.finfo(exact).eps * sizes.mean((1, 2), keepdim=True))

        grads = [part.new_zeros(part.shape, dtype=exact) for part in inputs]
        frames_grad, histories_grad, weight_grad, bias_grad = grads
        pair_grads, weight = pair_grads.reshape(-1, 2), weight.to(frames.dtype)
        for cells, frame, history, hidden, logits in _chunks(
            frames, histories, weight, bias, needed
        ):
            grad = logit_grads(logits, columns[history], pair_grads[cells])
            bias_grad += grad.sum(0)
            grad = grad.to(hidden.dtype)
            weight_grad += grad.t() @ hidden
            grad = (grad @ weight).to(exact)
            grad.addcmul_(grad, hidden.square_(), value=-1)  # through the tanh
            frames_grad.flatten(0, 1).index_add_(0, frame, grad)
            histories_grad.flatten(0, 1).index_add_(0, history, grad)
        return *grads, None, None


def pair_scores(logits: Tensor, columns: Tensor) -> Tensor:
    """From (cells, outputs) logits, the log probabilities of (cells, 2) outputs."""
    return log_softmax(logits).gather(1, columns)


def logit_grads(logits: Tensor, columns: Tensor, pair_grads: Tensor) -> Tensor:
    """The gradient of the logits, given that of their `pair_scores`."""
    grads = logits.softmax(1, dtype=_exact_type(logits)).mul_(-pair_grads.sum(1, keepdim=True))
    return grads.scatter_add_(1, columns, pair_grads)


def _exact_type(values: Tensor) -> torch.dtype:
    """Mixed precision is for the matrix products alone."""
    return torch.promote_types(values.dtype, torch.float32)


def _chunks(
    frames: Tensor, histories: Tensor, weight: Tensor, bias: Tensor, wanted: Tensor
) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor, Tensor]]:
    """Flat indices of cells, of their frames and of their histories; their hidden layer; logits."""
    _, length, width = wanted.shape
    frames, histories = frames.flatten(0, 1), histories.flatten(0, 1)
    weight, bias = weight.to(frames.dtype), bias.to(frames.dtype)
    rows = max(1, (CPU_CHUNK if frames.is_cpu else GPU_CHUNK) // max(weight.shape))
    for cells in wanted.flatten().nonzero()[:, 0].split(rows):
        frame = cells // width
        history = frame // length * width + cells % width
        hidden = frames.index_select(0, frame).add_(histories.index_select(0, history))
        tanh_(hidden)
        yield cells, frame, history, hidden, F.linear(hidden, weight, bias)
