"""One step of stacked LSTM or GRU cells, for hypotheses that share parents and tokens.

A cell's gates are a product with its state plus a product with its input. A beam has about half
as many parents as hypotheses, and few distinct tokens, so each product is made only once.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asr_toolkit.models.batch import tanh_

Weights = Sequence[Tensor]  # a layer's, in torch's order: for input and state, then their biases
Layers = tuple[Tensor, ...]  # each (hypotheses, parts, units): the output, and an LSTM's cell

_TABLED_TOKENS = 1024  # above this, a table of every token's product is too large


def zero_layers(weights: Sequence[Weights], hypotheses: int) -> Layers:
    gates, units = weights[0][1].shape
    parts = 2 if gates == 4 * units else 1
    return (weights[0][1].new_zeros(hypotheses, parts, units),) * len(weights)


def top_output(layers: Layers) -> Tensor:
    return layers[-1][:, 0]


class TokenGates:
    """The product with each token's embedding: from (hypotheses,) to (hypotheses, gates)."""

    def __init__(self, embedding: nn.Embedding, weight: Tensor, bias: Tensor) -> None:
        self.embedding, self.weight, self.bias = embedding, weight, bias
        is_small = embedding.num_embeddings <= _TABLED_TOKENS
        self.table = F.linear(embedding.weight, weight, bias) if is_small else None

    def __call__(self, tokens: Tensor) -> Tensor:
        if self.table is not None:
            return self.table.index_select(0, tokens)
        distinct, places = tokens.unique(return_inverse=True)
        return F.linear(self.embedding(distinct), self.weight, self.bias).index_select(0, places)


def step_layers(
    weights: Sequence[Weights], layers: Layers, parents: Tensor, from_input: Tensor
) -> Layers:
    """Hypothesis i follows row parents[i] of `layers`.

    `from_input` is the first layer's product with its input, bias included. It is overwritten.
    """
    after: list[Tensor] = []
    for (input_weight, weight, input_bias, bias), layer in zip(weights, layers, strict=True):
        if after:
            from_input = F.linear(after[-1][:, 0], input_weight, input_bias)
        from_state = F.linear(layer[:, 0], weight, bias).index_select(0, parents)
        cell = _lstm if layer.size(1) == 2 else _gru
        after.append(cell(from_input, from_state, layer[:, -1].index_select(0, parents)))
    return tuple(after)


def _lstm(from_input: Tensor, from_state: Tensor, cell: Tensor) -> Tensor:
    gates = from_input.add_(from_state)
    admit, forget, new, show = gates.unflatten(1, (4, -1)).unbind(1)
    new = tanh_(new.clone())
    gates.sigmoid_()
    cell = cell.mul_(forget).addcmul_(admit, new)
    return torch.stack([tanh_(cell.clone()).mul_(show), cell], dim=1)


def _gru(from_input: Tensor, from_state: Tensor, output: Tensor) -> Tensor:
    split = 2 * output.size(1)
    reset, update = (from_input[:, :split] + from_state[:, :split]).sigmoid_().chunk(2, dim=1)
    new = tanh_(from_input[:, split:].addcmul(reset, from_state[:, split:]))
    return new.lerp_(output, update)[:, None]
