"""Versioned files of tensors and plain values. Reading one never runs code from it."""

import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from asr_toolkit.errors import UserError
from asr_toolkit.files import atomic_path
from asr_toolkit.storage.header import DamagedFileError, check_format

_RANDOM_FILLS = frozenset({"uniform_", "normal_", "kaiming_uniform_"})


def save(path: Path, kind: str, version: int, content: Mapping[str, Any]) -> None:
    try:
        with atomic_path(path) as partial, partial.open("wb") as stream:
            torch.save({"format": f"asr_toolkit.{kind}", "version": version, **content}, stream)
    except (OSError, RuntimeError) as error:
        # After a failed write, torch raises an obscure error of its own as it closes the archive.
        cause = error if isinstance(error, OSError) else error.__context__
        if isinstance(cause, KeyboardInterrupt):
            raise cause from None
        if not isinstance(cause, OSError):
            raise
        raise UserError(
            f"can't write {path}: {cause.strerror}. Earlier files are intact."
        ) from None


def load(path: Path, kind: str, version: int) -> dict[str, Any]:
    with path.open("rb") as stream:
        try:
            # Torch doesn't verify the archive's checksums, and would load flipped bits.
            if zipfile.ZipFile(stream).testzip() is not None:
                raise zipfile.BadZipFile
            stream.seek(0)
            content = torch.load(stream, map_location="cpu", weights_only=True)
        except MemoryError:
            raise
        except Exception:  # a damaged archive raises errors of many kinds
            raise DamagedFileError(path, kind) from None
    check_format(path, content, kind, version)
    return content


class _HollowWeights(TorchFunctionMode):
    """New weights get a shape and no values, so they take neither time nor memory."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in _RANDOM_FILLS:
            return args[0] if args else kwargs["tensor"]
        if func is torch.empty:
            kwargs = {**(kwargs or {}), "device": "meta"}
        return func(*args, **(kwargs or {}))


def network_with[Network: nn.Module](
    weights: Mapping[str, Tensor], build: Callable[[], Network]
) -> Network:
    """A network for evaluation that holds these very tensors, in their stored precision."""
    with _HollowWeights():
        network = build()
    network.load_state_dict(weights, assign=True)
    return network.eval()
