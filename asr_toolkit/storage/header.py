"""What a model file says of itself, read without torch: a recipe needs it on a login node."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from asr_toolkit import __version__
from asr_toolkit.errors import UserError
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.models.settings import ModelSettings
from asr_toolkit.options import flag
from asr_toolkit.storage import container
from asr_toolkit.text.tokenizer import Tokenizer


def stored_settings[Kind](path: Path, kind: type[Kind], values: Mapping[str, Any]) -> Kind:
    """A dataclass of a file's values, if this release knows them all."""
    known = {field.name: field.metadata for field in fields(kind)}  # type: ignore[arg-type]
    for name, value in values.items():
        if name not in known or value not in (known[name].get("choices") or [value]):
            what = "the encoder" if name == "etype" else "the setting"
            shown = flag(name) if any(known.values()) else name
            raise UserError(
                f"{path} has {what} {shown} {value!s:.80}, which this release of asr_toolkit "
                f"({__version__}) doesn't know. Upgrade it, or use the copy that made the file "
                f"({container.release_of(path) or 'an earlier release'})."
            )
    return kind(**values)


def optional_settings[Kind](path: Path, kind: type[Kind], values: Any) -> Kind | None:
    return stored_settings(path, kind, values) if values else None


@dataclass(frozen=True)
class ModelHeader:
    path: Path
    digest: str  # of the network, its units and its features: packing doesn't change it
    architecture: ModelSettings
    bins: int
    tokenizer: Tokenizer
    features: FeatureSettings | None

    @classmethod
    def read(cls, path: Path) -> "ModelHeader":
        content = container.read(path, "model")
        features = optional_settings(path, FeatureSettings, content["features"])
        architecture = stored_settings(path, ModelSettings, content["architecture"])
        tokenizer = Tokenizer.from_spec(content["tokenizer"])
        return cls(path, content["digest"], architecture, content["bins"], tokenizer, features)
