"""Feature normalisation. It is part of the model, so stored features never need rewriting."""

import torch
from torch import Tensor, nn

from asr_toolkit.models.batch import padding_mask


class Normalizer(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, bins: int, use_own_mean: bool) -> None:
        super().__init__()
        self.use_own_mean = use_own_mean
        self.register_buffer("mean", torch.zeros(bins))
        self.register_buffer("std", torch.ones(bins))

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        """(batch, frames, bins) in and out. The padding comes out as zeros."""
        padding = padding_mask(lengths, features.size(1), features.device)[:, :, None]
        features = features.to(self.mean.dtype).masked_fill(padding, 0)
        mean = self.mean
        if self.use_own_mean:
            mean = features.sum(1, keepdim=True) / (~padding).sum(1, keepdim=True)
        return ((features - mean) / self.std).masked_fill_(padding, 0)
