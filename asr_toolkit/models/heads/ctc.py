"""The CTC head: its probabilities, its loss and its best path."""

from itertools import groupby

import torch.nn.functional as F
from torch import Tensor, nn

from asr_toolkit.models.batch import BLANK, log_softmax


class CtcHead(nn.Module):
    def __init__(self, inputs: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(inputs, outputs)

    def forward(self, encoded: Tensor) -> Tensor:
        """Log probabilities, (batch, frames, outputs)."""
        return log_softmax(self.output(self.dropout(encoded)))


def ctc_losses(log_probs: Tensor, lengths: Tensor, labels: Tensor, label_lengths: Tensor) -> Tensor:
    """(batch,). A transcript that can't be aligned costs infinity, never a silent zero."""
    time_major = log_probs.transpose(0, 1)
    return F.ctc_loss(time_major, labels, lengths, label_lengths, BLANK, reduction="none")


def best_frames(log_probs: Tensor) -> tuple[Tensor, Tensor]:
    """Each frame's best score and token. The last output is the decoder's end, not CTC's."""
    return log_probs.detach()[:, :, :-1].max(2)


def collapse(frame_tokens: Tensor, lengths: Tensor) -> list[list[int]]:
    """Merge the repeats in (batch, frames), then drop the blanks."""
    return [
        [token for token, _ in groupby(row[:length]) if token != BLANK]
        for row, length in zip(frame_tokens.tolist(), lengths.tolist(), strict=True)
    ]
