"""The model file: all that is needed to use a model, with nothing beside it."""

import hashlib
import json
import os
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
from asr_toolkit.storage.header import MODEL_VERSION, stored_settings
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

    def save(self, path: Path) -> None:
        content: dict[str, Any] = {
            "architecture": self.model.settings.values,
            "bins": self.model.bins,
            "tokenizer": self.tokenizer.to_spec(),
            "features": asdict(self.features) if self.features else None,
        }
        weights = {name: tensor.cpu() for name, tensor in self.model.state_dict().items()}
        digest = hashlib.sha256(json.dumps(content).encode())
        for tensor in weights.values():
            digest.update(tensor.contiguous().numpy())
        content |= {
            "weights": weights,
            "digest": digest.hexdigest()[:16],
            "search": self.search,
            "lm": self.lm and self.lm.content(),
            "ngram": self.ngram and self.ngram.content(),
            "hotwords": "\n".join(self.hotwords),
            "takes_normalised": self.takes_normalised,
            "usual_frames": self.framing.length if self.framing else 0,
            "framing": self.framing and asdict(self.framing),
        }
        tensors.save(path, "model", MODEL_VERSION, content)

    @classmethod
    def load(cls, path: Path) -> "ModelFile":
        content = tensors.load(path, "model", MODEL_VERSION)
        tokenizer = Tokenizer.from_spec(content["tokenizer"])
        settings = stored_settings(path, ModelSettings, content["architecture"])
        build = partial(HybridModel, content["bins"], len(tokenizer.tokens), settings)
        model = tensors.network_with(content["weights"], build)
        features = content["features"] and stored_settings(
            path, FeatureSettings, content["features"]
        )
        lm = LmFile.from_content(path, content["lm"]) if content["lm"] else None
        ngram = Ngram.from_content(content["ngram"]) if content["ngram"] else None
        hotwords = tuple(content["hotwords"].splitlines())
        search, usual = content["search"], content["usual_frames"]
        is_bare_import = not (usual or model.frontend.mean.any())
        normalised = content.get("takes_normalised", is_bare_import)  # 0.2.0 didn't record it
        framing = Framing(**content["framing"]) if content.get("framing") else None
        if features and usual and not framing:  # 0.2.0 recorded only this
            framing = Framing.guess(usual, features)
        return cls(model, tokenizer, features, search, lm, ngram, hotwords, framing, normalised)


def load_model(path: str | os.PathLike[str]) -> HybridModel:
    """The network in a model file, on the CPU and in evaluation mode."""
    return ModelFile.load(Path(path)).model
