"""The attention decoder, under teacher forcing. `search/decoder.py` steps it over a beam."""

import torch
from torch import Tensor, nn

from asr_toolkit.kernels.pooled import linear_terms, pooled
from asr_toolkit.models.heads.attention import make_attention
from asr_toolkit.models.settings import ModelSettings


class _Layer:
    """A cell on its way through a batch."""

    def __init__(self, cell: nn.Module, zeros: Tensor) -> None:
        *weights, self.input_bias, self.state_bias = cell.parameters()
        self.input_matrix, self.state_matrix = (pooled(weight.t()) for weight in weights)
        self.is_lstm = isinstance(cell, nn.LSTMCell)
        self.output = self.cell = zeros  # (batch, dunits)

    def read(self, signal: Tensor) -> Tensor:
        of_input, input_bias = linear_terms(signal, self.input_matrix, self.input_bias)
        of_state, state_bias = linear_terms(self.output, self.state_matrix, self.state_bias)
        weights = of_input, of_state, input_bias, state_bias
        if self.is_lstm:
            self.output, self.cell = torch.lstm_cell(signal, (self.output, self.cell), *weights)
        else:
            self.output = torch.gru_cell(signal, self.output, *weights)
        return self.output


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

    def embed(self, tokens: Tensor) -> Tensor:
        return self.dropout(self.embedding(tokens))

    def forward(
        self, encoded: Tensor, lengths: Tensor, labels: Tensor, use_own_guess: Tensor | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """Logits (batch, tokens + 1, outputs), and each step's attention (batch, 1, frames)."""
        memory = self.attention.remember(encoded, lengths)
        attended = self.attention.start(memory, beam=1)
        zeros = encoded.new_zeros(len(encoded), self.settings.dunits)
        layers = [_Layer(cell, zeros) for cell in self.cells]
        inputs = torch.cat([labels.new_full((labels.size(0), 1), self.eos), labels], dim=1)
        signals: list[Tensor] = []
        weights = []
        for position, embedded in enumerate(self.embed(inputs).unbind(1)):
            if use_own_guess is not None and position > 0:
                guess = self.embed(self.output(signals[-1].detach()).argmax(1))
                embedded = torch.where(use_own_guess[:, position - 1, None], guess, embedded)
            query = self.dropout(layers[0].output)[:, None]
            contexts, attended = self.attention(memory, query, attended)
            context = contexts.squeeze(1)
            signal = torch.cat([embedded, context], dim=1)
            for layer in layers:
                signal = self.dropout(layer.read(signal))
            if self.settings.context_residual:
                signal = torch.cat([signal, context], dim=1)
            signals.append(signal)
            weights.append(attended[0])
        return self.output(torch.stack(signals, dim=1)), weights
