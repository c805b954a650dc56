"""DeepSpeech2's encoder, with layer norm where the paper has batch norm."""

from dataclasses import replace

from torch import Tensor, nn

from asr_toolkit.models.batch import Encoded
from asr_toolkit.models.encoders.recurrent import RecurrentEncoder
from asr_toolkit.models.encoders.strided import StridedConvolutions
from asr_toolkit.models.settings import ModelSettings

# Smaller than the paper's filters, which are for the 161 bins of a spectrogram.
_CONVOLUTIONS = (((11, 11), (2, 2)), ((5, 5), (2, 2)))


class DeepSpeech2(nn.Module):
    def __init__(self, bins: int, settings: ModelSettings) -> None:
        super().__init__()
        self.front = StridedConvolutions(
            bins, settings.conv_channels, _CONVOLUTIONS, layer_norm=True
        )
        stack = replace(settings, etype="blstm", layer_norm=True)
        self.stack = RecurrentEncoder(self.front.output_size, stack)

    def forward(
        self, features: Tensor, lengths: Tensor, early: list[Encoded] | None = None
    ) -> Encoded:
        return self.stack(*self.front(features, lengths), early)
