"""The modules of transformers, which is imported only when one is built."""

from collections.abc import Mapping
from dataclasses import fields
from importlib import import_module
from typing import Any

from asr_toolkit.errors import UserError

# By `model_type`, the start of its classes' names. XLS-R and MMS are of the type wav2vec2.
FAMILIES = {"whisper": "Whisper", "wav2vec2": "Wav2Vec2", "hubert": "Hubert", "wavlm": "WavLM"}
# These draw from generators that the trainer doesn't seed, or leave weights without a gradient.
_OFF = {"layerdrop": 0.0, "mask_time_prob": 0.0, "mask_feature_prob": 0.0}


def from_extra(name: str) -> Any:
    """A module of a library in the extra `pretrained`."""
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise UserError(
            f"published models need {(error.name or name).partition('.')[0]}, from the toolkit's "
            "`pretrained` extra. Run: pip install transformers huggingface_hub regex"
        ) from None


def build_module(config: Mapping[str, Any], part: str) -> Any:
    """The family's class of this name, such as Encoder for WhisperEncoder, with new weights."""
    kind, library = config["model_type"], from_extra("transformers")
    classes = from_extra(f"transformers.models.{kind}.modeling_{kind}")
    config_class = getattr(library, f"{FAMILIES[kind]}Config")
    # The architecture's own keys alone: a general one can name code for transformers to fetch.
    own = {each.name for each in fields(config_class)}
    own -= {each.name for each in fields(library.PreTrainedConfig)}
    values = {name: value for name, value in {**config, **_OFF}.items() if name in own}
    try:
        return getattr(classes, FAMILIES[kind] + part)(config_class(**values))
    except from_extra("huggingface_hub.errors").StrictDataclassError as error:
        raise ValueError(error) from None
