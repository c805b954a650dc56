"""The model file: all that is needed to use a model, with nothing beside it."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from asr_toolkit.features.framing import Framing
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.models.settings import ModelSettings
from asr_toolkit.ngrams.ngram import Ngram
from asr_toolkit.storage import tensors
from asr_toolkit.storage.header import optional_settings, stored_settings
from asr_toolkit.storage.lm_file import LmFile
from asr_toolkit.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class ModelFile:
    model: HybridModel  # its weights include the CMVN statistics
    tokenizer: Tokenizer
    features: FeatureSettings | None  # None when the features were made elsewhere
    search: dict[str, Any] = field(default_factory=dict)  # defaults for the search settings
    lm: LmFile | None = None  # on this tokenizer's units, or on words
    ngram: Ngram | None = None
    hotwords: tuple[str, ...] = ()
    framing: Framing | None = None  # of the training clips, if that is known
    takes_normalised: bool = False  # imported without the CMVN that its features must have had
    origin: dict[str, str | None] | None = None  # the name and revision of a published model

    @property
    def stride(self) -> float:
        return self.model.settings.stride(self.features or FeatureSettings())

    def save(self, path: Path, digest: str | None = None) -> None:
        """`digest` is that of the file that this network came from, if it is to pass for that."""
        content: dict[str, Any] = {
            # The user's own losses are left out, so that the file opens without their code.
            "architecture": ModelSettings(**self.model.settings.values | {"losses": ""}).values,
            "bins": self.model.bins,
            "tokenizer": self.tokenizer.to_spec(),
            "features": asdict(self.features) if self.features else None,
        }
        weights = {k: v for k, v in self.model.state_dict().items() if not k.startswith("losses.")}
        content |= {
            "weights": weights,
            "digest": digest or _digest(content, weights),
            "search": self.search,
            "lm": self.lm and self.lm.content(),
            "ngram": self.ngram and self.ngram.content(),
            "hotwords": list(self.hotwords),
            "takes_normalised": self.takes_normalised,
            "framing": self.framing and asdict(self.framing),
            "origin": self.origin,
        }
        tensors.save(path, "model", content)

    @classmethod
    def load(cls, path: Path) -> "ModelFile":
        content = tensors.load(path, "model")
        tokenizer = Tokenizer.from_spec(content["tokenizer"])
        settings = stored_settings(path, ModelSettings, content["architecture"])
        build = partial(HybridModel, content["bins"], len(tokenizer.tokens), settings)
        model = tensors.network_with(content["weights"], build)
        return cls(
            model,
            tokenizer,
            optional_settings(path, FeatureSettings, content["features"]),
            content["search"],
            content["lm"] and LmFile.from_content(path, content["lm"]),
            content["ngram"] and Ngram.from_content(content["ngram"]),
            tuple(content["hotwords"]),
            optional_settings(path, Framing, content["framing"]),
            content["takes_normalised"],
            content["origin"],
        )


def _digest(description: dict[str, Any], weights: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(description).encode())
    for tensor in weights.values():
        digest.update(tensors.raw_bytes(tensor))
    return digest.hexdigest()[:16]
