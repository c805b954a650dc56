"""Additive attention, and the ways in which it can take account of where it has already looked."""

from typing import Literal

import torch
from torch import Tensor, nn

from asr_toolkit import kernels as cpu
from asr_toolkit.kernels.pooled import pooled
from asr_toolkit.models.heads.attention.base import Attention, AttentionState, HeadMemory, Memory
from asr_toolkit.models.heads.attention.filters import LocationFilters
from asr_toolkit.models.settings import ModelSettings

# What the energies see of earlier weights, and what the state holds for that after the last ones:
#   last       the last step's
#   window     those of the last `awin` steps   (batch, beam, awin, frames)
#   sum        the sum over all steps           (batch, beam, frames)
#   recurrent  an LSTM over each filter's peak  its output and cell, (batch, beam, adim)
Past = Literal["last", "window", "sum", "recurrent"]


class Additive(Attention):
    """A frame's energy is scale x g . tanh(key + query + location).

    With a `reach`, earlier weights pass through filters that see so many frames to each side.

    tanh(x) is computed as 2 sigmoid(2x) - 1, which is faster on a CPU. The factors go into the
    small operands, and the softmax cancels the constant.
    """

    def __init__(
        self,
        settings: ModelSettings,
        scale: float,
        past: Past | None = None,
        reach: int | None = None,
    ) -> None:
        super().__init__()
        self.scale, self.past = scale, past
        self.steps = settings.awin if past == "window" else 1
        width, channels = settings.adim, 1 if reach is None else settings.aconv_chans
        self.key = nn.Linear(settings.eprojs, width)
        self.query = nn.Linear(settings.dunits, width, bias=False)
        self.filters = None if reach is None else LocationFilters(self.steps, channels, reach)
        if past == "recurrent":
            self.cell = nn.LSTMCell(channels, width, bias=False)
        elif past is not None:
            self.location = nn.Linear(channels, width, bias=False)
        self.energy = nn.Linear(width, 1, bias=False)  # softmax would cancel a bias
        # The band's cost is quadratic in frames. Measured on a CPU, it wins up to about here.
        self.max_band_frames = min(100 + 3 * (reach or 0), 500)

    def prepare(self, encoded: Tensor) -> list[HeadMemory]:
        frames, band = encoded.size(1), None
        if self.filters is not None and frames <= self.max_band_frames:
            band = pooled(self.filters.band(frames))
        return [HeadMemory(pooled(2 * self.key(encoded)), band)]

    def start(self, memory: Memory, beam: int) -> AttentionState:
        (even,) = super().start(memory, beam)
        if self.past == "window":
            return even, even[:, :, None].expand(-1, -1, self.steps, -1)
        if self.past == "recurrent":
            zeros = even.new_zeros(len(even), beam, self.cell.hidden_size)
            return even, zeros, zeros
        return (even, even) if self.past == "sum" else (even,)

    def attend(self, memory: Memory, query: Tensor, state: AttentionState) -> AttentionState:
        (own,) = memory.heads
        query, carried = self.query(query), state[1:]
        if self.past == "recurrent":
            carried = self._track_peaks(memory, state)
            query = query + carried[0]
        filtered = None if self.past in (None, "recurrent") else self._filtered(state[-1], own)
        weights = memory.weigh(self._energies(memory, 2 * query, filtered))
        if self.past == "window":
            carried = (torch.cat([state[1][:, :, 1:], weights[:, :, None]], dim=2),)
        elif self.past == "sum":
            carried = (state[1] + weights,)
        return weights, *carried

    def _energies(self, memory: Memory, query: Tensor, filtered: Tensor | None) -> Tensor:
        keys, weight = memory.heads[0].keys, 2 * self.scale * self.energy.weight[0]
        if filtered is None:  # which is to have no channels
            filtered = keys.new_empty(*query.shape[:2], keys.size(1), 0)
            location = keys.new_empty(0, len(weight))
        else:
            # Laid out as (channels, adim), the weight makes the backward pass's products faster.
            location = (2 * self.location.weight).t().contiguous()
        if cpu.suits(keys, len(weight)):
            from asr_toolkit.kernels.energies import energies

            lengths = memory.wanted_frames(query.size(1))
            return energies(lengths, keys, query, filtered, location, weight)
        # The step's largest tensor, (batch, beam, frames, adim), is made once and then reused.
        hidden = (filtered @ location).add_(keys[:, None]).add_(query[:, :, None])
        return hidden.sigmoid_() @ weight

    def _filtered(self, weights: Tensor, own: HeadMemory) -> Tensor:
        """(batch, beam, frames, channels)"""
        return weights[..., None] if self.filters is None else self.filters.over(weights, own.band)

    def _track_peaks(self, memory: Memory, state: AttentionState) -> AttentionState:
        last, output, cell = state
        # Filters reach into the padding, where no peak may be found.
        filtered = self._filtered(last, memory.heads[0]).masked_fill(memory.padding[..., None], 0)
        peaks = filtered.max(2).values.relu().flatten(0, 1)
        flat = self.cell(peaks, (output.flatten(0, 1), cell.flatten(0, 1)))
        return tuple(part.view_as(output) for part in flat)
