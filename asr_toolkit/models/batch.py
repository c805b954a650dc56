"""What a model is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

BLANK = 0

Encoded = tuple[Tensor, Tensor]  # (batch, frames, width), and its lengths


@dataclass(frozen=True)
class Batch:
    """Padded utterances. Lengths stay on the CPU, so that using them never waits for a GPU."""

    features: Tensor  # (batch, frames, bins), or (batch, samples) if the front end reads audio
    feature_lengths: Tensor  # (batch,)
    labels: Tensor  # (batch, tokens), padded with blanks
    label_lengths: Tensor  # (batch,)
    use_own_guess: Tensor | None = None  # (batch, tokens): labels that scheduled sampling replaces


@dataclass(frozen=True)
class Losses:
    """Sums and counts. Nothing here is divided, so the results of any split add up."""

    per_utterance: Tensor  # (batch,): what training minimises
    figures: dict[str, tuple[Tensor, int]]  # for reports, each a sum and its count
    ctc_frames: tuple[Tensor, Tensor] | None = None  # each frame's best token, and the lengths


def pad(rows: Sequence[np.ndarray], device: torch.device) -> tuple[Tensor, Tensor]:
    """Rows of unequal length as one zero-padded tensor, at least 1 long, and their lengths."""
    lengths = [len(row) for row in rows]
    padded = np.zeros((len(rows), max(1, *lengths), *rows[0].shape[1:]), rows[0].dtype)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return torch.from_numpy(padded).to(device), torch.tensor(lengths, device="cpu")


def padding_mask(lengths: Tensor, size: int, device: torch.device) -> Tensor:
    """(batch, size): true past each row's length."""
    return torch.arange(size, device=device) >= lengths.to(device, non_blocking=True)[:, None]


def with_ends(labels: Tensor, lengths: Tensor, eos: int) -> tuple[Tensor, Tensor]:
    """What a model that reads start, then `labels`, should predict; and where that is padding."""
    size, device = labels.size(1) + 1, labels.device
    targets = F.pad(labels, (0, 1)).masked_fill(padding_mask(lengths, size, device), eos)
    return targets, padding_mask(lengths + 1, size, device)


def row_numbers(grid: Tensor) -> Tensor:
    """(utterances, 1), so that `state[row_numbers(parents), parents]` reorders each beam."""
    return torch.arange(grid.size(0), device=grid.device)[:, None]


def distinct_in_rows(values: Tensor, bound: int) -> tuple[Tensor, Tensor, Tensor]:
    """For (rows, columns) of numbers below `bound`.

    Gives each row's distinct values, padded with zeros; each value's place there; and their count.
    """
    seen = values.new_zeros(len(values), bound).scatter_(1, values, 1).cumsum_(1)
    places, counts = seen.gather(1, values) - 1, seen[:, -1]
    distinct = values.new_zeros(len(values), int(counts.max())).scatter_(1, places, values)
    return distinct, places, counts


def log_softmax(logits: Tensor) -> Tensor:
    """Log probabilities in at least float32, also under mixed precision."""
    return logits.log_softmax(-1, dtype=torch.promote_types(logits.dtype, torch.float32))
