"""AdamW on whitened gradients, which learns more from each update.

A layer's inputs are correlated, so a few directions rule its gradient, and Adam, which scales each
weight alone, can't undo that. Here a gradient is first multiplied by the inverse square root of its
running covariance. Eigenvectors can turn freely on a rounding error, but this root can't, so any
number of workers still gives the same update.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

MAX_BLOCK = 512  # a wider side is whitened in blocks, so the cost grows only as the weights do
DAMPING = 1e-3  # of the mean variance
_KEPT = 0.96  # of a covariance, each time that a gradient is added
_UPDATES_PER_SAMPLE, _UPDATES_PER_ROOT = 4, 40


class WhitenedAdamW(torch.optim.AdamW):
    def __init__(self, parameters: Sequence[nn.Parameter], **options: Any) -> None:
        # The steps of a row's weights add up in its output, so a wide layer needs a lower rate.
        # The first group has the whole rate, and the others follow it.
        by_blocks: dict[int, list[nn.Parameter]] = {1: []}
        for parameter in parameters:
            inputs = parameter.shape[1:].numel()
            by_blocks.setdefault(_block_count(inputs), []).append(parameter)
        groups = [{"params": alike, "blocks": count} for count, alike in by_blocks.items()]
        super().__init__(groups, **options)
        self.param_groups[0]["updates"] = 0

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        first = self.param_groups[0]
        for group in self.param_groups:
            group["lr"] = first["lr"] / group["blocks"]
            for parameter in group["params"]:
                # AdamW makes a weight's state in its first step, and only if it finds none.
                if first["updates"] and parameter.dim() > 1:
                    gradient = parameter.grad.view(len(parameter), -1)
                    _whiten(_blocks(gradient), self.state[parameter], first["updates"])
        super().step()
        first["updates"] += 1


def _block_count(width: int) -> int:
    return -(-width // MAX_BLOCK)


def _blocks(gradient: Tensor) -> list[Tensor]:
    """Views whose columns are whitened. Many outputs, as an LSTM has, would cost too much."""
    outputs, inputs = gradient.shape
    sides = [gradient, gradient.T] if outputs <= inputs else [gradient]
    return [block for side in sides for block in side.chunk(_block_count(side.size(1)), dim=1)]


def _whiten(blocks: list[Tensor], state: dict[str, Any], updates: int) -> None:
    if updates == 1:
        state["covariances"] = [block.new_zeros(block.size(1), block.size(1)) for block in blocks]
    is_early = updates < _UPDATES_PER_ROOT
    if is_early or updates % _UPDATES_PER_SAMPLE == 0:
        for block, covariance in zip(blocks, state["covariances"], strict=True):
            covariance.addmm_(block.T, block, beta=_KEPT, alpha=1 - _KEPT)
    if updates % _UPDATES_PER_ROOT == 0 or (is_early and updates.bit_count() == 1):
        state["roots"] = [inverse_root(covariance) for covariance in state["covariances"]]
    for block, root in zip(blocks, state["roots"], strict=True):
        block.copy_(block @ root)


def inverse_root(covariance: Tensor) -> Tensor:
    """Scaled to keep the mean variance, since Adam's moments outlive each root."""
    damped = covariance.to(torch.float64, copy=True)  # in float32, eigh may fail to converge
    damped /= damped.diagonal().mean().clamp_min(torch.finfo(covariance.dtype).tiny)
    damped.diagonal().add_(DAMPING)
    variances, directions = torch.linalg.eigh(damped)
    gains = (variances.mean() / variances.clamp_min(DAMPING)).sqrt()
    return ((directions * gains) @ directions.T).to(covariance.dtype)
