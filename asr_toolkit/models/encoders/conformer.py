"""The Conformer, with rotary positions, and layer norm where the paper has batch norm."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asr_toolkit.models.batch import Encoded, padding_mask
from asr_toolkit.models.encoders.settings import ConformerSettings
from asr_toolkit.models.encoders.strided import StridedConvolutions
from asr_toolkit.models.encoders.vgg import Vgg

_CONVOLUTIONS = (((3, 3), (2, 2)),) * 2
_SLOWEST_ROTATION = 1e-4  # radians a frame
_QUIET_START = 0.1
_CHUNK_FRAMES = 128


class Chunk(NamedTuple):
    """Frames that attend together."""

    own: slice
    seen: slice
    visible: Tensor  # (batch, 1, own frames or 1, seen frames): what each attends to


class Layout(NamedTuple):
    """Where a batch's frames are, which every block needs."""

    padding: Tensor  # (batch, frames)
    chunks: list[Chunk]
    cosine: Tensor  # (frames, pairs), of the angles by which queries and keys are turned
    sine: Tensor


def _quiet_output(inputs: int, outputs: int) -> nn.Module:
    """A block that starts as little more than its convolution learns to align much sooner."""
    layer = nn.Linear(inputs, outputs)
    layer.weight.detach().mul_(_QUIET_START)
    return layer


def _feed_forward(settings: ConformerSettings) -> nn.Module:
    return nn.Sequential(
        nn.LayerNorm(settings.eprojs),
        nn.Linear(settings.eprojs, settings.eunits),
        nn.SiLU(),
        _quiet_output(settings.eunits, settings.eprojs),
    )


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.head_width = heads, width // heads
        self.norm = nn.LayerNorm(width)
        self.inputs = nn.Linear(width, 3 * width)
        self.output = _quiet_output(width, width)

    def forward(self, frames: Tensor, layout: Layout) -> Tensor:
        parts = self.inputs(self.norm(frames)).unflatten(2, (3, self.heads, self.head_width))
        queries, keys, values = parts.permute(2, 0, 3, 1, 4)  # each (batch, heads, frames, width)
        queries, keys = (
            _rotate(part, layout.cosine, layout.sine).to(values.dtype) for part in (queries, keys)
        )
        mixed = [
            F.scaled_dot_product_attention(
                queries[:, :, own], keys[:, :, seen], values[:, :, seen], visible
            ).transpose(1, 2)
            for own, seen, visible in layout.chunks
        ]
        return self.output(torch.cat(mixed, dim=1).flatten(2))


def _chunks(padding: Tensor, window: int) -> list[Chunk]:
    """With a window, each sees only the frames near it, so the work is linear in the length."""
    spans, real = [(slice(None), slice(None))], ~padding[:, None, None]
    if not window:
        return [Chunk(*spans[0], real)]
    if not torch.compiler.is_exporting():  # an exported graph must serve every length
        spans = [
            (
                slice(at, at + _CHUNK_FRAMES),
                slice(max(0, at - window), at + _CHUNK_FRAMES + window),
            )
            for at in range(0, padding.size(1), _CHUNK_FRAMES)
        ]
    times, chunks = torch.arange(padding.size(1), device=padding.device), []
    for own, seen in spans:
        is_near = (times[own, None] - times[seen]).abs() <= window
        # A padded frame may see padding, since it must see something.
        visible = is_near & (real[..., seen] | padding[:, None, own, None])
        chunks.append(Chunk(own, seen, visible))
    return chunks


def _rotate(vectors: Tensor, cosine: Tensor, sine: Tensor) -> Tensor:
    """Turn pairs of values by an angle that grows with time: products then depend on distance."""
    first, second = vectors.chunk(2, dim=3)
    return torch.cat([first * cosine - second * sine, first * sine + second * cosine], dim=3)


class Convolution(nn.Module):
    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GLU())
        # In 2-D, since only that has a channels-last form, which is the frames' own layout.
        self.depthwise = nn.Conv2d(width, width, (1, kernel), 1, (0, kernel // 2), groups=width)
        self.output = nn.Sequential(nn.LayerNorm(width), nn.SiLU(), nn.Linear(width, width))

    def forward(self, frames: Tensor, padding: Tensor) -> Tensor:
        gated = self.gate(frames).masked_fill(padding[:, :, None], 0)
        filtered = self.depthwise(gated[:, None].permute(0, 3, 1, 2))
        return self.output(filtered[:, :, 0].transpose(1, 2))


class Block(nn.Module):
    def __init__(self, settings: ConformerSettings) -> None:
        super().__init__()
        self.first, self.last = _feed_forward(settings), _feed_forward(settings)
        self.attention = SelfAttention(settings.eprojs, settings.eheads)
        self.convolution = Convolution(settings.eprojs, settings.cnn_module_kernel)
        self.norm = nn.LayerNorm(settings.eprojs)
        self.dropout = nn.Dropout(settings.dropout_rate)

    def forward(self, frames: Tensor, layout: Layout) -> Tensor:
        frames = frames + 0.5 * self.dropout(self.first(frames))
        frames = frames + self.dropout(self.attention(frames, layout))
        frames = frames + self.dropout(self.convolution(frames, layout.padding))
        return self.norm(frames + 0.5 * self.dropout(self.last(frames)))


class Conformer(nn.Module):
    def __init__(self, bins: int, settings: ConformerSettings) -> None:
        super().__init__()
        self.output_size = settings.eprojs
        self.pairs, self.window = settings.eprojs // settings.eheads // 2, settings.ewindow
        self.front: Vgg | StridedConvolutions = (
            Vgg(bins, settings.vgg_channels)
            if settings.input_layer == "vgg"
            else StridedConvolutions(bins, settings.conv_channels, _CONVOLUTIONS, layer_norm=False)
        )
        self.projection = nn.Linear(self.front.output_size, settings.eprojs)
        self.dropout = nn.Dropout(settings.dropout_rate)
        self.blocks = nn.ModuleList(Block(settings) for _ in range(settings.elayers))

    def forward(
        self, features: Tensor, lengths: Tensor, early: list[Encoded] | None = None
    ) -> Encoded:
        frames, lengths = self.front(features, lengths)
        frames = self.dropout(self.projection(frames))
        padding = padding_mask(lengths, frames.size(1), frames.device)
        times, pairs = (
            torch.arange(size, dtype=features.dtype, device=frames.device)
            for size in (frames.size(1), self.pairs)
        )
        angles = times[:, None] * _SLOWEST_ROTATION ** (pairs / self.pairs)
        layout = Layout(padding, _chunks(padding, self.window), angles.cos(), angles.sin())
        for block in self.blocks:
            frames = block(frames, layout)
            if early is not None and block is self.blocks[0]:
                early.append((frames, lengths))
        return frames, lengths
