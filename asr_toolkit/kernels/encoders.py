"""The encoders' costliest layers, compiled for float32 on a CPU. Numba is imported at first use."""

import torch
from torch import Tensor, nn

from asr_toolkit.models.batch import Encoded
from asr_toolkit.models.encoders.recurrent import RecurrentLayer
from asr_toolkit.models.encoders.settings import VGG_STRIDE
from asr_toolkit.models.encoders.vgg import Vgg
from asr_toolkit.models.lengths import strided_lengths

_WIDEST_VECTOR = 16


def can_compile(values: Tensor, width: int) -> bool:
    """Whether compiled code can take these values, in a layer of this width."""
    return (
        values.is_cpu
        and values.dtype == torch.float32
        and not width % _WIDEST_VECTOR
        and not torch.is_autocast_enabled("cpu")
        and not torch.compiler.is_exporting()
    )


class FastVgg(Vgg):
    def forward(self, features: Tensor, lengths: Tensor) -> Encoded:
        convolutions = [each for each in self.modules() if isinstance(each, nn.Conv2d)]
        fits = can_compile(features, convolutions[0].out_channels) and lengths.min() > 0
        if not fits or features.requires_grad:
            return super().forward(features, lengths)
        from asr_toolkit.kernels.vgg import vgg

        return vgg(features, lengths, convolutions), strided_lengths(lengths, VGG_STRIDE)


class FastRecurrentLayer(RecurrentLayer):
    def _states(self, sequences: Tensor, lengths: Tensor) -> Tensor:
        if not (isinstance(self.ahead, nn.LSTM) and can_compile(sequences, self.ahead.hidden_size)):
            return super()._states(sequences, lengths)
        from asr_toolkit.kernels.lstm import lstm

        return lstm(sequences, lengths, [one for one in (self.ahead, self.back) if one])
