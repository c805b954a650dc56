"""Each head's settings. No torch."""

from dataclasses import dataclass
from typing import Any

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.models.parts import (
    DecoderSettings,
    DropoutSettings,
    HeadSettings,
    WhisperSettings,
    register,
)
from asr_toolkit.options import setting

ATTENTION_TYPES = (
    *("location", "noatt", "dot", "add", "coverage", "coverage_location", "location2d"),
    *("location_recurrent", "multi_head_dot", "multi_head_add", "multi_head_loc"),
    "multi_head_multi_res_loc",
)


@dataclass(frozen=True)
class CtcSettings(DropoutSettings):
    """CTC."""

    initial_blank: float = setting(
        0.0,
        "CTC's probability of blank at the start; 0 is like any token",
        minimum=0,
        maximum=0.99,
        for_training=True,
    )
    interctc_weight: float = setting(
        0.0,
        "share of CTC's loss taken after the encoder's first layer",
        minimum=0,
        maximum=1,
        for_training=True,
    )


@dataclass(frozen=True)
class CellSettings(HeadSettings):
    """Decoders, with attention or as a transducer."""

    dtype: str = setting("lstm", "decoder cell", choices=("lstm", "gru"))
    dlayers: int = setting(1, "decoder layers", minimum=1)
    dunits: int = setting(320, "units a decoder layer", minimum=1)
    dropout_rate_decoder: float = setting(
        0.0, "dropout in the decoder", minimum=0, maximum=0.99, for_training=True
    )


@register("attention")
class AttentionSettings(CellSettings, DecoderSettings):
    """The attention decoder."""

    atype: str = setting("location", "attention type", choices=ATTENTION_TYPES)
    adim: int = setting(320, "width of the attention", minimum=1)
    aconv_chans: int = setting(10, "filters over the previous attention weights", minimum=1)
    aconv_filts: int = setting(100, "frames those filters reach to each side", minimum=0)
    aheads: int = setting(4, "heads of the multi_head types", minimum=1)
    awin: int = setting(5, "location2d: past steps whose weights are filtered", minimum=1)
    context_residual: bool = setting(False, "the output layer also sees the attention context")

    def build(self, inputs: int, outputs: int) -> Any:
        from asr_toolkit.models.heads.attention_decoder import AttentionDecoder

        return AttentionDecoder(inputs, outputs, self)


@register("transducer")
class TransducerSettings(CellSettings):
    """The transducer."""

    joint_dim: int = setting(320, "width of the joint network", minimum=1)

    def build(self, inputs: int, outputs: int) -> Any:
        from asr_toolkit.models.heads.transducer import Transducer

        return Transducer(inputs, outputs, self)


@register("whisper")
class WhisperDecoderSettings(WhisperSettings, DecoderSettings):
    prompt_language: str = setting("auto", "the language that the prompt names; auto detects it")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.prompt_language not in ("auto", *(known := sorted(self.languages) or ["en"])):
            raise UserError(
                f"this model has no language {self.prompt_language}. --language takes auto, or a "
                f"code: {some_of(known, 200)}."
            )

    @property
    def languages(self) -> dict[str, int]:
        """Each code's token. A model of English alone has none."""
        named = self.config["generation"].get("lang_to_id") or {}
        return {name.strip("<|>"): token for name, token in named.items()}

    def build(self, inputs: int, outputs: int) -> Any:
        from asr_toolkit.models.heads.whisper import WhisperDecoder

        return WhisperDecoder(outputs, self)
