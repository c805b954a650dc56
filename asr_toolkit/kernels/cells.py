"""One step of stacked LSTM or GRU cells, for hypotheses that share parents and tokens.

A cell's gates are a product with its state plus a product with its input. A beam has about half
as many parents as hypotheses, and few distinct tokens, so each product is made only once.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asr_toolkit.models.token_rnn import Layers

Weights = Sequence[Tensor]  # a layer's, in torch's order: for input and state, then their biases

_TABLED_TOKENS = 1024  # above this, a table of every token's product is too large


def tanh_(values: Tensor) -> Tensor:
    """In place. A CPU's sigmoid is several times faster, but in 16 bits too coarse for this."""
    if values.is_cpu and values.element_size() > 2:
        return values.mul_(2).sigmoid_().mul_(2).sub_(1)
    return values.tanh_()


class SharedSteps:
    """As `TokenRnn.step_layers`, without gradients."""

    def __init__(self, embedding: nn.Embedding, weights: Sequence[Weights]) -> None:
        self.embedding, self.weights = embedding, weights
        weight, _, bias, _ = weights[0]
        of_token, self.of_context = weight.tensor_split([embedding.embedding_dim], dim=1)
        self.of_token = of_token, bias
        is_small = embedding.num_embeddings <= _TABLED_TOKENS
        self.table = F.linear(embedding.weight, *self.of_token) if is_small else None

    def __call__(
        self, layers: Layers, parents: Tensor, tokens: Tensor, *contexts: Tensor
    ) -> Layers:
        table = self.table
        if table is None:
            distinct, tokens = tokens.unique(return_inverse=True)
            table = F.linear(self.embedding(distinct), *self.of_token)
        from_input, after = table.index_select(0, tokens), list[Tensor]()
        for context in contexts:
            from_input += F.linear(context, self.of_context).index_select(0, parents)
        for (input_weight, weight, input_bias, bias), layer in zip(
            self.weights, layers, strict=True
        ):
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
