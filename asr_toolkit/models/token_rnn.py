"""What the decoder, the transducer and the language model share: recurrent layers over tokens."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

Layers = tuple[Tensor, ...]  # each (hypotheses, parts, units): the output, and an LSTM's cell
Step = Callable[..., Layers]  # as `TokenRnn.step_layers`


def top_output(layers: Layers) -> Tensor:
    return layers[-1][:, 0]


def as_torch_state(parts: tuple[Tensor, ...]) -> Any:
    """An LSTM takes a pair, and a GRU its output alone."""
    return parts if len(parts) == 2 else parts[0]


def as_parts(state: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return state if isinstance(state, tuple) else (state,)


class TokenRnn(nn.Module):
    embedding: nn.Embedding
    rnn: nn.RNNBase  # which takes time first
    cell_shape: tuple[str, int, int]  # lstm or gru, layers and units

    def zero_layers(self, hypotheses: int) -> Layers:
        cell, layers, units = self.cell_shape
        return (self.embedding.weight.new_zeros(hypotheses, 1 + (cell == "lstm"), units),) * layers

    def stepper(self) -> Step:
        """For one search, during which the weights don't change."""
        return self.step_layers

    def step_layers(self, layers: Layers, parents: Tensor, tokens: Tensor) -> Layers:
        """Hypothesis i is row parents[i] of `layers`, followed by tokens[i]."""
        parts = tuple(part[:, parents] for part in torch.stack(layers).unbind(2))
        _, state = self.rnn(self.embedding(tokens)[None], as_torch_state(parts))
        return torch.stack(as_parts(state), dim=2).unbind(0)
