"""The waveform itself, as the wav2vec 2.0 family reads it."""

from torch import Tensor, nn

from asr_toolkit.models.batch import Encoded, padding_mask


class Waveform(nn.Module):
    output_size = 1

    def __init__(self, normalize: bool) -> None:
        super().__init__()
        self.normalize = normalize

    def forward(self, samples: Tensor, lengths: Tensor) -> Encoded:
        """(batch, samples, 1): with `normalize`, each clip at a mean of 0 and a variance of 1."""
        real = ~padding_mask(lengths, samples.size(1), samples.device)
        samples = samples * real
        if self.normalize:
            counts = real.sum(1, keepdim=True).clamp(min=1)
            samples = (samples - samples.sum(1, keepdim=True) / counts) * real
            samples = samples / (samples.square().sum(1, keepdim=True) / counts + 1e-7).sqrt()
        return samples[:, :, None], lengths
