"""VGG's cheap layers, for one utterance's maps of (frames, bins, channels)."""

import numpy as np
import torch

from asr_toolkit.kernels.vectors import LANES, add, empty, full, if_at_most, kernel, load, store


@kernel
def _first_layer_into(framed: np.ndarray, taps: np.ndarray, maps: np.ndarray) -> None:
    for frame, bin in np.ndindex(maps.shape[:2]):
        for channel in range(0, maps.shape[2], LANES):
            value = load(taps, (9, channel))
            for tap in range(9):
                value = value + framed[frame + tap // 3, bin + tap % 3] * load(taps, (tap, channel))
            store(maps, (frame, bin, channel), if_at_most(value, 0, 0, value))


@kernel
def _taps_gradient_into(framed: np.ndarray, of_maps: np.ndarray, of_taps: np.ndarray) -> None:
    for frame in range(len(of_maps)):
        for channel in range(0, of_maps.shape[2], LANES):
            for row in range(3):
                left = middle = right = of_bias = full(0)
                for bin in range(of_maps.shape[1]):
                    value = load(of_maps, (frame, bin, channel))
                    left = left + framed[frame + row, bin] * value
                    middle = middle + framed[frame + row, bin + 1] * value
                    right, of_bias = right + framed[frame + row, bin + 2] * value, of_bias + value
                for column, part in enumerate((left, middle, right)):
                    add(of_taps, (3 * row + column, channel), part)
            add(of_taps, (9, channel), of_bias)


def _framed(features: np.ndarray) -> np.ndarray:
    framed = np.zeros((features.shape[0] + 2, features.shape[1] + 2), np.float32)
    framed[1:-1, 1:-1] = features
    return framed


def first_layer(features: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """A 3 x 3 convolution of one channel, and a ReLU."""
    taps, maps = empty(10, len(bias)), empty(*features.shape, len(bias))
    taps[:9], taps[9] = weight.reshape(-1, 9).T, bias
    _first_layer_into(_framed(features), taps, maps)
    return maps


def first_layer_gradients(of_maps: np.ndarray, features: np.ndarray) -> list[np.ndarray]:
    """Of the weight and the bias, from that of the maps before the ReLU."""
    of_taps = np.zeros((10, of_maps.shape[2]), np.float32)
    _taps_gradient_into(_framed(features), of_maps, of_taps)
    return [of_taps[:9].T.reshape(-1, 1, 3, 3), of_taps[9]]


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


def pool(maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shape = (-(-maps.shape[0] // 2), -(-maps.shape[1] // 2), maps.shape[2])
    peaks, sources = empty(*shape), empty(*shape, dtype=torch.uint8)
    _pool_into(maps, peaks, sources)
    return peaks, sources


def unpool(peaks: np.ndarray, sources: np.ndarray, like: np.ndarray) -> np.ndarray:
    maps = empty(*like.shape[:2], peaks.shape[2])
    _unpool_into(peaks, sources, maps)
    return maps
