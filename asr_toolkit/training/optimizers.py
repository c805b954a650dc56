"""Optimizers, and the learning rate as a plain function of the update's number."""

import math
from collections.abc import Sequence

import torch
from torch import nn

from asr_toolkit.errors import UserError
from asr_toolkit.training.fine_tuning import PREFIXES
from asr_toolkit.training.settings import OptimizerSettings
from asr_toolkit.training.whitening import WhitenedAdamW

_DEFAULT_RATES = {"adadelta": 1.0, "sgd": 1.0, "noam": 10.0}
_ADAM_RATE = 1e-3
_ADAMS = {"adamw": torch.optim.AdamW, "whitened": WhitenedAdamW}
_NOAM_WARMUP = 25000
_MOST_WARMUP = 0.3  # of a cosine schedule, so that a short run still reaches the peak


def learning_parameters(model: nn.Module, frozen: Sequence[str]) -> list[nn.Parameter]:
    for part in frozen:
        weights = [p for name, p in model.named_parameters() if name.startswith(PREFIXES[part])]
        if not weights:
            raise UserError(f"--freeze-mods names {part}, and this model has no such weights.")
        for parameter in weights:
            parameter.requires_grad_(False)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if not parameters:
        raise UserError("--freeze-mods leaves nothing to train.")
    return parameters


def make_optimizer(
    parameters: list[nn.Parameter], settings: OptimizerSettings
) -> torch.optim.Optimizer:
    eps, decay = settings.eps, settings.weight_decay
    if settings.opt == "adadelta":
        return torch.optim.Adadelta(parameters, rho=0.95, eps=eps, weight_decay=decay)
    if settings.opt == "sgd":
        return torch.optim.SGD(parameters, weight_decay=decay)
    kind = _ADAMS.get(settings.opt, torch.optim.Adam)
    betas = (0.9, 0.999) if settings.opt == "adam" else (0.9, 0.98)
    return kind(parameters, betas=betas, eps=eps, weight_decay=decay, fused=True)


def learning_rate(settings: OptimizerSettings, width: int, step: int, total: int) -> float:
    """The rate for update `step`, counted from 1, of `total`."""
    peak = _DEFAULT_RATES.get(settings.opt, _ADAM_RATE) if settings.lr is None else settings.lr
    if settings.opt == "noam":
        rise = step * (settings.warmup_steps or _NOAM_WARMUP) ** -1.5
        return peak * width**-0.5 * min(step**-0.5, rise)
    warmup = settings.warmup_steps or 0
    if settings.schedule == "cosine":
        warmup = min(warmup, int(_MOST_WARMUP * total))
    if step <= warmup:
        return peak * step / warmup
    if settings.schedule == "cosine":
        return peak * (1 + math.cos(math.pi * (step - 1 - warmup) / (total - warmup))) / 2
    return peak * math.sqrt(warmup / step) if settings.schedule == "inverse-sqrt" else peak
