"""Whisper's log-mel spectrogram."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asr_toolkit.errors import UserError
from asr_toolkit.models.batch import Encoded, padding_mask
from asr_toolkit.models.frontends.settings import LogMelSettings
from asr_toolkit.models.transformers_modules import from_extra

_RATE, _FFT = 16000, 400
_RANGE = 8.0  # powers of ten below a clip's peak, at which it is floored


class LogMel(nn.Module):
    filters: Tensor
    hann: Tensor

    def __init__(self, settings: LogMelSettings) -> None:
        super().__init__()
        self.settings, self.output_size = settings, settings.config["num_mel_bins"]
        filters = from_extra("transformers.audio_utils").mel_filter_bank(
            _FFT // 2 + 1, self.output_size, 0, _RATE / 2, _RATE, "slaney", "slaney"
        )
        self.register_buffer("filters", torch.tensor(filters.T).float(), persistent=False)
        self.register_buffer("hann", torch.hann_window(_FFT), persistent=False)

    def forward(self, samples: Tensor, lengths: Tensor) -> Encoded:
        """Unless it reads real lengths, frames of silence follow each length up to the window."""
        settings, hop = self.settings, self.settings.stride
        if (count := samples.size(1)) > (most := settings.window * hop):
            raise UserError(f"Whisper takes {most / _RATE:g} s at most, not {count / _RATE:g}.")
        # With zeros after the longest clip too, its last frames are the same in any batch.
        samples = F.pad(samples.to(self.hann), (0, _FFT if settings.real_lengths else most - count))
        with torch.autocast(samples.device.type, enabled=False):
            power = torch.stft(samples, _FFT, hop, window=self.hann, return_complex=True).abs() ** 2
            levels = (self.filters @ power)[:, :, :-1].clamp(min=1e-10).log10().mT
        frames = (levels.maximum(levels.amax((1, 2), keepdim=True) - _RANGE) + 4) / 4
        lengths = settings.output_lengths(lengths)
        if settings.real_lengths:
            frames = frames[:, : settings.output_lengths(count)]
            frames = frames * ~padding_mask(lengths, frames.size(1), frames.device)[:, :, None]
        return frames, lengths
