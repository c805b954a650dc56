"""Additive attention's energies in one pass, without their (batch, beam, frames, adim) tensor."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asr_toolkit.kernels.pooled import running_gradient
from asr_toolkit.kernels.threads import map_on_cores
from asr_toolkit.kernels.vectors import (
    LANES,
    Vector,
    add,
    full,
    inlined,
    kernel,
    load,
    plus_times,
    sigmoid,
    store,
    total,
)

_FRAMES = 4  # at a time, so that one's arithmetic fills the waits in another's
_VALUES_FOR_A_THREAD = 2**18

Terms = tuple[np.ndarray, ...]  # keys, query, filtered, location and the energy's weight


@inlined
def _four_from(frame: int, length: int) -> tuple[int, int, int, int]:
    return frame, min(frame + 1, length - 1), min(frame + 2, length - 1), min(frame + 3, length - 1)


@inlined
def _hidden(
    keys: np.ndarray,
    query: Vector,
    filtered: np.ndarray,
    location: np.ndarray,
    t: tuple[int, ...],
    unit: int,
) -> tuple[Vector, ...]:
    x0, x1 = load(keys, (t[0], unit)) + query, load(keys, (t[1], unit)) + query
    x2, x3 = load(keys, (t[2], unit)) + query, load(keys, (t[3], unit)) + query
    t0, t1, t2, t3 = np.uintp(t[0]), np.uintp(t[1]), np.uintp(t[2]), np.uintp(t[3])
    for channel in range(len(location)):
        w = load(location, (channel, unit))
        x0, x1 = x0 + filtered[t0, channel] * w, x1 + filtered[t1, channel] * w
        x2, x3 = x2 + filtered[t2, channel] * w, x3 + filtered[t3, channel] * w
    return sigmoid(x0), sigmoid(x1), sigmoid(x2), sigmoid(x3)


@kernel
def _fill(rows: np.ndarray, lengths: np.ndarray, terms: Terms, result: np.ndarray) -> None:
    keys, query, filtered, location, weight = terms
    for row in rows:
        for beam in range(query.shape[1]):
            own_keys, own_filtered, length = keys[row], filtered[row, beam], lengths[row, beam]
            for frame in range(0, length, _FRAMES):
                t, sums = _four_from(frame, length), (full(0), full(0), full(0), full(0))
                for unit in range(0, len(weight), LANES):
                    own_query, w = load(query, (row, beam, unit)), load(weight, (unit,))
                    h = _hidden(own_keys, own_query, own_filtered, location, t, unit)
                    sums = plus_times(sums, h, w)
                for number in range(_FRAMES):
                    result[row, beam, t[number]] = total(sums[number])


@inlined
def _through_location(
    of_sums: np.ndarray, t: tuple[int, ...], terms: Terms, gradients: Terms
) -> None:
    """From four frames' (4, adim) to the gradients of `filtered` and `location`."""
    (filtered, location), (of_filtered, of_location) = terms, gradients
    for channel in range(len(location)):
        f0, f1 = filtered[t[0], channel], filtered[t[1], channel]
        f2, f3 = filtered[t[2], channel], filtered[t[3], channel]
        sums = (full(0), full(0), full(0), full(0))
        for unit in range(0, location.shape[1], LANES):
            d = (
                load(of_sums, (0, unit)),
                load(of_sums, (1, unit)),
                load(of_sums, (2, unit)),
                load(of_sums, (3, unit)),
            )
            sums = plus_times(sums, d, load(location, (channel, unit)))
            add(of_location, (channel, unit), f0 * d[0] + f1 * d[1] + f2 * d[2] + f3 * d[3])
        for number in range(_FRAMES):
            of_filtered[t[number], channel] += total(sums[number])


@kernel
def _fill_back(
    rows: np.ndarray, lengths: np.ndarray, terms: Terms, of_result: np.ndarray, gradients: Terms
) -> None:
    """Adds to each term's gradient. The two weights have one for each utterance."""
    keys, query, filtered, location, weight = terms
    of_keys, of_query, of_filtered, of_location, of_weight = gradients
    of_sums = np.empty((_FRAMES, len(weight)), np.float32)
    for row in rows:
        for beam in range(query.shape[1]):
            own_keys, own_filtered, length = keys[row], filtered[row, beam], lengths[row, beam]
            own_gradients = of_filtered[row, beam], of_location[row]
            for frame in range(0, length, _FRAMES):
                t = _four_from(frame, length)
                for unit in range(0, len(weight), LANES):
                    own_query, w = load(query, (row, beam, unit)), load(weight, (unit,))
                    h = _hidden(own_keys, own_query, own_filtered, location, t, unit)
                    parts = of_sum_parts = full(0)
                    for number in range(_FRAMES):
                        is_real = np.float32(frame + number < length)
                        part = is_real * of_result[row, beam, t[number]] * h[number]
                        of_sum = part * w * (1 - h[number])
                        store(of_sums, (number, unit), of_sum)
                        add(of_keys, (row, t[number], unit), of_sum)
                        parts, of_sum_parts = parts + part, of_sum_parts + of_sum
                    add(of_weight, (row, unit), parts)
                    add(of_query, (row, beam, unit), of_sum_parts)
                _through_location(of_sums, t, (own_filtered, location), own_gradients)


def _arrays(tensors: Sequence[Tensor]) -> Terms:
    return tuple(tensor.detach().contiguous().numpy() for tensor in tensors)


def _run(function: Callable[..., None], lengths: Tensor, terms: Terms, *more: Any) -> None:
    values, counts = terms[0].size * terms[1].shape[1], lengths.numpy()
    parts = max(1, min(torch.get_num_threads(), len(counts), values // _VALUES_FOR_A_THREAD))
    rows = [np.arange(part, len(counts), parts) for part in range(parts)]
    map_on_cores(lambda own: function(own, counts, terms, *more), rows)


class _Energies(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, lengths: Tensor, *terms: Tensor) -> Tensor:
        ctx.save_for_backward(lengths, *terms)
        result = terms[0].new_zeros(terms[2].shape[:3])
        _run(_fill, lengths, _arrays(terms), result.numpy())
        return result

    @staticmethod
    def backward(ctx: Any, of_result: Tensor) -> tuple[Tensor | None, ...]:
        lengths, keys, *rest = ctx.saved_tensors
        direct = [keys.new_zeros(term.shape) for term in rest[:2]]
        shares = [keys.new_zeros(len(keys), *weight.shape) for weight in rest[2:]]
        gradients = _arrays([running_gradient(keys), *direct, *shares])
        _run(_fill_back, lengths, _arrays([keys, *rest]), *_arrays([of_result]), gradients)
        return None, None, *direct, *(share.sum(0) for share in shares)


def energies(
    lengths: Tensor, keys: Tensor, query: Tensor, filtered: Tensor, location: Tensor, weight: Tensor
) -> Tensor:
    """sigmoid(keys + query + filtered @ location) @ weight, and zero past (batch, beam) lengths.

    Keys that need a gradient must be contiguous and `pooled`.
    """
    return _Energies.apply(lengths, keys, query, filtered, location, weight)
