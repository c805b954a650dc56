"""The whole VGG, one utterance at a time: no work on padding, and its maps stay in the cache."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asr_toolkit.models.cpu.threads import map_on_cores, numpy_blas
from asr_toolkit.models.cpu.vgg_kernels import first_layer, first_layer_gradients, pool, unpool
from asr_toolkit.models.cpu.winograd import convolve, filter_components, gradients, turned

Arrays = list[np.ndarray]


@np.errstate(all="ignore")  # as torch does
def _forward(
    weights: Arrays, filters: Arrays, learns: bool, features: np.ndarray, result: np.ndarray
) -> Arrays:
    """Fill `result`, (frames / 4, channels, bins / 4), and return what the gradients need."""
    halved, early = pool(convolve(first_layer(features, *weights[:2]), filters[0], weights[3]))
    widened = convolve(halved, filters[1], weights[5])
    peaks, late = pool(convolve(widened, filters[2], weights[7]))
    result[: len(peaks)] = peaks.mT
    return [features, early, halved, widened, late] if learns else []


@np.errstate(all="ignore")
def _backward(weights: Arrays, filters: Arrays, kept: Arrays, of_result: np.ndarray) -> Arrays:
    features, early, halved, widened, late = kept
    of_maps = unpool(np.ascontiguousarray(of_result[: len(late)].mT), late, widened)
    of_maps, *of_fourth = gradients(of_maps, widened, filters[2])
    of_maps, *of_third = gradients(of_maps, halved, filters[1])
    first = first_layer(features, *weights[:2])  # the largest maps, and the cheapest to make
    of_maps, *of_second = gradients(unpool(of_maps, early, first), first, filters[0])
    return [*first_layer_gradients(of_maps, features), *of_second, *of_third, *of_fourth]


class _Vgg(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, lengths: list[int], learns: bool, *parameters: Tensor
    ) -> Tensor:
        weights = ctx.weights = [parameter.detach().numpy() for parameter in parameters]
        batch, frames, bins = features.shape
        result = features.new_zeros(batch, -(-frames // 4), len(weights[-1]), -(-bins // 4))
        utterances = [row[:length] for row, length in zip(features.numpy(), lengths, strict=True)]
        with numpy_blas().limit(limits=1):
            task = partial(_forward, weights, list(map(filter_components, weights[2::2])), learns)
            ctx.kept = map_on_cores(task, utterances, result.numpy())
        return result

    @staticmethod
    def backward(ctx: Any, of_result: Tensor) -> tuple[Tensor | None, ...]:
        with numpy_blas().limit(limits=1):
            filters = [filter_components(turned(weight)) for weight in ctx.weights[2::2]]
            each = map_on_cores(
                partial(_backward, ctx.weights, filters), ctx.kept, of_result.numpy()
            )
        del ctx.kept
        sums = (torch.from_numpy(np.add.reduce(parts)) for parts in zip(*each, strict=True))
        return None, None, None, *sums


def vgg(features: Tensor, lengths: Tensor, parameters: list[Tensor]) -> Tensor:
    """As `Vgg.forward`, given each convolution's weight and bias. Features get no gradient."""
    learns = torch.is_grad_enabled() and any(parameter.requires_grad for parameter in parameters)
    return _Vgg.apply(features, lengths.tolist(), learns, *parameters).flatten(2)
