"""The recurrent language model."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asr_toolkit.models.batch import Batch, Losses, log_softmax, with_ends
from asr_toolkit.models.settings import LmSettings
from asr_toolkit.models.token_rnn import TokenRnn

_START_RANGE = 0.1


class RnnLm(TokenRnn):
    figure_names = ("loss", "perplexity")

    def __init__(self, outputs: int, settings: LmSettings) -> None:
        super().__init__()
        self.settings, self.outputs = settings, outputs
        self.eos = outputs - 1  # also the start symbol
        width, units = settings.embed_unit or settings.unit, settings.unit
        self.cell_shape = settings.type, settings.layer, units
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
        return self.embedding.weight.device

    def predict(self, signals: Tensor) -> Tensor:
        """The next token's log probabilities, from the top layer's output."""
        return log_softmax(self.output(self.dropout(signals)))

    def logits_of(self, signals: Tensor, tokens: Tensor) -> Tensor:
        """Of a few tokens: (tokens,) for all hypotheses, or (hypotheses, tokens)."""
        return self.output(signals).gather(1, tokens.expand(len(signals), -1))

    def forward(self, batch: Batch) -> Losses:
        targets, padding = with_ends(batch.labels, batch.label_lengths, self.eos)
        embedded = self.embedding(F.pad(batch.labels, (1, 0), value=self.eos).t())
        signals, _ = self.rnn(self.dropout(self.embedding_dropout(embedded)))
        likelihood = self.predict(signals).gather(2, targets.t()[:, :, None])[:, :, 0]
        losses = -likelihood.masked_fill(padding.t(), 0).sum(0)
        total, sentences = losses.detach().sum(), len(losses)
        tokens = int(batch.label_lengths.sum()) + sentences  # the ends count
        return Losses(losses, {"loss": (total, sentences), "perplexity": (total, tokens)})
