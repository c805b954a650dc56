"""Location filters: a convolution along the frames, over earlier attention weights."""

import torch.nn.functional as F
from torch import Tensor, nn

from asr_toolkit.kernels.pooled import times


class LocationFilters(nn.Conv1d):
    def __init__(self, steps: int, channels: int, reach: int) -> None:
        super().__init__(steps, channels, 2 * reach + 1, padding=reach, bias=False)
        self.reach = reach

    def band(self, frames: int) -> Tensor:
        """The convolution as one matrix, (steps x frames, frames x channels)."""
        margin = frames - 1 - self.reach  # when negative, it crops taps that reach nothing
        taps = F.pad(self.weight.permute(1, 2, 0), (0, 0, margin, margin))
        return taps.unfold(1, frames, 1).flip(1).permute(0, 3, 1, 2).flatten(2).flatten(0, 1)

    def over(self, weights: Tensor, band: Tensor | None) -> Tensor:
        """From (batch, beam, [steps,] frames) to (batch, beam, frames, channels)."""
        batch, beam, frames = *weights.shape[:2], weights.size(-1)
        if band is not None:
            filtered = times(weights.flatten(2), band)
        else:
            filtered = self(weights.reshape(batch * beam, -1, frames)).mT
        return filtered.reshape(batch, beam, frames, -1)
