"""A user's own front end, decoder and loss: `asrtk --import own_parts.py train ...`."""

import torch
import torch.nn.functional as F
from torch import nn

from asr_toolkit.models.batch import padding_mask, row_numbers
from asr_toolkit.models.heads.decoder import Decoder
from asr_toolkit.models.parts import (
    DecoderSettings,
    FrontEndSettings,
    LossSettings,
    register,
    setting,
)


@register("spectrum")
class SpectrumSettings(FrontEndSettings):
    """A front end that reads the waveform."""

    reads_audio = True

    hop: int = setting(200, "samples a frame", minimum=2)

    @property
    def stride(self):
        return self.hop

    def output_lengths(self, lengths):
        return lengths // self.hop  # the last, short frame is dropped

    def build(self, inputs):
        return Spectrum(self)


class Spectrum(nn.Module):
    def __init__(self, settings):
        super().__init__()
        self.settings, self.output_size = settings, settings.hop // 2 + 1
        self.register_buffer("window", torch.hann_window(settings.hop))

    def forward(self, samples, lengths):
        hop, lengths = self.settings.hop, self.settings.output_lengths(lengths)
        levels = (torch.fft.rfft(samples.unfold(1, hop, hop) * self.window).abs() + 1e-3).log()
        frames = F.layer_norm(levels, [self.output_size])
        padding = padding_mask(lengths, frames.size(1), frames.device)
        return frames.masked_fill(padding[:, :, None], 0), lengths


@register("glancing")
class GlancingSettings(DecoderSettings):
    """A GRU with dot-product attention."""

    def build(self, inputs, outputs):
        return Glancing(inputs, outputs, self)


class Glancing(Decoder):
    def __init__(self, inputs, outputs, settings):
        super().__init__(outputs, settings)
        self.embedding = nn.Embedding(outputs, inputs)
        self.cell = nn.GRUCell(inputs, inputs)
        self.output = nn.Linear(2 * inputs, outputs)

    def start(self, encoded, lengths, beam):
        real = ~padding_mask(lengths, encoded.size(1), encoded.device)[:, None]
        return encoded, real, encoded.new_zeros(len(encoded), beam, encoded.size(2))

    def step(self, state, parents, tokens):
        encoded, real, hidden = state
        before = hidden[row_numbers(parents), parents].flatten(0, 1)
        hidden = self.cell(self.embedding(tokens).flatten(0, 1), before).view_as(hidden)
        context = F.scaled_dot_product_attention(hidden, encoded, encoded, real)
        return self.output(torch.cat([hidden, context], dim=2)), (encoded, real, hidden)


@register("count")
class CountSettings(LossSettings):
    """A loss for guessing the number of tokens."""

    count_weight: float = setting(0.1, "weight of that loss", minimum=0, for_training=True)

    def build(self, inputs, outputs):
        return Count(inputs, self.count_weight)


class Count(nn.Module):
    def __init__(self, inputs, weight):
        super().__init__()
        self.weight, self.share = weight, nn.Linear(inputs, 1)

    def forward(self, encoded, lengths, batch):
        padding = padding_mask(lengths, encoded.size(1), encoded.device)
        guess = self.share(encoded)[:, :, 0].sigmoid().masked_fill(padding, 0).sum(1)
        return self.weight * (guess - batch.label_lengths.to(guess)).abs()
