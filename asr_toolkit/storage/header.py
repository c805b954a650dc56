"""What a model file says of itself, read without torch: a recipe needs it on a login node."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from asr_toolkit import __version__
from asr_toolkit.errors import UserError
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.models.settings import ModelSettings, model_fields
from asr_toolkit.options import flag
from asr_toolkit.storage import container
from asr_toolkit.text.tokenizer import Tokenizer


def stored_settings[Kind](path: Path, kind: type[Kind], values: Mapping[str, Any]) -> Kind:
    """A file's settings, if this release knows them all."""
    own = model_fields().values() if kind is ModelSettings else fields(kind)  # type: ignore[arg-type]
    known: dict[str, Any] = {field.name: field.metadata for field in own}
    # An unknown part first, since it explains its unknown settings.
    for name, value in sorted(values.items(), key=lambda item: item[0] not in known):
        if name not in known or value not in (known[name].get("choices") or [value]):
            shown = f"{flag(name) if any(known.values()) else name} {value!s:.80}"
            is_part = isinstance(known.get(name, {}).get("choices"), dict)
            raise UserError(
                f"{path} has the setting {shown}, which this release of asr_toolkit "
                f"({__version__}) doesn't know. Upgrade it, or use the copy that made the file "
                f"({container.release_of(path) or 'an earlier release'})."
                + " If that part is your own, import it: asrtk --import FILE.py ..."
                * is_part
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
