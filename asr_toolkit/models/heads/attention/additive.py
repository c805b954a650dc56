"""Additive attention, and the ways in which it can take account of where it has already looked."""

from typing import Literal

import torch
from torch import Tensor, nn

from asr_toolkit.models.heads.attention.base import Attention, AttentionState, HeadMemory, Memory
from asr_toolkit.models.heads.settings import AttentionSettings

# What the energies see of earlier weights, and what the state holds for that after the last ones:
#   last       the last step's
#   window     those of the last `awin` steps   (batch, beam, awin, frames)
#   sum        the sum over all steps           (batch, beam, frames)
#   recurrent  an LSTM over each filter's peak  its output and cell, (batch, beam, adim)
Past = Literal["last", "window", "sum", "recurrent"]


class Additive(Attention):
    """A frame's energy is scale x g . tanh(key + query + location).

    With a `reach`, earlier weights pass through filters that see so many frames to each side.
    """

    def __init__(
        self,
        inputs: int,
        settings: AttentionSettings,
        scale: float,
        past: Past | None = None,
        reach: int | None = None,
    ) -> None:
        super().__init__()
        self.scale, self.past = scale, past
        self.steps = settings.awin if past == "window" else 1
        width, channels = settings.adim, 1 if reach is None else settings.aconv_chans
        self.key = nn.Linear(inputs, width)
        self.query = nn.Linear(settings.dunits, width, bias=False)
        self.filters = None
        if reach is not None:
            self.filters = nn.Conv1d(self.steps, channels, 2 * reach + 1, padding=reach, bias=False)
        if past == "recurrent":
            self.cell = nn.LSTMCell(channels, width, bias=False)
        elif past is not None:
            self.location = nn.Linear(channels, width, bias=False)
        self.energy = nn.Linear(width, 1, bias=False)  # softmax would cancel a bias

    def prepare(self, encoded: Tensor) -> list[HeadMemory]:
        return [HeadMemory(self.key(encoded))]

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
        weights = memory.weigh(self._energies(memory, query, filtered))
        if self.past == "window":
            carried = (torch.cat([state[1][:, :, 1:], weights[:, :, None]], dim=2),)
        elif self.past == "sum":
            carried = (state[1] + weights,)
        return weights, *carried

    def _energies(self, memory: Memory, query: Tensor, filtered: Tensor | None) -> Tensor:
        hidden = memory.heads[0].keys[:, None] + query[:, :, None]  # (batch, beam, frames, adim)
        if filtered is not None:
            hidden = hidden + self.location(filtered)
        return self.scale * self.energy(hidden.tanh()).squeeze(3)

    def _filtered(self, weights: Tensor, own: HeadMemory) -> Tensor:
        """From (batch, beam, [steps,] frames) to (batch, beam, frames, channels)."""
        if self.filters is None:
            return weights[..., None]
        filtered = self.filters(weights.reshape(-1, self.steps, weights.size(-1)))
        return filtered.mT.unflatten(0, weights.shape[:2])

    def _track_peaks(self, memory: Memory, state: AttentionState) -> AttentionState:
        last, output, cell = state
        # Filters reach into the padding, where no peak may be found.
        filtered = self._filtered(last, memory.heads[0]).masked_fill(memory.padding[..., None], 0)
        peaks = filtered.max(2).values.relu().flatten(0, 1)
        flat = self.cell(peaks, (output.flatten(0, 1), cell.flatten(0, 1)))
        return tuple(part.view_as(output) for part in flat)
