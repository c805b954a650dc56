"""The RNN transducer's prediction and joint networks."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asr_toolkit.models.batch import BLANK, log_softmax, row_numbers
from asr_toolkit.models.heads.settings import TransducerSettings
from asr_toolkit.models.heads.transducer_loss import checked_labels, transducer_losses
from asr_toolkit.models.token_rnn import Step, TokenRnn, top_output


class TransducerState(NamedTuple):
    step_layers: Step
    frames: Tensor  # (all utterances, frames, joint_dim), which is too large to copy
    rows: Tensor  # (utterances, 1): into `frames`
    last: Tensor  # (utterances, 1): each one's last frame
    times: Tensor  # (utterances, beam): the frame that each hypothesis is at
    histories: Tensor  # (utterances, beam, joint_dim)
    layers: Tensor  # (utterances, beam, layers, parts, dunits)


class Transducer(TokenRnn):
    """For a search it is like a `Decoder`, except that a blank moves on to the next frame."""

    def __init__(self, inputs: int, outputs: int, settings: TransducerSettings) -> None:
        super().__init__()
        self.outputs, self.eos = outputs, outputs - 1  # which is read first, and never emitted
        units, width, dropout = settings.dunits, settings.joint_dim, settings.dropout_rate_decoder
        self.cell_shape = settings.dtype, settings.dlayers, units
        kind = nn.LSTM if settings.dtype == "lstm" else nn.GRU
        self.embedding = nn.Embedding(outputs, units)
        self.rnn = kind(units, units, settings.dlayers, dropout=dropout * (settings.dlayers > 1))
        self.dropout = nn.Dropout(dropout)
        self.frame_projection = nn.Linear(inputs, width)
        self.history_projection = nn.Linear(units, width, bias=False)
        self.output = nn.Linear(width, outputs)

    def predict(self, labels: Tensor) -> Tensor:
        """The history before each label and after the last, (batch, labels + 1, joint_dim)."""
        embedded = self.dropout(self.embedding(F.pad(labels, (1, 0), value=self.eos)))
        signals = self.rnn(embedded.transpose(0, 1))[0].transpose(0, 1)
        return self.history_projection(self.dropout(signals))

    def joint(self, frames: Tensor, histories: Tensor) -> Tensor:
        """Logits, from projected frames and histories."""
        return self.output((frames + histories).tanh())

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
        targets = F.pad(labels, (0, 1), value=BLANK)
        columns = F.pad(targets[:, :, None], (1, 0), value=BLANK)
        pairs = self._pairs(frames, lengths, histories, label_lengths + 1, columns)
        return pairs[..., 0], pairs[:, :, :-1, 1]

    def _pairs(
        self, frames: Tensor, lengths: Tensor, histories: Tensor, counts: Tensor, columns: Tensor
    ) -> Tensor:
        """(batch, frames, labels + 1, 2), of the outputs that `columns` names for each history."""
        log_probs = log_softmax(self.joint(frames[:, :, None], histories[:, None]))
        return log_probs.gather(3, columns[:, None].expand(-1, frames.size(1), -1, -1))

    def start(self, encoded: Tensor, lengths: Tensor, beam: int) -> TransducerState:
        frames, last = self.frame_projection(encoded), lengths.to(encoded.device)[:, None] - 1
        times = last.new_zeros(len(last), beam)
        histories = frames.new_zeros(*times.shape, frames.size(2))
        layers = torch.stack(self.zero_layers(times.numel()), dim=1).unflatten(0, times.shape)
        rows = row_numbers(last)
        return TransducerState(self.stepper(), frames, rows, last, times, histories, layers)

    def step(
        self, state: TransducerState, parents: Tensor, tokens: Tensor
    ) -> tuple[Tensor, TransducerState]:
        index, moved = (row_numbers(parents), parents), tokens == BLANK
        times = (state.times[index] + moved).minimum(state.last)
        histories, layers = state.histories[index], state.layers[index]
        grown = (~moved).nonzero(as_tuple=True)
        if count := len(grown[0]):
            each = torch.arange(count, device=tokens.device)
            after = state.step_layers(layers[grown].unbind(1), each, tokens[grown])
            histories[grown] = self.history_projection(top_output(after))
            layers[grown] = torch.stack(after, dim=1)
        logits = self.joint(state.frames[state.rows, times], histories)
        return logits, state._replace(times=times, histories=histories, layers=layers)

    def reorder(self, state: TransducerState, rows: Tensor) -> TransducerState:
        return TransducerState(state.step_layers, state.frames, *(part[rows] for part in state[2:]))
