"""How weights start."""

import math

import torch
from torch import nn

from asr_toolkit.models.batch import BLANK
from asr_toolkit.models.heads.ctc import CtcHead


@torch.no_grad()
def initialize(model: nn.Module, scheme: str) -> None:
    """Parts that say `is_published` are left as they are."""
    published = (part for part in model.modules() if getattr(part, "is_published", False))
    kept = {module for part in published for module in part.modules()}
    modules = [module for module in model.modules() if module not in kept]
    if scheme == "espnet":
        _lecun_normal(modules)
    for module in modules:
        # Torch's defaults, except where they would shrink the signal at each of VGG's ReLUs.
        if scheme == "kaiming" and isinstance(module, nn.Conv2d) and module.bias is not None:
            nn.init.kaiming_normal_(module.weight, nonlinearity="relu")
            module.bias.zero_()
        # Or else the first updates are spent on learning to say blank everywhere.
        if isinstance(module, CtcHead) and (blank := module.initial_blank):
            others = module.output.out_features - 1
            module.output.bias[BLANK] = math.log(others * blank / (1 - blank))


def _lecun_normal(modules: list[nn.Module]) -> None:
    """Variance 1 / fan-in, zero biases, and the decoder's forget gates open."""
    for module in modules:
        if isinstance(module, nn.Embedding | nn.LayerNorm):
            continue
        for parameter in module.parameters(recurse=False):
            if parameter.dim() == 1:
                parameter.zero_()
            else:
                parameter.normal_(0, parameter[0].numel() ** -0.5)
        if isinstance(module, nn.LSTMCell) and module.bias:
            module.bias_ih.chunk(4)[1].fill_(1)
