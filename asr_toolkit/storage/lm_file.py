"""A language model's file: its network and the dictionary that it was trained on."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from asr_toolkit.models.lm import RnnLm
from asr_toolkit.models.settings import LmSettings
from asr_toolkit.storage import tensors
from asr_toolkit.storage.header import stored_settings
from asr_toolkit.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class LmFile:
    model: RnnLm
    tokenizer: Tokenizer

    def content(self) -> dict[str, Any]:
        """As tensors and plain values, which a recognizer's file can hold too."""
        return {
            "architecture": asdict(self.model.settings),
            "tokenizer": self.tokenizer.to_spec(),
            "weights": self.model.state_dict(),
        }

    @classmethod
    def from_content(cls, path: Path, content: Mapping[str, Any]) -> "LmFile":
        tokenizer = Tokenizer.from_spec(content["tokenizer"])
        settings = stored_settings(path, LmSettings, content["architecture"])
        build = partial(RnnLm, len(tokenizer.tokens), settings)
        model = tensors.network_with(content["weights"], build)
        if model.settings.tie_weights:
            model.output.weight = model.embedding.weight
        return cls(model, tokenizer)

    def save(self, path: Path) -> None:
        tensors.save(path, "language model", self.content())

    @classmethod
    def load(cls, path: Path) -> "LmFile":
        return cls.from_content(path, tensors.load(path, "language model"))
