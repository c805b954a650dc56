"""The whole VGG, a strip of one utterance at a time: no work on padding, and small maps."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from asr_toolkit.kernels.pooled import take_saved
from asr_toolkit.kernels.threads import map_on_cores, one_blas_thread
from asr_toolkit.kernels.vgg_kernels import first_layer, first_layer_gradients, pool, unpool
from asr_toolkit.kernels.winograd import convolve, filter_components, gradients, turned
from asr_toolkit.models.encoders.settings import VGG_STRIDE

Arrays = list[np.ndarray]

# In output frames. Each sees six input frames to either side of its own four.
_MARGIN = 2
# Margins are computed twice, which is a fair price where strips set the peak of memory.
_STRIP_IN_TRAINING, _STRIP = 256, 80


class _Strip(NamedTuple):
    features: np.ndarray  # (frames, bins), margins included
    kept: slice  # of its own output frames
    place: tuple[slice, int]  # in the result: frames and utterance


def _strips(features: np.ndarray, lengths: list[int], most: int) -> Iterator[_Strip]:
    for row, length in enumerate(lengths):
        frames = -(-length // VGG_STRIDE)
        size = -(-frames // -(-frames // most))  # as even as can be
        for start in range(0, frames, size):
            first, stop = max(0, start - _MARGIN), min(frames, start + size)
            seen = features[row, VGG_STRIDE * first : min(length, VGG_STRIDE * (stop + _MARGIN))]
            yield _Strip(seen, slice(start - first, stop - first), (slice(start, stop), row))


@np.errstate(all="ignore")  # as torch does
def _forward(
    weights: Arrays, filters: Arrays, learns: bool, result: np.ndarray, strip: _Strip
) -> Arrays:
    """Fill the strip's part of `result`, and return what the gradients need."""
    halved, early = pool(
        convolve(first_layer(strip.features, *weights[:2]), filters[0], weights[3])
    )
    widened = convolve(halved, filters[1], weights[5])
    peaks, late = pool(convolve(widened, filters[2], weights[7]))
    result[strip.place] = peaks[strip.kept].mT
    return [early, halved, widened, late] if learns else []


@np.errstate(all="ignore")
def _backward(
    weights: Arrays, filters: Arrays, of_result: np.ndarray, strip: _Strip, saved: Arrays
) -> Arrays:
    early, halved, widened, late = saved
    of_peaks = np.zeros(late.shape, np.float32)
    of_peaks[strip.kept] = of_result[strip.place].mT
    of_maps, *of_fourth = gradients(unpool(of_peaks, late, widened), widened, filters[2])
    of_maps, *of_third = gradients(of_maps, halved, filters[1])
    first = first_layer(strip.features, *weights[:2])  # the largest maps, and the cheapest to make
    of_maps, *of_second = gradients(unpool(of_maps, early, first), first, filters[0])
    return [*first_layer_gradients(of_maps, strip.features), *of_second, *of_third, *of_fourth]


class _Vgg(torch.autograd.Function):
    """Gives (frames / 4, batch, channels, bins / 4), the order that recurrent layers take."""

    @staticmethod
    def forward(
        ctx: Any, features: Tensor, lengths: list[int], learns: bool, *parameters: Tensor
    ) -> Tensor:
        weights = ctx.weights = [parameter.detach().numpy() for parameter in parameters]
        frames, bins = (-(-size // VGG_STRIDE) for size in features.shape[1:])
        result = features.new_zeros(frames, len(features), len(weights[-1]), bins)
        most = _STRIP_IN_TRAINING if learns else _STRIP
        ctx.strips = list(_strips(features.numpy(), lengths, most))
        with one_blas_thread:
            filters = [filter_components(weight) for weight in weights[2::2]]
            task = partial(_forward, weights, filters, learns, result.numpy())
            ctx.saved = map_on_cores(task, ctx.strips)
        return result

    @staticmethod
    def backward(ctx: Any, of_result: Tensor) -> tuple[Tensor | None, ...]:
        with one_blas_thread:
            filters = [filter_components(turned(weight)) for weight in ctx.weights[2::2]]
            task = partial(_backward, ctx.weights, filters, of_result.numpy())
            each = map_on_cores(task, ctx.strips, take_saved(ctx))
        sums = (torch.from_numpy(np.add.reduce(parts)) for parts in zip(*each, strict=True))
        return None, None, None, *sums


def vgg(features: Tensor, lengths: Tensor, convolutions: list[nn.Conv2d]) -> Tensor:
    """As `Vgg.forward`. Features get no gradient."""
    parameters: list[Any] = [part for each in convolutions for part in (each.weight, each.bias)]
    learns = torch.is_grad_enabled() and any(parameter.requires_grad for parameter in parameters)
    return _Vgg.apply(features, lengths.tolist(), learns, *parameters).flatten(2).transpose(0, 1)
