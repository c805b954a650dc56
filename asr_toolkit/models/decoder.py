"""The attention decoder. Training and search take the same step, on a grid of batch x beam."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from asr_toolkit.models.attention import AttentionState, Memory, make_attention
from asr_toolkit.models.settings import ModelSettings


@dataclass(frozen=True)
class DecoderState:
    """Every tensor is (batch, beam, ...)."""

    attention: AttentionState
    layers: list[tuple[Tensor, ...]]  # each layer's output, and an LSTM's cell

    @property
    def weights(self) -> Tensor:
        """The last step's attention, (batch, beam, frames). Of several heads, their mean."""
        return self.attention[0]

    def select(self, *index: Tensor) -> "DecoderState":
        layers = [tuple(part[index] for part in layer) for layer in self.layers]
        return DecoderState(tuple(part[index] for part in self.attention), layers)


class Decoder(nn.Module):
    def __init__(self, outputs: int, settings: ModelSettings) -> None:
        super().__init__()
        self.settings = settings
        self.eos = outputs - 1  # also the start symbol
        units, context = settings.dunits, settings.eprojs
        cell = nn.LSTMCell if settings.dtype == "lstm" else nn.GRUCell
        self.embedding = nn.Embedding(outputs, units)
        self.attention = make_attention(settings)
        self.cells = nn.ModuleList(
            cell(units + context if layer == 0 else units, units)
            for layer in range(settings.dlayers)
        )
        self.output = nn.Linear(units + context if settings.context_residual else units, outputs)
        self.dropout = nn.Dropout(settings.dropout_rate_decoder)

    def start(self, encoded: Tensor, lengths: Tensor, beam: int) -> tuple[Memory, DecoderState]:
        memory = self.attention.remember(encoded, lengths)
        zeros = encoded.new_zeros(encoded.size(0), beam, self.settings.dunits)
        layer = (zeros, zeros) if self.settings.dtype == "lstm" else (zeros,)
        return memory, DecoderState(self.attention.start(memory, beam), [layer] * len(self.cells))

    def embed(self, tokens: Tensor) -> Tensor:
        return self.dropout(self.embedding(tokens))

    def step(
        self, memory: Memory, state: DecoderState, embedded: Tensor
    ) -> tuple[Tensor, DecoderState]:
        """Read a token's embedding, (batch, beam, dunits). Gives the output layer's input."""
        query = self.dropout(state.layers[0][0])
        context, attended = self.attention(memory, query, state.attention)
        signal = torch.cat([embedded, context], dim=2)
        layers = []
        for cell, layer in zip(self.cells, state.layers, strict=True):
            flat = tuple(part.flatten(0, 1) for part in layer)
            if isinstance(cell, nn.LSTMCell):
                flat = cell(signal.flatten(0, 1), flat)
            else:
                flat = (cell(signal.flatten(0, 1), flat[0]),)
            layers.append(tuple(part.view_as(layer[0]) for part in flat))
            signal = self.dropout(layers[-1][0])
        if self.settings.context_residual:
            signal = torch.cat([signal, context], dim=2)
        return signal, DecoderState(attended, layers)

    def forward(
        self, encoded: Tensor, lengths: Tensor, labels: Tensor, use_own_guess: Tensor | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """Teacher forcing: logits (batch, tokens + 1, outputs), and each step's attention."""
        memory, state = self.start(encoded, lengths, beam=1)
        inputs = torch.cat([labels.new_full((labels.size(0), 1), self.eos), labels], dim=1)
        signals: list[Tensor] = []
        weights = []
        for position, embedded in enumerate(self.embed(inputs).split(1, dim=1)):
            if use_own_guess is not None and position > 0:
                guess = self.embed(self.output(signals[-1].detach()).argmax(2))
                embedded = torch.where(use_own_guess[:, position - 1, None, None], guess, embedded)
            signal, state = self.step(memory, state, embedded)
            signals.append(signal)
            weights.append(state.weights)
        return self.output(torch.cat(signals, dim=1)), weights
