"""Reading the weights in an ESPnet checkpoint, without running anything from it."""

import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from asr_toolkit.errors import UserError
from asr_toolkit.espnet.old_checkpoint import read_old_checkpoint
from asr_toolkit.storage.container import release_of
from asr_toolkit.storage.migration import is_archive, read_archive

# A snapshot keeps its trainer's counters as NumPy arrays, under names that vary with NumPy.
_NUMPY_NAMES = [
    *("numpy.ndarray", "numpy.dtype"),
    *(
        f"numpy.{core}.multiarray.{name}"
        for core in ("core", "_core")
        for name in ("_reconstruct", "scalar")
    ),
]


class _Skipped:
    """Takes the place of those arrays, so that not even NumPy is handed the file's bytes."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def read_weights(path: Path) -> dict[str, Tensor]:
    """From a best model, an averaged one or a snapshot."""
    is_zip, release = is_archive(path), release_of(path)
    content = None if release else _unpickle(path, is_zip)
    if release or (isinstance(content, dict) and isinstance(content.get("format"), str)):
        raise UserError(f"{path} is not ESPnet's. A file of asr_toolkit needs no importing.")
    if isinstance(content, dict) and isinstance(content.get("model"), dict):
        content = content["model"]
    if not (isinstance(content, dict) and content and all(map(_is_weight, content.items()))):
        raise UserError(f"{path} holds no model's weights. Name a model.*.best or a snapshot.")
    return {name: tensor.detach().float() for name, tensor in content.items()}


def _is_weight(item: tuple[Any, Any]) -> bool:
    name, value = item
    is_plain = isinstance(value, Tensor) and value.layout == torch.strided and value.is_cpu
    return isinstance(name, str) and is_plain


def _unpickle(path: Path, is_zip: bool) -> Any:
    try:
        if not is_zip:
            names = [*_NUMPY_NAMES, "_codecs.encode"]  # which makes the arrays' bytes
            with path.open("rb") as stream:
                return read_old_checkpoint(stream, dict.fromkeys(names, _Skipped))
        with zipfile.ZipFile(path) as archive:
            if any(name.endswith(".npy") for name in archive.namelist()):
                raise UserError(f"{path} is a Chainer file. Only the PyTorch backend's convert.")
        with (
            torch.serialization.safe_globals([(_Skipped, name) for name in _NUMPY_NAMES]),
            warnings.catch_warnings(action="ignore"),
        ):
            return read_archive(path)
    except (UserError, MemoryError):
        raise
    except Exception as error:  # a damaged file raises errors of many kinds
        if asked := re.search(r"GLOBAL ([\w.]{1,200})", str(error)):
            raise UserError(
                f"{path} asks for {asked[1]} to be run as it loads, and nothing was run. If you "
                "trust the file, load it in ESPnet and save the model's state_dict() alone."
            ) from None
        raise UserError(f"{path} is damaged, or is not a PyTorch checkpoint.") from None
