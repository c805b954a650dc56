"""Writing content that holds tensors, as `container` reads it, and getting the tensors back."""

import json
import math
import re
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from asr_toolkit import __version__
from asr_toolkit.errors import UserError
from asr_toolkit.files import atomic_path_in_own_folder
from asr_toolkit.storage import container

_LONGEST_VALUE = 1 << 20  # bytes of JSON that stay in the header, which is limited to 100 MB
_RANDOM_FILLS = frozenset({"uniform_", "normal_", "kaiming_uniform_"})


def save(path: Path, kind: str, content: Mapping[str, Any]) -> None:
    header = {"format": f"asr_toolkit.{kind}", "version": container.FORMAT_VERSION}
    header["release"], parts = __version__, _Parts()
    for name, value in content.items():
        header[name] = parts.short(parts.marked(value, name), name)
    text = json.dumps(header | {"checksum": container.header_checksum(header)})
    try:
        with atomic_path_in_own_folder(path) as partial:
            save_file(parts.tensors, partial, {container.KEY: text})
    except (OSError, SafetensorError) as error:
        # Safetensors gives the cause only within its message.
        cause = getattr(error, "strerror", None) or re.sub(r".*error: | \(os .*", "", str(error))
        raise UserError(f"can't write {path}: {cause}. Earlier files are intact.") from None


def load(path: Path, kind: str) -> dict[str, Any]:
    return container.read(path, kind, _read_tensor)


def raw_bytes(tensor: Tensor) -> np.ndarray:
    """Also of types that NumPy lacks, such as bfloat16."""
    return tensor.cpu().contiguous().as_strided([tensor.numel()], [1]).view(torch.uint8).numpy()


def _checksum(tensor: Tensor) -> int:
    return zlib.crc32(raw_bytes(tensor), zlib.crc32(f"{tensor.dtype}{[*tensor.shape]}".encode()))


def _read_tensor(file: Any, name: str, checksum: int) -> Tensor:
    # Copied to memory that torch has aligned, since speed and rounding depend on that.
    if _checksum(tensor := file.get_tensor(name).clone()) != checksum:
        raise ValueError(name)
    return tensor


class _Parts:
    """Takes the tensors out of some content, and leaves strict JSON."""

    def __init__(self) -> None:
        self.tensors: dict[str, Tensor] = {}
        self._marks: dict[tuple[Any, ...], dict[str, Any]] = {}

    def marked(self, value: Any, place: str) -> Any:
        match value:
            case Tensor():
                return self._tensor(value, place.replace("weights/", "", 1))
            case float() if not math.isfinite(value):
                return {"$float": str(value)}
            case list() | tuple():
                items = [self.marked(item, f"{place}/{n}") for n, item in enumerate(value)]
                return items if isinstance(value, list) else {"$tuple": items}
            case dict():
                table = {key: self.marked(item, f"{place}/{key}") for key, item in value.items()}
                is_plain = all(isinstance(key, str) and key[:1] != "$" for key in table)
                return table if is_plain else {"$pairs": [*table.items()]}
        return value

    def short(self, value: Any, place: str) -> Any:
        """A long vocabulary or log goes among the tensors, as text."""
        if len(text := bytearray(json.dumps(value), "ascii")) <= _LONGEST_VALUE:
            return value
        self.tensors[name := f"{place}/json"] = torch.frombuffer(text, dtype=torch.uint8)
        return {"$json": name, "checksum": zlib.crc32(text)}

    def _tensor(self, tensor: Tensor, name: str) -> dict[str, Any]:
        """Tied weights are stored once, under the first of their names."""
        view = (tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride())
        if view not in self._marks or not tensor.numel():
            self.tensors[name] = tensor.detach().cpu().contiguous()
            self._marks[view] = {"$tensor": name, "checksum": _checksum(self.tensors[name])}
        return self._marks[view]


class _HollowWeights(TorchFunctionMode):
    """New weights get a shape and no values, so they take neither time nor memory."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__name__", "") in _RANDOM_FILLS:
            return args[0] if args else kwargs["tensor"]
        if func is torch.empty:
            kwargs = {**(kwargs or {}), "device": "meta"}
        return func(*args, **(kwargs or {}))


def hollow[Network: nn.Module](build: Callable[[], Network]) -> Network:
    """A network whose weights must all be assigned before it is used."""
    with _HollowWeights():
        return build()


def network_with[Network: nn.Module](
    weights: Mapping[str, Tensor], build: Callable[[], Network]
) -> Network:
    """A network for evaluation that holds these very tensors, in their stored precision."""
    network = hollow(build)
    network.load_state_dict(weights, assign=True)
    return network.eval()
