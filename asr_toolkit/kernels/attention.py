"""Additive attention, with its filters as one matrix and its energies in one pass."""

import torch.nn.functional as F
from torch import Tensor

from asr_toolkit.kernels.encoders import can_compile
from asr_toolkit.kernels.pooled import pooled, times
from asr_toolkit.models.batch import padding_mask
from asr_toolkit.models.heads.attention.additive import Additive
from asr_toolkit.models.heads.attention.base import HeadMemory, Memory


def _band(weight: Tensor, frames: int) -> Tensor | None:
    """The convolution as one matrix, (steps x frames, frames x channels)."""
    reach = weight.size(2) // 2
    # The band's cost is quadratic in frames. Measured on a CPU, it wins up to about here.
    if frames > min(100 + 3 * reach, 500):
        return None
    margin = frames - 1 - reach  # when negative, it crops taps that reach nothing
    taps = F.pad(weight.permute(1, 2, 0), (0, 0, margin, margin))
    return pooled(taps.unfold(1, frames, 1).flip(1).permute(0, 3, 1, 2).flatten(2).flatten(0, 1))


class FastAdditive(Additive):
    """tanh(x) is computed as 2 sigmoid(2x) - 1, which is faster on a CPU.

    The factors go into the small operands, and the softmax cancels the constant.
    """

    def prepare(self, encoded: Tensor) -> list[HeadMemory]:
        band = None if self.filters is None else _band(self.filters.weight, encoded.size(1))
        return [HeadMemory(pooled(2 * self.key(encoded)), band)]

    def _filtered(self, weights: Tensor, own: HeadMemory) -> Tensor:
        if own.band is None:
            return super()._filtered(weights, own)
        return times(weights.flatten(2), own.band).unflatten(2, (weights.size(-1), -1))

    def _energies(self, memory: Memory, query: Tensor, filtered: Tensor | None) -> Tensor:
        query, keys, weight = (
            2 * query,
            memory.heads[0].keys,
            2 * self.scale * self.energy.weight[0],
        )
        if filtered is None:  # which is to have no channels
            filtered = keys.new_empty(*query.shape[:2], keys.size(1), 0)
            location = keys.new_empty(0, len(weight))
        else:
            # Laid out as (channels, adim), the weight makes the backward pass's products faster.
            location = (2 * self.location.weight).t().contiguous()
        if not can_compile(keys, len(weight)):
            # The step's largest tensor, (batch, beam, frames, adim), is made once and then reused.
            hidden = (filtered @ location).add_(keys[:, None]).add_(query[:, :, None])
            return hidden.sigmoid_() @ weight
        from asr_toolkit.kernels.energies import energies

        lengths = (~memory.padding).sum(2).repeat(1, query.size(1))
        if memory.places is not None:
            lengths.masked_fill_(padding_mask(memory.places, query.size(1), keys.device), 0)
        return energies(lengths, keys, query, filtered, location, weight)
