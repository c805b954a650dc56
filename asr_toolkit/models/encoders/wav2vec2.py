"""The wav2vec 2.0 family: wav2vec 2.0, XLS-R, MMS, HuBERT and WavLM."""

import warnings

import torch.nn.functional as F
from torch import Tensor, nn

from asr_toolkit.models.batch import Encoded, padding_mask
from asr_toolkit.models.encoders.settings import Wav2Vec2Settings
from asr_toolkit.models.transformers_modules import build_module


class Wav2Vec2(nn.Module):
    is_published = True

    def __init__(self, settings: Wav2Vec2Settings) -> None:
        super().__init__()
        self.settings, self.network = settings, build_module(settings.config, "Model")
        self.output_size = self.network.config.hidden_size

    def forward(self, samples: Tensor, lengths: Tensor) -> Encoded:
        """From (batch, samples, 1)."""
        network, reach = self.network, self.settings.reach
        samples = F.pad(samples[:, :, 0].to(network.dtype), (0, reach))
        # Clip by clip, since the base models' group norm is over time, and would take in padding.
        clips = zip(samples, lengths.clamp(min=reach).tolist(), strict=True)
        frames = [network.feature_extractor(clip[None, :length])[0].T for clip, length in clips]
        hidden = network.feature_projection(nn.utils.rnn.pad_sequence(frames, batch_first=True))
        hidden = hidden[0] if isinstance(hidden, tuple) else hidden  # HuBERT's is alone
        lengths = self.settings.output_lengths(lengths)
        real = ~padding_mask(lengths.clamp(min=1), hidden.size(1), hidden.device)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Support for mismatched")  # masks, within WavLM
            return network.encoder(hidden, attention_mask=real).last_hidden_state, lengths
