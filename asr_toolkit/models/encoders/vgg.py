"""Two VGG blocks, which shorten time and frequency by four."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asr_toolkit.models.batch import padding_mask
from asr_toolkit.models.encoders.settings import VGG_STRIDE
from asr_toolkit.models.lengths import strided_lengths


def _zero_tail(maps: Tensor, lengths: Tensor) -> Tensor:
    """Zero the padded frames of (batch, channels, frames, bins) in place.

    Autograd needn't see this: a ReLU always follows, and it passes no gradient where it gave zero.
    """
    if torch.compiler.is_exporting() or not lengths.is_cpu:  # A graph must hold for any lengths.
        padding = padding_mask(lengths, maps.size(2), maps.device)
        return maps.masked_fill(padding[:, None, :, None], 0)
    shortest, frames = int(lengths.min()), maps.size(2)
    if shortest < frames:
        padding = padding_mask(lengths - shortest, frames - shortest, maps.device)
        maps.detach()[:, :, shortest:].masked_fill_(padding[:, None, :, None], 0)
    return maps


class VggBlock(nn.Module):
    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(inputs, channels, 3, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)

    def forward(self, maps: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        maps = _zero_tail(self.first(maps), lengths).relu_()
        maps = _zero_tail(self.second(maps), lengths)
        # Pooling and ReLU commute, and this order leaves the ReLU a quarter of the work.
        return F.max_pool2d(maps, 2, ceil_mode=True).relu(), strided_lengths(lengths, 2)


class Vgg(nn.Module):
    def __init__(self, bins: int, channels: int) -> None:
        super().__init__()
        self.blocks = nn.ModuleList([VggBlock(1, channels), VggBlock(channels, 2 * channels)])
        self.output_size = 2 * channels * math.ceil(bins / VGG_STRIDE)

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """From (batch, frames, bins), zero past each length, to (batch, frames / 4, output)."""
        # Convolutions keep their input's layout, and channels-last is much the faster one.
        maps = features[:, None].clone(memory_format=torch.channels_last)
        for block in self.blocks:
            maps, lengths = block(maps, lengths)
        return maps.transpose(1, 2).flatten(2), lengths
