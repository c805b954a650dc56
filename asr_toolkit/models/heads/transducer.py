"""The RNN transducer's prediction and joint networks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asr_toolkit.models.batch import BLANK, log_softmax, padding_mask
from asr_toolkit.models.heads.transducer_loss import JointLattice, checked_labels, transducer_losses
from asr_toolkit.models.settings import ModelSettings

_OUTPUT_MULTIPLE = 16


class Transducer(nn.Module):
    def __init__(self, outputs: int, settings: ModelSettings) -> None:
        super().__init__()
        self.outputs = outputs
        self.start = outputs - 1  # read first, and never emitted
        units, width, dropout = settings.dunits, settings.joint_dim, settings.dropout_rate_decoder
        kind = nn.LSTM if settings.dtype == "lstm" else nn.GRU
        between_layers = dropout if settings.dlayers > 1 else 0
        self.embedding = nn.Embedding(outputs, units)
        self.rnn = kind(units, units, settings.dlayers, batch_first=True, dropout=between_layers)
        self.dropout = nn.Dropout(dropout)
        self.frame_projection = nn.Linear(settings.eprojs, width)
        self.history_projection = nn.Linear(units, width, bias=False)
        self.output = nn.Linear(width, outputs)

    def predict(self, labels: Tensor) -> Tensor:
        """The history before each label and after the last, (batch, labels + 1, joint_dim)."""
        embedded = self.dropout(self.embedding(F.pad(labels, (1, 0), value=self.start)))
        return self.history_projection(self.dropout(self.rnn(embedded)[0]))

    def step(self, tokens: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """For search: read (batch,) tokens. Gives (batch, joint_dim), and the next state.

        A state is (batch, layers, parts, dunits): each layer's output, and an LSTM's cell.
        Cells are called directly, since on a CPU the whole LSTM repacks its weights at every call.
        """
        signal, is_lstm = self.embedding(tokens), isinstance(self.rnn, nn.LSTM)
        if state is None:
            state = signal.new_zeros(len(tokens), self.rnn.num_layers, 1 + is_lstm, signal.size(1))
        layers = []
        for layer, weights in zip(state.unbind(1), self.rnn.all_weights, strict=True):
            if is_lstm:
                layers.append(torch.stack(torch.lstm_cell(signal, layer.unbind(1), *weights), 1))
            else:
                layers.append(torch.gru_cell(signal, layer[:, 0], *weights)[:, None])
            signal = layers[-1][:, 0]
        return self.history_projection(signal), torch.stack(layers, 1)

    def joint(self, frames: Tensor, histories: Tensor) -> Tensor:
        """Log probabilities of all outputs, from projected frames and histories."""
        return log_softmax(self.output((frames + histories).tanh()))

    def forward(
        self, encoded: Tensor, lengths: Tensor, labels: Tensor, label_lengths: Tensor
    ) -> Tensor:
        """Each utterance's loss, (batch,)."""
        blank, label = self.lattice(encoded, lengths, labels, label_lengths)
        return transducer_losses(blank, label, lengths, label_lengths)

    def lattice(
        self, encoded: Tensor, lengths: Tensor, labels: Tensor, label_lengths: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Log probabilities at each frame, after each number of labels. Padding is finite.

        A blank's are (batch, frames, labels + 1), and the next label's (batch, frames, labels).
        """
        labels = checked_labels(encoded, lengths, labels, label_lengths, self.outputs)
        frames, histories = self.frame_projection(encoded), self.predict(labels)
        late = padding_mask(lengths, frames.size(1), frames.device)
        long = padding_mask(label_lengths + 1, histories.size(1), frames.device)
        targets, real = F.pad(labels, (0, 1), value=BLANK), ~(late[:, :, None] | long[:, None])
        # Outputs that are never chosen, since an odd count slows a matrix product by a third.
        spare = -self.outputs % _OUTPUT_MULTIPLE
        weight = F.pad(self.output.weight, (0, 0, 0, spare))
        bias = F.pad(self.output.bias, (0, spare), value=-torch.inf)
        pairs = JointLattice.apply(frames, histories, weight, bias, targets, real)
        return pairs[..., 0], pairs[:, :, :-1, 1]
