"""What a model file says of itself, read without torch: a recipe needs it on a login node."""

import pickle
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from asr_toolkit.errors import UserError
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.models.settings import ModelSettings, model_fields
from asr_toolkit.options import flag
from asr_toolkit.text.tokenizer import Tokenizer

MODEL_VERSION = 1


class DamagedFileError(UserError):
    """The file is cut short, altered, or not one of ours."""

    def __init__(self, path: Path, kind: str) -> None:
        super().__init__(f"{path} is damaged, or is not an asr_toolkit {kind}.")


def check_format(path: Path, content: Any, kind: str, version: int) -> None:
    found = content.get("format") if isinstance(content, dict) else None
    if found != f"asr_toolkit.{kind}":
        actual = " If it is ESPnet's, see `asrtk import-espnet`." * kind.endswith("model")
        if isinstance(found, str):
            actual = f" It is an {found.replace('.', ' ')}."
        raise UserError(f"{path} is not an asr_toolkit {kind}.{actual}")
    if content["version"] > version:
        raise UserError(
            f"{path} has format version {content['version']}, and this release reads up to "
            f"{version}. Upgrade asr_toolkit."
        )


class _Nothing(dict[Any, Any]):
    def __init__(self, *_: Any) -> None:
        super().__init__()


class _PlainValues(pickle.Unpickler):
    """Imports and calls nothing that the file names. Each tensor comes out as an empty table."""

    def find_class(self, module: str, name: str) -> Any:
        return _Nothing

    def persistent_load(self, storage: Any) -> None:
        return None


def read_plain_values(path: Path, kind: str, version: int) -> dict[str, Any]:
    with path.open("rb") as stream:
        try:
            archive = zipfile.ZipFile(stream)
            (record,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
            content = _PlainValues(archive.open(record)).load()
        except Exception:  # a damaged archive raises errors of many kinds
            raise DamagedFileError(path, kind) from None
    check_format(path, content, kind, version)
    return content


def stored_settings[Kind](path: Path, kind: type[Kind], values: Mapping[str, Any]) -> Kind:
    """A file's settings, if this release knows them all."""
    choices = {
        field.name: field.metadata["choices"]
        for field in (model_fields().values() if kind is ModelSettings else fields(kind))
    }  # type: ignore[arg-type]
    for name, value in values.items():
        if name not in choices or value not in (choices[name] or [value]):
            what = "the encoder" if name == "etype" else "the setting"
            raise UserError(
                f"{path} has {what} {flag(name)} {value}, which this release of asr_toolkit "
                "doesn't know. Upgrade it, or use the copy that made the file."
            )
    return kind(**values)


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
        content = read_plain_values(path, "model", MODEL_VERSION)
        features = content["features"] and stored_settings(
            path, FeatureSettings, content["features"]
        )
        architecture = stored_settings(path, ModelSettings, content["architecture"])
        tokenizer = Tokenizer.from_spec(content["tokenizer"])
        return cls(path, content["digest"], architecture, content["bins"], tokenizer, features)
