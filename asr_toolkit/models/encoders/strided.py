"""Strided 2-D convolutions, with or without layer norm over each frame's channels and bins."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor, nn

from asr_toolkit.models.batch import padding_mask
from asr_toolkit.models.lengths import strided_lengths

Pair = tuple[int, int]  # frames, bins
_CEILING = 20.0  # of the clipped ReLU


class StridedConvolutions(nn.Module):
    def __init__(
        self, bins: int, channels: int, layers: Sequence[tuple[Pair, Pair]], layer_norm: bool
    ) -> None:
        """Each layer is an odd kernel size and a stride."""
        super().__init__()
        self.convolutions, self.norms = nn.ModuleList(), nn.ModuleList()
        self.time_strides = [stride[0] for _, stride in layers]
        for number, (kernel, stride) in enumerate(layers):
            margin = (kernel[0] // 2, kernel[1] // 2)
            inputs, bins = channels if number else 1, -(-bins // stride[1])
            self.convolutions.append(nn.Conv2d(inputs, channels, kernel, stride, margin))
            self.norms.append(nn.LayerNorm([bins, channels]) if layer_norm else nn.Identity())
        self.output_size = bins * channels

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        maps = features[:, :, :, None]  # (batch, frames, bins, channels): the fast layout
        layers = zip(self.convolutions, self.norms, self.time_strides, strict=True)
        for convolution, norm, stride in layers:
            maps = norm(convolution(maps.permute(0, 3, 1, 2)).permute(0, 2, 3, 1))
            lengths = strided_lengths(lengths, stride)
            padding = padding_mask(lengths, maps.size(1), maps.device)[:, :, None, None]
            maps = F.hardtanh(maps, 0, _CEILING) * (~padding).to(maps.dtype)  # `where` is slow
        return maps.flatten(2), lengths
