"""The recurrent language model."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asr_toolkit.models.batch import Batch, Losses, log_softmax, with_ends
from asr_toolkit.models.settings import LmSettings

LmState = tuple[Tensor, ...]  # outputs, and an LSTM's cells; each (layers, sentences, units)
_START_RANGE = 0.1


class RnnLm(nn.Module):
    figure_names = ("loss", "perplexity")

    def __init__(self, outputs: int, settings: LmSettings) -> None:
        super().__init__()
        self.settings, self.outputs = settings, outputs
        self.eos = outputs - 1  # also the start symbol
        width, units = settings.embed_unit or settings.unit, settings.unit
        kind = nn.LSTM if settings.type == "lstm" else nn.GRU
        between_layers = settings.dropout_rate if settings.layer > 1 else 0
        self.embedding = nn.Embedding(outputs, width)
        nn.init.uniform_(self.embedding.weight, -_START_RANGE, _START_RANGE)
        self.rnn = kind(width, units, settings.layer, dropout=between_layers)
        self.output = nn.Linear(units, outputs)
        if settings.tie_weights:
            self.output.weight = self.embedding.weight
        self.embedding_dropout = nn.Dropout(settings.emb_dropout_rate)
        self.dropout = nn.Dropout(settings.dropout_rate)

    @property
    def device(self) -> torch.device:
        return self.output.bias.device

    @property
    def cell_weights(self) -> list[list[nn.Parameter]]:
        return self.rnn.all_weights

    def read(self, tokens: Tensor, state: LmState | None = None) -> tuple[Tensor, LmState]:
        """From (steps, sentences) to the top layer's (steps, sentences, units), and the state."""
        embedded = self.dropout(self.embedding_dropout(self.embedding(tokens)))
        if isinstance(self.rnn, nn.LSTM):
            return self.rnn(embedded, state)
        signals, last = self.rnn(embedded, state[0] if state else None)
        return signals, (last,)

    def predict(self, signals: Tensor) -> Tensor:
        """The next token's log probabilities, from what `read` gave."""
        return log_softmax(self.output(self.dropout(signals)))

    def forward(self, batch: Batch) -> Losses:
        targets, padding = with_ends(batch.labels, batch.label_lengths, self.eos)
        signals, _ = self.read(F.pad(batch.labels, (1, 0), value=self.eos).t())
        likelihood = self.predict(signals).gather(2, targets.t()[:, :, None])[:, :, 0]
        losses = -likelihood.masked_fill(padding.t(), 0).sum(0)
        total, sentences = losses.detach().sum(), len(losses)
        tokens = int(batch.label_lengths.sum()) + sentences  # the ends count
        return Losses(losses, {"loss": (total, sentences), "perplexity": (total, tokens)})
