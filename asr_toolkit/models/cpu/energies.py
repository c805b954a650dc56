"""Additive attention's energies in one pass, without their (batch, beam, frames, adim) tensor."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asr_toolkit.models.cpu.threads import map_on_cores
from asr_toolkit.models.cpu.vectors import (
    LANES,
    Vector,
    full,
    inlined,
    kernel,
    load,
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
                    sums = (
                        sums[0] + h[0] * w,
                        sums[1] + h[1] * w,
                        sums[2] + h[2] * w,
                        sums[3] + h[3] * w,
                    )
                for number in range(_FRAMES):
                    result[row, beam, t[number]] = total(sums[number])


@kernel
def _fill_back(
    rows: np.ndarray,
    lengths: np.ndarray,
    terms: Terms,
    of_result: np.ndarray,
    of_sum: np.ndarray,
    of_weight: np.ndarray,
) -> None:
    """The gradient of what the sigmoid is given, and each utterance's share of the weight's."""
    keys, query, filtered, location, weight = terms
    for row in rows:
        for beam in range(query.shape[1]):
            own_keys, own_filtered, length = keys[row], filtered[row, beam], lengths[row, beam]
            of_sum[row, beam, length:] = 0
            for frame in range(0, length, _FRAMES):
                t = _four_from(frame, length)
                for unit in range(0, len(weight), LANES):
                    own_query, w = load(query, (row, beam, unit)), load(weight, (unit,))
                    h = _hidden(own_keys, own_query, own_filtered, location, t, unit)
                    share = load(of_weight, (row, unit))
                    for number in range(_FRAMES):
                        if frame + number < length:
                            part = of_result[row, beam, frame + number] * h[number]
                            store(
                                of_sum,
                                (row, beam, frame + number, unit),
                                part * w * (1 - h[number]),
                            )
                            share = share + part
                    store(of_weight, (row, unit), share)


def _run(
    function: Callable[..., None], lengths: Tensor, terms: tuple[Tensor, ...], *more: Tensor
) -> None:
    arrays = tuple(term.detach().contiguous().numpy() for term in terms)
    values = terms[0].numel() * terms[1].size(1)
    parts = max(1, min(torch.get_num_threads(), len(lengths), values // _VALUES_FOR_A_THREAD))
    shared = (lengths.numpy(), arrays, *(tensor.numpy() for tensor in more))
    rows = [np.arange(part, len(lengths), parts) for part in range(parts)]
    map_on_cores(lambda own: function(own, *shared), rows)


class _Energies(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, lengths: Tensor, *terms: Tensor) -> Tensor:
        ctx.save_for_backward(lengths, *terms)
        result = terms[0].new_zeros(terms[2].shape[:3])
        _run(_fill, lengths, terms, result)
        return result

    @staticmethod
    def backward(ctx: Any, of_result: Tensor) -> tuple[Tensor | None, ...]:
        lengths, *terms = ctx.saved_tensors
        keys, _, filtered, location, weight = terms
        of_sum = keys.new_empty(*of_result.shape, len(weight))
        of_weight = keys.new_zeros(len(keys), len(weight))
        _run(_fill_back, lengths, tuple(terms), of_result.contiguous(), of_sum, of_weight)
        of_keys = of_sum[:, 0] if of_sum.size(1) == 1 else of_sum.sum(1)
        of_location = filtered.flatten(0, 2).t() @ of_sum.flatten(0, 2)
        return None, of_keys, of_sum.sum(2), of_sum @ location.t(), of_location, of_weight.sum(0)


def energies(
    lengths: Tensor, keys: Tensor, query: Tensor, filtered: Tensor, location: Tensor, weight: Tensor
) -> Tensor:
    """sigmoid(keys + query + filtered @ location) @ weight, and zero past (batch, beam) lengths."""
    return _Energies.apply(lengths, keys, query, filtered, location, weight)
