"""The whole VGG, one utterance at a time: no work on padding, and its maps stay in the cache."""

from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from asr_toolkit.models.cpu.threads import map_on_cores, numpy_blas
from asr_toolkit.models.cpu.vectors import LANES, empty, full, if_at_most, kernel, load, store
from asr_toolkit.models.cpu.winograd import convolve, filter_components, gradients, turned

Arrays = list[np.ndarray]


@kernel
def _pool_into(maps: np.ndarray, peaks: np.ndarray, sources: np.ndarray) -> None:
    """`sources` tells which of its 2 x 2 values each peak is, from 1; or 0 if the ReLU shut all."""
    for frame, bin in np.ndindex(peaks.shape[:2]):
        for channel in range(0, maps.shape[2], LANES):
            peak, source = full(0), full(0)
            for corner in range(4):
                row, column = 2 * frame + corner // 2, 2 * bin + corner % 2
                if row < maps.shape[0] and column < maps.shape[1]:
                    value = load(maps, (row, column, channel))
                    source = if_at_most(value, peak, source, corner + 1)
                    peak = if_at_most(value, peak, peak, value)
            store(peaks, (frame, bin, channel), peak)
            store(sources, (frame, bin, channel), source)


@kernel
def _unpool_into(peaks: np.ndarray, sources: np.ndarray, maps: np.ndarray) -> None:
    for frame, bin in np.ndindex(maps.shape[:2]):
        corner = 2 * (frame % 2) + bin % 2 + 1
        for channel in range(0, maps.shape[2], LANES):
            place = (frame // 2, bin // 2, channel)
            miss = load(sources, place) - corner
            store(maps, (frame, bin, channel), if_at_most(miss * miss, 0, load(peaks, place), 0))


def _pool(maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shape = (-(-maps.shape[0] // 2), -(-maps.shape[1] // 2), maps.shape[2])
    peaks, sources = empty(*shape), empty(*shape, dtype=torch.uint8)
    _pool_into(maps, peaks, sources)
    return peaks, sources


def _unpool(peaks: np.ndarray, sources: np.ndarray, like: np.ndarray) -> np.ndarray:
    maps = empty(*like.shape[:2], peaks.shape[2])
    _unpool_into(peaks, sources, maps)
    return maps


def _first_layer(features: np.ndarray, weights: Arrays) -> tuple[np.ndarray, np.ndarray]:
    """Its maps, and the (9 + 1, frames x bins) patches, with the bias's ones, that they are of."""
    patches = np.ones((10, *features.shape), np.float32)
    windows = sliding_window_view(np.pad(features, 1), features.shape)
    patches[:9].reshape(windows.shape)[:] = windows
    patches = patches.reshape(10, -1)
    maps = empty(*features.shape, len(weights[1]))
    taps = np.vstack([weights[0].reshape(-1, 9).T, weights[1]])
    np.matmul(patches.T, taps, maps.reshape(features.size, -1))
    return np.maximum(maps, 0, out=maps), patches


@np.errstate(all="ignore")  # as torch does
def _forward(
    weights: Arrays, filters: Arrays, learns: bool, features: np.ndarray, result: np.ndarray
) -> Arrays:
    """Fill `result`, (frames / 4, channels, bins / 4), and return what the gradients need."""
    halved, early = _pool(convolve(_first_layer(features, weights)[0], filters[0], weights[3]))
    widened = convolve(halved, filters[1], weights[5])
    peaks, late = _pool(convolve(widened, filters[2], weights[7]))
    result[: len(peaks)] = peaks.mT
    return [features, early, halved, widened, late] if learns else []


@np.errstate(all="ignore")
def _backward(weights: Arrays, filters: Arrays, kept: Arrays, of_result: np.ndarray) -> Arrays:
    features, early, halved, widened, late = kept
    of_maps = _unpool(np.ascontiguousarray(of_result[: len(late)].mT), late, widened)
    of_maps, *of_fourth = gradients(of_maps, widened, filters[2])
    of_maps, *of_third = gradients(of_maps, halved, filters[1])
    first, patches = _first_layer(features, weights)  # the largest maps, and the cheapest to make
    of_maps, *of_second = gradients(_unpool(of_maps, early, first), first, filters[0])
    of_taps = patches @ of_maps.reshape(features.size, -1)
    return [of_taps[:9].T.reshape(weights[0].shape), of_taps[9], *of_second, *of_third, *of_fourth]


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
