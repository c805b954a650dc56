"""The kinds of part that make a model. Each is known by its settings, which build it. No torch."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, dataclass_transform

from asr_toolkit import IMPORT_VARIABLE
from asr_toolkit.errors import UserError
from asr_toolkit.models.lengths import strided_lengths
from asr_toolkit.options import setting

FRONT_ENDS: dict[str, type["FrontEndSettings"]] = {}
ENCODERS: dict[str, type["EncoderSettings"]] = {}
DECODERS: dict[str, type["HeadSettings"]] = {}
LOSSES: dict[str, type["HeadSettings"]] = {}


@dataclass(frozen=True)
class _LayerSettings:
    @property
    def stride(self) -> int:
        """Input steps to an output frame."""
        return 1

    def output_lengths(self, lengths: Any) -> Any:
        """For an array of lengths. Training leaves out what this shows to be too short."""
        return strided_lengths(lengths, self.stride)

    def essentials(self) -> dict[str, Any]:
        """The settings that must stay the same for trained weights to compute the same."""
        lasting = (each.name for each in fields(self) if not each.metadata["for_training"])
        return {name: getattr(self, name) for name in lasting}

    def build(self, inputs: int) -> Any:
        """A module with an `output_size`, from padded inputs and lengths to frames and lengths."""
        raise NotImplementedError


@dataclass(frozen=True)
class FrontEndSettings(_LayerSettings):
    table: ClassVar = FRONT_ENDS
    reads_audio: ClassVar[bool] = False  # (batch, samples), and not (batch, frames, bins)


@dataclass(frozen=True)
class DropoutSettings:
    dropout_rate: float = setting(
        0.0, "dropout in the encoder and before CTC", minimum=0, maximum=0.99, for_training=True
    )


@dataclass(frozen=True)
class EncoderSettings(_LayerSettings, DropoutSettings):
    """Encoders."""

    table: ClassVar = ENCODERS
    # Whether `forward` takes a list too, and adds its first layer's frames and lengths to it.
    has_early_output: ClassVar[bool] = False

    etype: str = setting("blstmp", "encoder type", choices=ENCODERS)
    elayers: int = setting(4, "encoder layers, or Conformer blocks", minimum=1)
    eunits: int = setting(300, "units a layer and direction, or a feed-forward part", minimum=1)
    eprojs: int = setting(320, "width of the encoder's projections and output", minimum=1)

    @property
    def most_frames(self) -> int | None:
        """The longest input that it takes, if it has a limit."""
        return None

    @property
    def least_frames(self) -> int:
        """A shorter input is padded to this, and costs as much."""
        return 0


@dataclass(frozen=True)
class HeadSettings:
    table: ClassVar = DECODERS

    def build(self, inputs: int, outputs: int) -> Any:
        """For encoder frames of this width, and this many tokens with blank and the end."""
        raise NotImplementedError


@dataclass(frozen=True)
class DecoderSettings(HeadSettings):
    """Those of a head that predicts one token after another."""

    lsm_type: str = setting(
        "uniform",
        "what label smoothing spreads over",
        choices=("uniform", "unigram"),
        for_training=True,
    )
    lsm_weight: float = setting(
        0.0, "weight of label smoothing", minimum=0, maximum=1, for_training=True
    )


@dataclass(frozen=True)
class LossSettings(HeadSettings):
    """Its module gives each utterance's loss from the encoder's frames, lengths and the batch."""

    table: ClassVar = LOSSES


@dataclass(frozen=True)
class PublishedSettings:
    """Those of a published model's part. They are in its file, and have no flags."""

    published_config: str = setting("", "the published model's configuration, as JSON")

    def __post_init__(self) -> None:
        if not self.published_config:
            raise UserError(
                "the parts whisper, wav2vec2, log_mel and waveform come only with a published "
                "model, and flags can't choose them."
            )

    @cached_property
    def config(self) -> dict[str, Any]:
        return json.loads(self.published_config)


@dataclass(frozen=True)
class WhisperSettings(PublishedSettings):
    """What Whisper's front end, encoder and decoder share."""

    real_lengths: bool = setting(False, "don't pad to 30 s, which the published weights need")

    @property
    def window(self) -> int:
        """In the front end's frames."""
        return 2 * self.config["max_source_positions"]


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("asr_toolkit.")


@dataclass_transform(frozen_default=True)
def register[Kind: type](*names: str) -> Callable[[Kind], Kind]:
    """Make a class of settings a frozen dataclass, and its part a choice under these names."""

    def add(kind: Any) -> Any:
        for each in fields(dataclass(frozen=True)(kind)):
            if not each.metadata:
                raise UserError(f"declare {kind.__name__}.{each.name} as setting(default, help).")
        for name in names:
            if name in kind.table and is_built_in(kind.table[name]):
                raise UserError(f"{name} is one of asr_toolkit's own parts. Choose another name.")
            kind.table[name] = kind
        return kind

    return add


def import_own_parts() -> None:
    """Run the files that the user names. A model file or a config can never name one."""
    for file in filter(None, os.environ.get(IMPORT_VARIABLE, "").split(os.pathsep)):
        if (name := str(Path(file).resolve())) not in sys.modules:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = name
            SourceFileLoader(name, name).exec_module(module)
