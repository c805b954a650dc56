"""Whisper's encoder."""

import torch.nn.functional as F
from torch import Tensor, nn

from asr_toolkit.models.batch import Encoded, padding_mask
from asr_toolkit.models.encoders.settings import WhisperEncoderSettings
from asr_toolkit.models.transformers_modules import build_module


class WhisperEncoder(nn.Module):
    is_published = True

    def __init__(self, settings: WhisperEncoderSettings) -> None:
        super().__init__()
        self.settings, self.network = settings, build_module(settings.config, "Encoder")
        self.output_size = self.network.config.d_model

    def forward(self, frames: Tensor, lengths: Tensor) -> Encoded:
        """The lengths are always the real ones. The padded window's other frames follow them."""
        network, new_lengths, mask = self.network, self.settings.output_lengths(lengths), None
        hidden = F.gelu(network.conv1(frames.mT))
        if self.settings.real_lengths:
            hidden = hidden * ~padding_mask(lengths, hidden.size(2), hidden.device)[:, None]
        hidden = F.gelu(network.conv2(hidden)).mT
        if self.settings.real_lengths:
            mask = ~padding_mask(new_lengths, hidden.size(1), hidden.device)[:, None, None]
        hidden = hidden + network.embed_positions.weight[: hidden.size(1)]
        for layer in network.layers:
            hidden = layer(hidden, mask)
        return network.layer_norm(hidden), new_lengths
