"""The filterbank front end. It normalises, so stored features never need rewriting."""

import torch
from torch import Tensor, nn

from asr_toolkit.features.fbank import SILENCE
from asr_toolkit.models.batch import Encoded, padding_mask
from asr_toolkit.models.frontends.settings import FbankSettings


class Fbank(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, bins: int, settings: FbankSettings) -> None:
        super().__init__()
        self.output_size, self.use_own_mean = bins, settings.feature_norm == "utterance"
        self.register_buffer("mean", torch.zeros(bins))
        self.register_buffer("std", torch.ones(bins))

    def forward(self, features: Tensor, lengths: Tensor) -> Encoded:
        """(batch, frames, bins) in and out. The padding comes out as zeros.

        Digital silence counts in no mean, and takes the place of the quietest sound. Commands trim
        it before this, but a program may call the network, or its export, directly.
        """
        padding = padding_mask(lengths, features.size(1), features.device)[:, :, None]
        features = features.to(self.mean.dtype).masked_fill(padding, 0)
        unheard = padding | ((features - SILENCE).abs().amax(2, keepdim=True) < 0.1)
        levels = features.mean(2, keepdim=True).masked_fill(unheard, torch.inf)
        quietest = levels.argmin(1, keepdim=True).expand(-1, -1, features.size(2))
        mean = self.mean
        if self.use_own_mean:
            counts = (~unheard).sum(1, keepdim=True).clamp(min=1)
            mean = features.masked_fill(unheard, 0).sum(1, keepdim=True) / counts
        features = torch.where(unheard, features.gather(1, quietest), features)
        return ((features - mean) / self.std).masked_fill_(padding, 0), lengths
