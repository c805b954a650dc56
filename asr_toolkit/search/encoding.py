"""Running the encoder for a search."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from asr_toolkit.models.batch import pad
from asr_toolkit.models.hybrid import HybridModel

_LSTM_GROUP, _GRU_GROUP = 4, 16  # the utterances that each needs to be at full speed on a CPU
_PIECE_FRAMES = 1500


@torch.inference_mode()
def encode(
    model: HybridModel, features: Sequence[np.ndarray], frames: int
) -> tuple[Tensor, Tensor]:
    """The encoder's padded output, and its lengths, for inputs of at most so many `frames`.

    The encoder needs many times the memory of its output. A CPU is at full speed with far fewer
    utterances than the search wants, so it encodes a few at a time.
    """
    size = len(features)
    if model.device.type == "cpu":
        has_gru = any(isinstance(module, nn.GRU) for module in model.encoder.modules())
        group = _GRU_GROUP if has_gru else _LSTM_GROUP
        size = group * max(1, _PIECE_FRAMES // (group * frames))
    starts = range(0, len(features), size)
    pieces = [model.encode(*pad(features[at : at + size], model.device)) for at in starts]
    rows = [row for encoded, _ in pieces for row in encoded]
    lengths = torch.cat([lengths for _, lengths in pieces])
    return nn.utils.rnn.pad_sequence(rows, batch_first=True), lengths
