"""The architecture and its losses. With ESPnet's flags alone, the model is ESPnet's."""

import math
import re
from dataclasses import dataclass

from asr_toolkit.errors import UserError
from asr_toolkit.models.encoders import ENCODERS, RECURRENT_ENCODERS
from asr_toolkit.options import setting

ATTENTION_TYPES = (
    *("location", "noatt", "dot", "add", "coverage", "coverage_location", "location2d"),
    *("location_recurrent", "multi_head_dot", "multi_head_add", "multi_head_loc"),
    "multi_head_multi_res_loc",
)


@dataclass(frozen=True)
class ModelSettings:
    """Model."""

    feature_norm: str = setting(
        "global",
        "global: the training set's mean and variance; utterance: each utterance's own mean",
        choices=("global", "utterance"),
    )
    etype: str = setting("blstmp", "encoder type", choices=tuple(ENCODERS))
    elayers: int = setting(4, "encoder layers, or Conformer blocks", minimum=1)
    eunits: int = setting(300, "units a layer and direction, or a feed-forward part", minimum=1)
    eprojs: int = setting(320, "width of the encoder's projections and output", minimum=1)
    subsample: str = setting(
        "1", "strides such as 1_2_2_1_1, for p types without VGG: entry i+1 follows layer i"
    )
    vgg_channels: int = setting(64, "channels of VGG's first block; twice that next", minimum=1)
    conv_channels: int = setting(32, "conformer, deepspeech2: convolutions' channels", minimum=1)
    input_layer: str = setting(
        "conv2d", "conformer: strided convolutions, or VGG", choices=("conv2d", "vgg")
    )
    eheads: int = setting(4, "conformer: heads of self-attention", minimum=1)
    ewindow: int = setting(
        0, "conformer: frames that it reaches to each side; 0 for all", minimum=0
    )
    cnn_module_kernel: int = setting(15, "conformer: frames that a block convolves; odd", minimum=1)
    layer_norm: bool = setting(False, "normalise each recurrent layer's input")
    residual: bool = setting(False, "add each recurrent layer's input to its output, if as wide")
    dropout_rate: float = setting(0.0, "dropout in the encoder", minimum=0, maximum=0.99)

    atype: str = setting("location", "attention type", choices=ATTENTION_TYPES)
    adim: int = setting(320, "width of the attention", minimum=1)
    aconv_chans: int = setting(10, "filters over the previous attention weights", minimum=1)
    aconv_filts: int = setting(100, "frames those filters reach to each side", minimum=0)
    aheads: int = setting(4, "heads of the multi_head types", minimum=1)
    awin: int = setting(5, "location2d: past steps whose weights are filtered", minimum=1)

    decoder: str = setting(
        "attention", "what predicts tokens beside CTC", choices=("attention", "transducer")
    )
    joint_dim: int = setting(320, "transducer: width of the joint network", minimum=1)
    dtype: str = setting("lstm", "decoder cell", choices=("lstm", "gru"))
    dlayers: int = setting(1, "decoder layers", minimum=1)
    dunits: int = setting(320, "units a decoder layer", minimum=1)
    context_residual: bool = setting(False, "the output layer also sees the attention context")
    dropout_rate_decoder: float = setting(0.0, "dropout in the decoder", minimum=0, maximum=0.99)

    mtlalpha: float = setting(
        0.5, "CTC's share of the loss: 1 is CTC alone, 0 the decoder alone", minimum=0, maximum=1
    )
    lsm_type: str = setting(
        "uniform", "what label smoothing spreads over", choices=("uniform", "unigram")
    )
    lsm_weight: float = setting(0.0, "weight of label smoothing", minimum=0, maximum=1)
    initializer: str = setting("kaiming", "how weights start", choices=("kaiming", "espnet"))
    initial_blank: float = setting(
        0.0, "CTC's probability of blank at the start; 0 is like any token", minimum=0, maximum=0.99
    )
    interctc_weight: float = setting(
        0.0, "share of CTC's loss taken after the encoder's first layer", minimum=0, maximum=1
    )

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[1-9]\d*(_[1-9]\d*)*", self.subsample):
            raise UserError(f"--subsample takes strides such as 1_2_2_1_1, not {self.subsample!r}.")
        if self.projects_each_layer and not self.has_vgg and self.subsample.split("_")[0] != "1":
            raise UserError(
                f"--subsample {self.subsample} must start with 1: no input frame is dropped. "
                "For fewer frames, raise --frame-shift."
            )
        if self.etype == "conformer" and self.eprojs % (2 * self.eheads):
            raise UserError(
                f"a Conformer's width, --eprojs {self.eprojs}, must be a multiple of twice "
                f"--eheads {self.eheads}."
            )
        if not self.cnn_module_kernel % 2:
            raise UserError(f"--cnn-module-kernel must be odd, not {self.cnn_module_kernel}.")

    @property
    def has_vgg(self) -> bool:
        return self.etype.startswith("vgg")

    @property
    def projects_each_layer(self) -> bool:
        return self.etype in RECURRENT_ENCODERS and self.etype.endswith("p")

    @property
    def has_ctc(self) -> bool:
        return self.mtlalpha > 0

    @property
    def has_decoder(self) -> bool:
        return self.mtlalpha < 1 and self.decoder == "attention"

    @property
    def has_transducer(self) -> bool:
        return self.mtlalpha < 1 and self.decoder == "transducer"

    @property
    def noam_width(self) -> int:
        return self.eprojs if self.etype == "conformer" else self.adim

    @property
    def layer_strides(self) -> list[int]:
        """The stride over each recurrent layer's output."""
        applies = self.projects_each_layer and not self.has_vgg
        given = [int(stride) for stride in self.subsample.split("_")[1:]] if applies else []
        return (given + [1] * self.elayers)[: self.elayers]

    @property
    def stride(self) -> int:
        """Feature frames to an encoder frame. Lengths round up."""
        return ENCODERS[self.etype].stride * math.prod(self.layer_strides)


@dataclass(frozen=True)
class LmSettings:
    """Language model."""

    type: str = setting("lstm", "recurrent cell", choices=("lstm", "gru"))
    layer: int = setting(2, "recurrent layers", minimum=1)
    unit: int = setting(650, "units a layer", minimum=1)
    embed_unit: int | None = setting(None, "width of the embedding, if not --unit", minimum=1)
    tie_weights: bool = setting(False, "the output layer shares the embedding's weights")
    dropout_rate: float = setting(0.5, "dropout around each layer", minimum=0, maximum=0.99)
    emb_dropout_rate: float = setting(0.0, "more on the embedding", minimum=0, maximum=0.99)

    def __post_init__(self) -> None:
        if self.tie_weights and self.embed_unit not in (None, self.unit):
            raise UserError("--tie-weights needs --embed-unit equal to --unit. Leave it out.")

    @property
    def noam_width(self) -> int:
        return self.unit
