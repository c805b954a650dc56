"""Reading a published model's weights, and putting them into our network."""

import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from asr_toolkit.errors import UserError
from asr_toolkit.files import read_json
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.models.settings import ModelSettings
from asr_toolkit.published.repository import Folder
from asr_toolkit.storage.tensors import hollow

_FILES = ("model.safetensors", "pytorch_model.bin")
# Older checkpoints' names for the two halves of a normalised weight.
_RENAMED = {
    "weight_g": "parametrizations.weight.original0",
    "weight_v": "parametrizations.weight.original1",
}


def read_weights(source: Folder) -> dict[str, Tensor]:
    """In float32, from one file or from the shards that an index lists."""
    files = [source.file(*(name + end for name in _FILES for end in ("", ".index.json")))]
    if files[0].suffix == ".json":
        files = [*map(source.file, sorted({*read_json(files[0])["weight_map"].values()}))]
    weights = {}
    for file in files:
        for name, tensor in _tensors(file).items():
            start, dot, end = name.rpartition(".")
            weights[start + dot + _RENAMED.get(end, end)] = tensor
    return weights


def _tensors(file: Path) -> dict[str, Tensor]:
    """Copied, so that they are aligned, and don't change if the file does."""
    try:
        if file.suffix == ".safetensors":
            with safe_open(file, "pt", backend="pread") as stored:
                return {name: _copy(stored.get_tensor(name)) for name in stored.keys()}  # noqa: SIM118
        return {k: _copy(v) for k, v in torch.load(file, "cpu", weights_only=True).items()}
    except (MemoryError, PermissionError):
        raise
    except Exception:  # a damaged file raises errors of many kinds
        raise UserError(f"{file} is damaged, or holds more than weights. Fetch it again.") from None


def _copy(tensor: Tensor) -> Tensor:
    return tensor.to(torch.float32, copy=True)


def moved(weights: Mapping[str, Tensor], theirs: str, ours: str) -> dict[str, Tensor]:
    """Those whose names start in their way, with our start in its place."""
    return {ours + k.removeprefix(theirs): v for k, v in weights.items() if k.startswith(theirs)}


def network_of(
    config: Mapping[str, Any], weights: Mapping[str, Tensor], bins: int, outputs: int, **parts: Any
) -> HybridModel:
    """With these choices of `parts`. Weights that only pre-training needs are left out."""
    settings = ModelSettings(**parts, published_config=json.dumps(config))
    model = hollow(partial(HybridModel, bins, outputs, settings))
    for name, own in model.named_parameters():
        if name not in weights or weights[name].shape != own.shape:
            raise UserError(f"its weights don't fit its config.json, at {name}.")
    model.load_state_dict(weights, strict=False, assign=True)
    return model.eval()
