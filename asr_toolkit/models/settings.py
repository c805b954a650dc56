"""The architecture and its losses. With ESPnet's flags alone, the model is ESPnet's."""

import math
import re
from dataclasses import dataclass

from asr_toolkit.errors import UserError
from asr_toolkit.options import setting

RECURRENT_ENCODERS = tuple(
    front + direction + cell + projection
    for front in ("", "vgg")
    for direction in ("b", "")
    for cell in ("lstm", "gru")
    for projection in ("", "p")
)
VGG_STRIDE = 4


@dataclass(frozen=True)
class ModelSettings:
    """Model."""

    feature_norm: str = setting(
        "global",
        "global: the training set's mean and variance; utterance: each utterance's own mean",
        choices=("global", "utterance"),
    )
    etype: str = setting("blstmp", "encoder type", choices=RECURRENT_ENCODERS)
    elayers: int = setting(4, "recurrent encoder layers", minimum=1)
    eunits: int = setting(300, "units a layer and direction", minimum=1)
    eprojs: int = setting(320, "width of the encoder's projections and output", minimum=1)
    subsample: str = setting(
        "1", "strides such as 1_2_2_1_1, for p types without VGG: entry i+1 follows layer i"
    )
    vgg_channels: int = setting(64, "channels of VGG's first block; twice that next", minimum=1)
    layer_norm: bool = setting(False, "normalise each encoder layer's input")
    residual: bool = setting(False, "add each encoder layer's input to its output, if as wide")
    dropout_rate: float = setting(0.0, "dropout in the encoder", minimum=0, maximum=0.99)

    atype: str = setting("location", "attention type", choices=("location",))
    adim: int = setting(320, "width of the attention", minimum=1)
    aconv_chans: int = setting(10, "filters over the previous attention weights", minimum=1)
    aconv_filts: int = setting(100, "frames those filters reach to each side", minimum=0)

    dtype: str = setting("lstm", "decoder cell", choices=("lstm", "gru"))
    dlayers: int = setting(1, "decoder layers", minimum=1)
    dunits: int = setting(320, "units a decoder layer", minimum=1)
    context_residual: bool = setting(False, "the output layer also sees the attention context")
    dropout_rate_decoder: float = setting(0.0, "dropout in the decoder", minimum=0, maximum=0.99)

    mtlalpha: float = setting(
        0.5, "CTC's share of the loss: 1 is CTC alone, 0 attention alone", minimum=0, maximum=1
    )
    lsm_type: str = setting(
        "uniform", "what label smoothing spreads over", choices=("uniform", "unigram")
    )
    lsm_weight: float = setting(0.0, "weight of label smoothing", minimum=0, maximum=1)
    initializer: str = setting("kaiming", "how weights start", choices=("kaiming", "espnet"))

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[1-9]\d*(_[1-9]\d*)*", self.subsample):
            raise UserError(f"--subsample takes strides such as 1_2_2_1_1, not {self.subsample!r}.")

    @property
    def has_vgg(self) -> bool:
        return self.etype.startswith("vgg")

    @property
    def projects_each_layer(self) -> bool:
        return self.etype.endswith("p")

    @property
    def has_ctc(self) -> bool:
        return self.mtlalpha > 0

    @property
    def has_decoder(self) -> bool:
        return self.mtlalpha < 1

    @property
    def layer_strides(self) -> list[int]:
        """The stride over each recurrent layer's output."""
        applies = self.projects_each_layer and not self.has_vgg
        given = [int(stride) for stride in self.subsample.split("_")[1:]] if applies else []
        return (given + [1] * self.elayers)[: self.elayers]

    @property
    def stride(self) -> int:
        """Feature frames to an encoder frame. Lengths round up."""
        return VGG_STRIDE if self.has_vgg else math.prod(self.layer_strides)
