"""The CTC head: its probabilities, its loss and its best path."""

from itertools import groupby

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asr_toolkit.models.batch import BLANK, log_softmax, row_numbers
from asr_toolkit.models.heads.settings import CtcSettings

# Keeps each probability above zero in float64, so that its logarithm can be taken again.
LOG_FLOOR = -300.0


class CtcFrames:
    """A batch's probabilities for a search, in float64. At padded frames they mean nothing."""

    peaks: Tensor | None = None  # (utterances, outputs): the best log probability in any frame

    def __init__(self, log_probs: Tensor) -> None:
        """`log_probs` is (utterances, frames, outputs)."""
        self.outputs = log_probs.size(2)
        self.probs = log_probs.new_empty(log_probs.mT.shape, dtype=torch.float64)
        self.probs.copy_(log_probs.mT).clamp_(min=LOG_FLOOR).exp_()

    def log_probs(self, tokens: Tensor) -> Tensor:
        """From (utterances, tokens) to (utterances, tokens, frames)."""
        return self.probs[row_numbers(tokens), tokens].log_()

    def weigh(self, weights: Tensor, candidates: Tensor) -> Tensor:
        """Each candidate's probability, summed over frames under (utterances, beam, frames)."""
        return (weights @ self.probs.mT).gather(2, candidates)

    def keep(self, rows: Tensor) -> None:
        """Forget every utterance but these."""
        self.probs = self.probs[rows]


class CtcHead(nn.Module):
    def __init__(self, inputs: int, outputs: int, settings: CtcSettings) -> None:
        super().__init__()
        self.initial_blank = settings.initial_blank
        self.dropout = nn.Dropout(settings.dropout_rate)
        self.output = nn.Linear(inputs, outputs)

    def forward(self, encoded: Tensor) -> Tensor:
        """Log probabilities, (batch, frames, outputs)."""
        return log_softmax(self.output(self.dropout(encoded)))

    def frames(self, encoded: Tensor, lengths: Tensor, few_tokens: bool) -> CtcFrames:
        """With `few_tokens`, the search will ask about its candidates alone."""
        return CtcFrames(self(encoded))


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
