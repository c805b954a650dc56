"""An LSTM layer that does no work on padding, and runs its directions side by side."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asr_toolkit.kernels.lstm_kernels import GROUP, PANEL, run, run_back
from asr_toolkit.kernels.pooled import take_saved
from asr_toolkit.kernels.threads import map_on_cores

_HEADINGS = (1, -1)


class _Rows:
    """The layout that the kernels describe."""

    def __init__(self, lengths: np.ndarray, frames: int) -> None:
        self.lengths, batch = lengths, len(lengths)
        self.ends = np.cumsum(lengths + 1)
        self.spacers = torch.from_numpy(np.append(0, self.ends))
        time = np.arange(frames)[:, None]
        of_frames = np.where(time < lengths, self.ends - lengths + time, 0).ravel()
        sources = np.zeros(self.ends[-1] + 1, np.int64)
        sources[of_frames] = np.arange(frames * batch)
        sources[0] = 0
        self._of_frames, self._sources = torch.from_numpy(of_frames), torch.from_numpy(sources)
        self._shape = (frames, batch)

    def pack(self, padded: Tensor) -> Tensor:
        """From (frames, batch, width) to (rows, width)."""
        return padded.flatten(0, 1).index_select(0, self._sources).index_fill_(0, self.spacers, 0)

    def unpack(self, packed: Tensor) -> Tensor:
        return packed.index_select(0, self._of_frames).unflatten(0, self._shape)

    def loop(self, kernel: Callable[..., None], *per_direction: Sequence[Tensor]) -> None:
        """Where there are more cores than directions, the utterances are shared out too."""
        directions, order = len(per_direction[0]), np.argsort(-self.lengths, kind="stable")
        parts = max(1, min(torch.get_num_threads() // directions, len(order) // GROUP))
        tasks = []
        for heading, *tensors in zip(_HEADINGS[:directions], *per_direction, strict=True):
            firsts = self.ends - (self.lengths if heading > 0 else 1)
            for part in np.array_split(order, parts):
                tasks.append(
                    (firsts[part], self.lengths[part], heading, *(t.numpy() for t in tensors))
                )
        map_on_cores(kernel, *zip(*tasks, strict=True))


def _panels(weight: Tensor) -> Tensor:
    """(inputs, outputs) cut into columns, one below the other."""
    if missing := -weight.size(1) % PANEL:
        weight = F.pad(weight, (0, missing))
    return weight.detach().unflatten(1, (-1, PANEL)).transpose(0, 1).contiguous().view(-1, PANEL)


class _Lstm(torch.autograd.Function):
    """Each direction has four weights: of the input, of the output, and a bias with each."""

    @staticmethod
    def forward(ctx: Any, padded: Tensor, rows: _Rows, *weights: Tensor) -> Tensor:
        inputs, gates = rows.pack(padded), []
        for weight, *biases in zip(weights[::4], weights[2::4], weights[3::4], strict=True):
            gates.append(
                F.linear(inputs, weight, biases[0] + biases[1]).index_fill_(0, rows.spacers, 0)
            )
        shape = (2, len(gates), len(inputs), weights[1].size(1))
        cells, outputs = inputs.new_empty(shape).index_fill_(2, rows.spacers, 0)
        rows.loop(run, [_panels(weight.t()) for weight in weights[1::4]], gates, cells, outputs)
        ctx.save_for_backward(*weights)
        ctx.saved = rows, inputs, gates, cells, outputs
        return torch.cat([rows.unpack(one) for one in outputs], dim=2)

    @staticmethod
    def backward(ctx: Any, of_padded: Tensor) -> tuple[Tensor | None, ...]:
        weights, (rows, inputs, gates, cells, outputs) = ctx.saved_tensors, take_saved(ctx)
        of_outputs = [rows.pack(part) for part in of_padded.chunk(len(gates), dim=2)]
        rows.loop(run_back, list(map(_panels, weights[1::4])), gates, cells, of_outputs)
        of_inputs = torch.zeros_like(inputs) if ctx.needs_input_grad[0] else None
        of_weights = []
        for heading, weight, of_gates, output in zip(
            _HEADINGS, weights[::4], gates, outputs, strict=False
        ):
            previous, of_bias = output[1 - heading : len(output) - 1 - heading], of_gates.sum(0)
            of_weights += [
                of_gates.t() @ inputs,
                of_gates[1:-1].t() @ previous,
                of_bias,
                of_bias.clone(),
            ]
            if of_inputs is not None:
                of_inputs.addmm_(of_gates, weight)
        return None if of_inputs is None else rows.unpack(of_inputs), None, *of_weights


def lstm(sequences: Tensor, lengths: Tensor, directions: Sequence[nn.RNNBase]) -> Tensor:
    """From (frames, batch, width) to the outputs of a forward and perhaps a backward nn.LSTM."""
    weights = [weight for direction in directions for weight in direction.all_weights[0]]
    return _Lstm.apply(sequences, _Rows(lengths.numpy(), len(sequences)), *weights)
