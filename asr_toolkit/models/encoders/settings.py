"""Each encoder's settings. No torch."""

import math
import re
from dataclasses import dataclass
from itertools import product
from typing import Any

from asr_toolkit.errors import UserError
from asr_toolkit.models.parts import EncoderSettings, PublishedSettings, WhisperSettings, register
from asr_toolkit.options import setting

VGG_STRIDE = 4
RECURRENT_ENCODERS = [*map("".join, product(("", "vgg"), ("b", ""), ("lstm", "gru"), ("", "p")))]


@dataclass(frozen=True)
class _Vgg(EncoderSettings):
    vgg_channels: int = setting(64, "channels of VGG's first block; twice that next", minimum=1)


@dataclass(frozen=True)
class _Residual(EncoderSettings):
    residual: bool = setting(False, "add each recurrent layer's input to its output, if as wide")


@dataclass(frozen=True)
class _Strided(EncoderSettings):
    has_early_output = True
    stride = 4

    conv_channels: int = setting(32, "channels of the strided convolutions", minimum=1)


@register(*RECURRENT_ENCODERS)
class RecurrentSettings(_Residual, _Vgg):
    """Recurrent encoders."""

    has_early_output = True

    subsample: str = setting(
        "1", "strides such as 1_2_2_1_1, for p types without VGG: entry i+1 follows layer i"
    )
    layer_norm: bool = setting(False, "normalise each recurrent layer's input")

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[1-9]\d*(_[1-9]\d*)*", self.subsample):
            raise UserError(f"--subsample takes strides such as 1_2_2_1_1, not {self.subsample!r}.")
        if self._subsamples and self.subsample.split("_")[0] != "1":
            raise UserError(
                f"--subsample {self.subsample} must start with 1: no input frame is dropped. "
                "For fewer frames, raise --frame-shift."
            )

    @property
    def has_vgg(self) -> bool:
        return self.etype.startswith("vgg")

    @property
    def projects_each_layer(self) -> bool:
        return self.etype.endswith("p")

    @property
    def _subsamples(self) -> bool:
        return self.projects_each_layer and not self.has_vgg

    @property
    def layer_strides(self) -> list[int]:
        """The stride over each layer's output."""
        given = [*map(int, self.subsample.split("_")[1:])] if self._subsamples else []
        return (given + [1] * self.elayers)[: self.elayers]

    @property
    def stride(self) -> int:
        return VGG_STRIDE if self.has_vgg else math.prod(self.layer_strides)

    def essentials(self) -> dict[str, Any]:
        channels = self.vgg_channels if self.has_vgg else None
        return super().essentials() | {"subsample": self.layer_strides, "vgg_channels": channels}

    def build(self, inputs: int) -> Any:
        from asr_toolkit.models.encoders.recurrent import RecurrentEncoder

        return RecurrentEncoder(inputs, self)


@register("conformer")
class ConformerSettings(_Strided, _Vgg):
    """Conformer."""

    input_layer: str = setting("conv2d", "strided convolutions, or VGG", choices=("conv2d", "vgg"))
    eheads: int = setting(4, "heads of self-attention", minimum=1)
    ewindow: int = setting(0, "frames that attention reaches to each side; 0 for all", minimum=0)
    cnn_module_kernel: int = setting(15, "frames that a block convolves; odd", minimum=1)

    def __post_init__(self) -> None:
        if self.eprojs % (2 * self.eheads):
            raise UserError(
                f"a Conformer's width, --eprojs {self.eprojs}, must be a multiple of twice "
                f"--eheads {self.eheads}."
            )
        if not self.cnn_module_kernel % 2:
            raise UserError(f"--cnn-module-kernel must be odd, not {self.cnn_module_kernel}.")

    def essentials(self) -> dict[str, Any]:
        unused = "conv_channels" if self.input_layer == "vgg" else "vgg_channels"
        return super().essentials() | {unused: None}

    def build(self, inputs: int) -> Any:
        from asr_toolkit.models.encoders.conformer import Conformer

        return Conformer(inputs, self)


@register("deepspeech2")
class DeepSpeech2Settings(_Strided, _Residual):
    def build(self, inputs: int) -> Any:
        from asr_toolkit.models.encoders.deepspeech2 import DeepSpeech2

        return DeepSpeech2(inputs, self)


@register("whisper")
class WhisperEncoderSettings(WhisperSettings, EncoderSettings):
    stride = 2

    @property
    def most_frames(self) -> int:
        return self.window

    @property
    def least_frames(self) -> int:
        return 0 if self.real_lengths else self.window

    def build(self, inputs: int) -> Any:
        from asr_toolkit.models.encoders.whisper import WhisperEncoder

        return WhisperEncoder(self)


@register("wav2vec2")
class Wav2Vec2Settings(PublishedSettings, EncoderSettings):
    @property
    def stride(self) -> int:
        return math.prod(self.config["conv_stride"])

    @property
    def reach(self) -> int:
        """The samples that the convolutions take for one frame."""
        kernels, strides = self.config["conv_kernel"], self.config["conv_stride"]
        return 1 + sum((size - 1) * math.prod(strides[:n]) for n, size in enumerate(kernels))

    def output_lengths(self, lengths: Any) -> Any:
        return ((lengths - self.reach) // self.stride + 1) * (lengths >= self.reach)

    def build(self, inputs: int) -> Any:
        from asr_toolkit.models.encoders.wav2vec2 import Wav2Vec2

        return Wav2Vec2(self)
