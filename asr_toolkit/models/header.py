"""What a model file says of itself, read without torch: a recipe needs it on a login node."""

import pickle
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asr_toolkit.errors import UserError
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.models.settings import ModelSettings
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
        with path.open("rb") as stream:
            try:
                archive = zipfile.ZipFile(stream)
                (record,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
                content = _PlainValues(archive.open(record)).load()
            except Exception:  # a damaged archive raises errors of many kinds
                raise DamagedFileError(path, "model") from None
        check_format(path, content, "model", MODEL_VERSION)
        features = FeatureSettings(**content["features"]) if content["features"] else None
        architecture = ModelSettings(**content["architecture"])
        tokenizer = Tokenizer.from_spec(content["tokenizer"])
        return cls(path, content["digest"], architecture, content["bins"], tokenizer, features)
