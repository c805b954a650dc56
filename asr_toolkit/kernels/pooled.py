"""Matrices that every step of a loop multiplies by, with one product for their whole gradient.

Autograd would make a gradient of the matrix's full size at each step, from a few rows, and add it
to the others. That is half of a decoder's time on a CPU.
"""

from typing import Any

import torch
from torch import Tensor


def take_saved(ctx: Any) -> Any:
    """`ctx.saved`, for a backward pass that overwrites or adds up, and so can't be repeated."""
    if not hasattr(ctx, "saved"):
        raise RuntimeError(
            "on a CPU, an accelerated model's output can be backpropagated only once"
        )
    return vars(ctx).pop("saved")


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Tensor) -> Tensor:
        ctx.uses, ctx.total = [], None
        return matrix.view_as(matrix)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        """Runs after the backward pass of every use. `gradient` is from any plain ones."""
        if ctx.uses:
            inputs, of_results = (torch.cat(part, dim=-2) for part in zip(*ctx.uses, strict=True))
            gradient = gradient + inputs.mT @ of_results
        if ctx.total is not None:
            gradient = gradient + ctx.total
        ctx.uses.clear()
        ctx.total = None
        return gradient


class _Use(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, result: Tensor, inputs: Tensor, matrix: Any) -> Tensor:
        ctx.saved, ctx.uses, ctx.axes = inputs, matrix.grad_fn.uses, matrix.dim()
        return result.view_as(result)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        ctx.uses.append([part.flatten(0, -ctx.axes) for part in (take_saved(ctx), gradient)])
        return gradient, None, None


def pooled(matrix: Tensor) -> Tensor:
    """The same values, for `times`. Under mixed precision they are cast here, not at each use."""
    if torch.is_autocast_enabled(matrix.device.type):
        return matrix.to(torch.get_autocast_dtype(matrix.device.type))
    learns = matrix.requires_grad and torch.is_grad_enabled()
    return _Pool.apply(matrix) if learns and matrix.is_cpu and not _is_pooled(matrix) else matrix


def _is_pooled(matrix: Tensor) -> bool:
    return hasattr(matrix.grad_fn, "uses")


def running_gradient(matrix: Tensor) -> Tensor:
    """For a backward pass to add to in place, instead of returning the matrix's gradient."""
    if not matrix.requires_grad:
        return torch.zeros_like(matrix)
    pool: Any = matrix.grad_fn
    if pool.total is None:
        pool.total = torch.zeros_like(matrix)
    return pool.total


def times(inputs: Tensor, matrix: Tensor) -> Tensor:
    if not _is_pooled(matrix):
        return inputs @ matrix
    return _Use.apply(inputs @ matrix.detach(), inputs.detach(), matrix)


def linear_terms(inputs: Tensor, matrix: Tensor, bias: Tensor) -> tuple[Tensor, Tensor]:
    """The weight and bias for an operation of torch's that has `inputs @ matrix + bias` inside.

    With a row of the bias for each input, the bias's gradient is that of the product.
    """
    if not _is_pooled(matrix):
        return matrix.t(), bias
    return matrix.detach().t(), _Use.apply(bias.expand(len(inputs), -1), inputs.detach(), matrix)
