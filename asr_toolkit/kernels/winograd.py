"""A 3 x 3 convolution with a quarter of the multiplications, by Winograd's F(4 x 4, 3 x 3).

Torch's direct convolution already runs at a CPU's peak, so only less arithmetic is faster. Input
tiles and filters are turned into 36 components, each component is one matrix product over the
channels, and the products are turned back. Maps are one utterance's (frames, bins, channels).
"""

from collections.abc import Iterator

import numpy as np

from asr_toolkit.kernels.vectors import empty
from asr_toolkit.kernels.winograd_kernels import BLOCK, FROM_TAPS, gather, spread

_COMPONENTS = len(FROM_TAPS)
_PIECE = 7700  # blocks x channels at a time, so that components stay in the cache
_NO_GATE = np.empty((0, 0, 0), np.float32)


def filter_components(weight: np.ndarray) -> np.ndarray:
    """From torch's (outputs, inputs, 3, 3) to (36, inputs, outputs)."""
    filters = empty(_COMPONENTS, *weight.shape[1::-1])
    np.matmul(
        FROM_TAPS, weight.transpose(2, 3, 1, 0).reshape(9, -1), filters.reshape(_COMPONENTS, -1)
    )
    return filters


def turned(weight: np.ndarray) -> np.ndarray:
    """The filters that carry a gradient back."""
    return weight.transpose(1, 0, 2, 3)[:, :, ::-1, ::-1]


def _products(
    maps: np.ndarray, filters: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """For each piece: its first block, its tiles' components, and their products with filters."""
    blocks = -(-maps.shape[0] // BLOCK) * -(-maps.shape[1] // BLOCK)
    # An odd number, or all 36 components would compete for the same lines of the cache.
    most = min(blocks, _PIECE // max(filters.shape[1:])) | 1
    tiles, products = (empty(_COMPONENTS, most, width) for width in filters.shape[1:])
    for first in range(0, blocks, most):
        if blocks - first < most:
            tiles, products = (empty(_COMPONENTS, blocks - first, w) for w in filters.shape[1:])
        spread(maps, first, True, tiles)
        yield first, tiles, np.matmul(tiles, filters, products)


def convolve(maps: np.ndarray, filters: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """With zeros all around the maps, and then a ReLU."""
    result = empty(*maps.shape[:2], len(bias))
    for first, _, products in _products(maps, filters):
        gather(products, first, bias, _NO_GATE, result)
    return result


def gradients(
    of_result: np.ndarray, maps: np.ndarray, turned_filters: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Those of the maps before the ReLU that made them, of the weight, and of the bias."""
    outputs, inputs = turned_filters.shape[1:]
    of_maps, no_bias = empty(*maps.shape), np.zeros(inputs, np.float32)
    of_filters, share = np.zeros_like(turned_filters), empty(*turned_filters.shape)
    for first, tiles, products in _products(of_result, turned_filters):
        gather(products, first, no_bias, maps, of_maps)
        # The filters' gradient is that of this backward convolution too, so it shares the tiles.
        spread(maps, first, False, blocks := products)
        of_filters += np.matmul(tiles.mT, blocks, share)
    of_taps = FROM_TAPS.T @ of_filters.reshape(_COMPONENTS, -1)
    of_weight = of_taps[::-1].reshape(3, 3, outputs, inputs).transpose(2, 3, 0, 1)
    rows = of_result.reshape(-1, outputs)
    return of_maps, of_weight, np.ones(len(rows), np.float32) @ rows
