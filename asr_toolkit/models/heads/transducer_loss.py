"""The transducer's loss, from the log probabilities in its lattice."""

import torch
import torch.nn.functional as F
from torch import Tensor

from asr_toolkit.errors import UserError
from asr_toolkit.models.batch import BLANK, padding_mask


def checked_labels(
    encoded: Tensor, lengths: Tensor, labels: Tensor, label_lengths: Tensor, outputs: int
) -> Tensor:
    """`labels` with blanks for padding, once it is sure that no index will be out of range."""
    batch = encoded.size(0)
    if not (lengths.shape == label_lengths.shape == labels.shape[:-1] == (batch,)):
        raise UserError(f"the transducer needs lengths and labels for each of {batch} utterances.")
    _require_within("frame count", lengths, 1, encoded.size(1))
    _require_within("label count", label_lengths, 0, labels.size(1))
    padding = padding_mask(label_lengths, labels.size(1), labels.device)
    _require_within("label id", labels, 1, outputs - 2, padding)
    return labels.masked_fill(padding, BLANK)


def _require_within(
    name: str, values: Tensor, low: int, high: int, exempt: Tensor | None = None
) -> None:
    wrong = (values < low) | (values > high)
    if len(places := (wrong if exempt is None else wrong & ~exempt).nonzero()):
        raise UserError(
            f"utterance {int(places[0, 0])} of the batch has the {name} "
            f"{int(values[tuple(places[0])])}, but the transducer needs {low} to {high}."
        )


def transducer_losses(
    blank: Tensor, label: Tensor, lengths: Tensor, label_lengths: Tensor
) -> Tensor:
    """(batch,): minus the log of the sum over all alignments, from `Transducer.lattice`.

    Between two labels a path only waits, and the blanks from frame s to frame t cost the difference
    of two running sums. So all frames take one step together for each label. The differences are
    small beside the sums, hence float64.
    """
    waited = F.pad(blank.double().cumsum(1), (0, 0, 1, 0))  # (batch, frames + 1, labels + 1)
    gains = waited[:, :-1, :-1] + label - waited[:, :-1, 1:]
    # The log probability of reaching each frame with so many labels, less `waited` there.
    reached = [waited.new_zeros(blank.shape[:2])]
    for gain in gains.unbind(2):
        reached.append((reached[-1] + gain).logcumsumexp(1))
    rows = torch.arange(len(lengths), device=blank.device)
    ends, counts = lengths.to(blank.device), label_lengths.to(blank.device)
    totals = torch.stack(reached)[counts, rows, ends - 1] + waited[rows, ends, counts]
    return -totals.to(blank.dtype)
