"""The encoder and the decoder as CUDA graphs.

A pass through either is thousands of small kernels, and a GPU runs them several times faster than
Python can launch them. A graph launches them all at once, but only for the shapes that it was
captured with. So inputs are padded to a few sizes, which changes no result: every layer masks.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from asr_toolkit.models.batch import Encoded
from asr_toolkit.models.encoders import ENCODERS
from asr_toolkit.models.hybrid import HybridModel

Function = Callable[..., tuple[Tensor, ...]]

MAX_GRAPHS = 256  # of one function; rarer shapes are launched one kernel at a time
# A graph keeps memory of its own, and running out of it during a capture can't be undone.
_FREE_PER_PEAK = 2


def padded_size(size: int, least_step: int) -> int:
    """At most an eighth more, or one step. There are eight sizes from each to its double."""
    step = max(least_step, 1 << max(0, size.bit_length() - 4))
    return -(-size // step) * step


class _Graph:
    """A function's forward and backward passes. The latter adds to the weights' `grad` in place."""

    def __init__(self, function: Function, inputs: tuple[Tensor, ...], owner: "Graphed") -> None:
        self.inputs = [x.detach().clone().requires_grad_(x.requires_grad) for x in inputs]
        with owner.capturing() as self.forward:
            outputs = function(*self.inputs)
        self.outputs = [output.detach() for output in outputs]
        self.output_grads = [torch.empty_like(y) if y.requires_grad else None for y in outputs]
        with owner.capturing() as self.backward, torch.autocast("cuda", enabled=False):
            torch.autograd.backward(
                [output for output in outputs if output.requires_grad],
                [grad for grad in self.output_grads if grad is not None],
            )


class _Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graph: _Graph, _anchor: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        ctx.graph = graph
        for fixed, given in zip(graph.inputs, inputs, strict=True):
            fixed.copy_(given)
        graph.forward.replay()
        return tuple(output.detach() for output in graph.outputs)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        graph = ctx.graph
        for fixed, given in zip(graph.output_grads, grads, strict=True):
            if fixed is not None:
                fixed.copy_(given)
        graph.backward.replay()
        return None, None, *(fixed.grad for fixed in graph.inputs)


class Graphed:
    """A function that is replayed from the second time that it meets a shape.

    Its graphs share their memory, so a call's backward pass must come before the next call.
    """

    def __init__(self, function: Function) -> None:
        self.function = function
        self.graphs: dict[tuple[torch.Size, ...], _Graph | None] = {}
        self._count = 0
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
        self._anchor = torch.empty(0, requires_grad=True)  # or autograd would see nothing to learn

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        shapes = tuple(x.shape for x in inputs)
        is_warm = shapes in self.graphs  # cuDNN has made its plans, which it can't in a capture
        graph = self.graphs.setdefault(shapes)
        if graph is None and is_warm and self._has_room():
            graph = self.graphs[shapes] = _Graph(self.function, inputs, self)
            self._count += 1
        return _Replay.apply(graph, self._anchor, *inputs) if graph else self.function(*inputs)

    def _has_room(self) -> bool:
        return (
            self._count < MAX_GRAPHS
            and torch.cuda.mem_get_info()[0] > _FREE_PER_PEAK * torch.cuda.max_memory_allocated()
        )

    @contextmanager
    def capturing(self) -> Iterator[torch.cuda.CUDAGraph]:
        """Unlike `torch.cuda.graph`, this leaves the allocator's cache alone."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(self._stream):
            graph.capture_begin(self._pool, capture_error_mode="thread_local")  # NCCL has threads
            yield graph
            graph.capture_end()
        torch.clear_autocast_cache()  # its copies of weights are in the graph's memory


class ModelGraphs:
    """Stands in for the model's own encoder and decoder, in the forward pass of training."""

    def __init__(self, model: HybridModel) -> None:
        self._model = model
        self.encoder, self.decoder = Graphed(self._encode), Graphed(self._decode)
        learns = any(parameter.requires_grad for parameter in model.encoder.parameters())
        self._graphs_encoder = learns and ENCODERS[model.settings.etype].is_capturable

    def encode(self, features: Tensor, lengths: Tensor, *early: list[Encoded]) -> Encoded:
        if not self._graphs_encoder:
            return self._model.encode(features, lengths, *early)
        self._wants_early = bool(early)
        margin = padded_size(features.size(1), 32) - features.size(1)
        lengths = lengths.to(features.device, non_blocking=True)
        results = self.encoder(F.pad(features, (0, 0, 0, margin)), lengths)
        pairs = zip(results[::2], results[1::2], strict=True)
        last, *others = [(frames, counts.cpu()) for frames, counts in pairs]
        for wanted in early:
            wanted += others
        return last

    def decode(
        self, encoded: Tensor, lengths: Tensor, labels: Tensor, use_own_guess: Tensor | None
    ) -> Tensor:
        tokens, frames = labels.size(1), encoded.size(1)
        if not self._graphs_encoder:
            encoded = F.pad(encoded, (0, 0, 0, padded_size(frames, 8) - frames))
        if not encoded.requires_grad:  # so that there is a backward pass, whatever is frozen
            encoded = encoded.detach().requires_grad_()
        margin = (0, padded_size(tokens, 2) - tokens)
        by_token = [F.pad(rows, margin) for rows in (labels, use_own_guess) if rows is not None]
        (logits,) = self.decoder(encoded, lengths.to(encoded.device, non_blocking=True), *by_token)
        return logits[:, : tokens + 1]

    def _encode(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        early: list[Encoded] = []
        last = self._model.encode(features, lengths, *[early] * self._wants_early)
        return tuple(part for pair in (last, *early) for part in pair)

    def _decode(self, *inputs: Tensor) -> tuple[Tensor]:
        return (self._model.decode(*inputs),)
