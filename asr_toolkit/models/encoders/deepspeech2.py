"""DeepSpeech2's encoder, with layer norm where the paper has batch norm."""

from dataclasses import asdict

from torch import Tensor, nn

from asr_toolkit.models.batch import Encoded
from asr_toolkit.models.encoders.recurrent import RecurrentEncoder
from asr_toolkit.models.encoders.settings import DeepSpeech2Settings, RecurrentSettings
from asr_toolkit.models.encoders.strided import StridedConvolutions
from asr_toolkit.options import settings_from

# Smaller than the paper's filters, which are for the 161 bins of a spectrogram.
_CONVOLUTIONS = (((11, 11), (2, 2)), ((5, 5), (2, 2)))


class DeepSpeech2(nn.Module):
    def __init__(self, bins: int, settings: DeepSpeech2Settings) -> None:
        super().__init__()
        self.front = StridedConvolutions(
            bins, settings.conv_channels, _CONVOLUTIONS, layer_norm=True
        )
        stack = asdict(settings) | {"etype": "blstm", "layer_norm": True}
        self.stack = RecurrentEncoder(
            self.front.output_size, settings_from(RecurrentSettings, stack)
        )
        self.output_size = settings.eprojs

    def forward(
        self, features: Tensor, lengths: Tensor, early: list[Encoded] | None = None
    ) -> Encoded:
        return self.stack(*self.front(features, lengths), early)
