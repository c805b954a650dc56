"""The one way to open a model that a user names: a model file, hf://NAME, or a folder."""

import os
from dataclasses import replace
from pathlib import Path

from asr_toolkit.errors import UserError, errors_of
from asr_toolkit.features.framing import Framing
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.models.transformers_modules import FAMILIES, from_extra
from asr_toolkit.published.repository import is_published, name_of, repository
from asr_toolkit.published.wav2vec2 import read_wav2vec2
from asr_toolkit.published.whisper import read_whisper
from asr_toolkit.storage.model_file import ModelFile


def open_model(path: Path) -> ModelFile:
    if not is_published(path):
        return ModelFile.load(path)
    with errors_of(name_of(path)):
        try:
            return _converted(path)
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())
            raise UserError(f"its files aren't as transformers writes them ({cause}).") from error


def _converted(path: Path) -> ModelFile:
    source = repository(path)
    config = source.json("config.json")
    if (kind := config.get("model_type")) not in FAMILIES:
        raise UserError(f"its model_type is {kind}, and those supported are {', '.join(FAMILIES)}.")
    if config.get("quantization_config"):
        raise UserError("its weights are quantised. Use the model that they were made from.")
    from_extra("transformers")  # before the long download
    model_file = (read_whisper if kind == "whisper" else read_wav2vec2)(source, config)
    framing = replace(Framing.guess(0, FeatureSettings()), any_clip=True)
    return replace(model_file, framing=framing, origin=source.origin)


def load_model(path: str | os.PathLike[str]) -> HybridModel:
    """The network of a model, on the CPU and in evaluation mode."""
    return open_model(Path(path)).model
