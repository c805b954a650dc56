"""Location-aware attention, over a grid of utterances x hypotheses."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asr_toolkit.models.batch import padding_mask
from asr_toolkit.models.settings import ModelSettings

SHARPENING = 2.0


@dataclass(frozen=True)
class Memory:
    """What attention computes once for a batch. An utterance's hypotheses all share its row."""

    values: Tensor  # (batch, frames, eprojs)
    keys: Tensor  # (batch, 1, frames, adim)
    padding: Tensor  # (batch, 1, frames)
    band: Tensor | None  # (frames, frames x channels): the location filters as one matrix

    def keep(self, rows: Tensor) -> "Memory":
        return Memory(self.values[rows], self.keys[rows], self.padding[rows], self.band)

    def uniform_weights(self, beam: int) -> Tensor:
        real = (~self.padding).to(self.values.dtype)
        return (real / real.sum(2, keepdim=True)).expand(-1, beam, -1)


class LocationAttention(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.reach = settings.aconv_filts
        width = 2 * self.reach + 1
        self.key = nn.Linear(settings.eprojs, settings.adim)
        self.query = nn.Linear(settings.dunits, settings.adim, bias=False)
        self.filters = nn.Conv1d(1, settings.aconv_chans, width, padding=self.reach, bias=False)
        self.location = nn.Linear(settings.aconv_chans, settings.adim, bias=False)
        self.energy = nn.Linear(settings.adim, 1, bias=False)  # softmax would cancel a bias
        # The band's cost is quadratic in frames. Measured on a CPU, it wins up to about here.
        self.max_band_frames = min(100 + 3 * self.reach, 500)

    def remember(self, encoded: Tensor, lengths: Tensor) -> Memory:
        frames = encoded.size(1)
        padding = padding_mask(lengths, frames, encoded.device)
        band = self._band(frames) if frames <= self.max_band_frames else None
        return Memory(encoded, self.key(encoded)[:, None], padding[:, None], band)

    def _band(self, frames: int) -> Tensor:
        """Entry [s, t x channels + c] is the tap of filter c that carries frame s to frame t."""
        margin = frames - 1 - self.reach  # when negative, it crops taps that reach nothing
        taps = F.pad(self.filters.weight[:, 0].t(), (0, 0, margin, margin))
        return taps.unfold(0, frames, 1).flip(0).permute(2, 0, 1).reshape(frames, -1)

    def forward(self, memory: Memory, query: Tensor, previous: Tensor) -> tuple[Tensor, Tensor]:
        """Context (batch, beam, eprojs) and weights (batch, beam, frames), given the last ones."""
        batch, beam, frames = previous.shape
        if memory.band is not None:
            filtered = previous @ memory.band
        else:
            filtered = self.filters(previous.reshape(-1, 1, frames)).transpose(1, 2)
        # The step's largest tensor, (batch, beam, frames, adim), is made once and then reused.
        hidden = self.location(filtered.reshape(batch, beam, frames, -1))
        hidden = hidden.add_(memory.keys).add_(self.query(query)[:, :, None]).tanh_()
        energies = (hidden @ self.energy.weight[0]).masked_fill(memory.padding, -torch.inf)
        weights = (SHARPENING * energies).softmax(2)
        return weights @ memory.values, weights
