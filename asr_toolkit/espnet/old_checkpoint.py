"""Checkpoints from before torch 1.6, which torch now reads only by running what they hold.

The file is five pickles: a magic number, a version, the machine, the content, and the keys of its
storages. Each storage follows, as its length and its values.
"""

import os
import pickle
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, BinaryIO

import torch
from torch import Tensor

_MAGIC, _VERSION = 0x1950A86A20F9469CFC6C, 1001
_STORAGE_TYPES = {
    "torch.HalfStorage": torch.float16,
    "torch.FloatStorage": torch.float32,
    "torch.DoubleStorage": torch.float64,
    "torch.ByteStorage": torch.uint8,
    "torch.IntStorage": torch.int32,
    "torch.LongStorage": torch.int64,
    "torch.BoolStorage": torch.bool,
}


class _Reader(pickle.Unpickler):
    """Knows tensors and dictionaries. No name in the file is ever imported."""

    def __init__(self, stream: BinaryIO, stand_ins: Mapping[str, type]) -> None:
        super().__init__(stream, encoding="latin-1")  # Python 2 wrote arrays' bytes as text
        self.storages: dict[str, Tensor] = {}
        self._bytes_left = os.fstat(stream.fileno()).st_size
        self._known = {
            **stand_ins,
            **_STORAGE_TYPES,
            "collections.OrderedDict": OrderedDict,
            "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
            "torch._utils._rebuild_tensor_v2": lambda storage, offset, size, stride, *_: (
                Tensor.as_strided(storage, size, stride, offset)
            ),
        }

    def find_class(self, module: str, name: str) -> Any:
        if (wanted := f"{module}.{name}") not in self._known:
            raise pickle.UnpicklingError(f"GLOBAL {wanted} is not allowed")
        return self._known[wanted]

    def persistent_load(self, pid: Any) -> Tensor:
        """An empty storage, which the tensors view until its values are read."""
        _, dtype, key, _, count, view = pid
        if key not in self.storages:
            self._bytes_left -= count * dtype.itemsize
            if view is not None or count < 0 or self._bytes_left < 0:
                raise pickle.UnpicklingError(f"storage {key} is not in the file")
            self.storages[key] = torch.zeros(count, dtype=dtype, device="cpu")
        return self.storages[key]


def read_old_checkpoint(stream: BinaryIO, stand_ins: Mapping[str, type]) -> Any:
    """`stand_ins` takes the place of other classes and functions that the file may name."""
    magic, version, machine, reader, last = (_Reader(stream, stand_ins) for _ in range(5))
    if (magic.load(), version.load()) != (_MAGIC, _VERSION):
        raise pickle.UnpicklingError("it is not torch's")
    machine.load()
    content, keys = reader.load(), last.load()
    if sorted(keys) != sorted(reader.storages):
        raise pickle.UnpicklingError("a storage is missing")
    for key in keys:
        storage = reader.storages[key]
        count, values = stream.read(8), stream.read(storage.nbytes)
        if count != len(storage).to_bytes(8, "little") or len(values) != storage.nbytes:
            raise pickle.UnpicklingError(f"storage {key} is cut short")
        storage.numpy().data.cast("B")[:] = values
    return content
