"""Reading the safetensors files that hold models and snapshots. Nothing from a file is run.

The content is JSON in the header. What JSON lacks is written there as a *mark*, an object with one
of the keys in `_content`. Only a caller that asks for tensors needs torch.
"""

import json
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from asr_toolkit.errors import UserError
from asr_toolkit.storage import migration

FORMAT_VERSION = 2
KEY = "asr_toolkit"  # the only one in the metadata, since safetensors writes them in random order

TensorReader = Callable[[Any, str, int], Any]  # from the open file, a name and a checksum


class DamagedFileError(UserError):
    """The file is cut short, altered, or not one of ours."""

    def __init__(self, path: Path, kind: str) -> None:
        super().__init__(f"{path} is damaged, or is not an asr_toolkit {kind}.{_hint(kind)}")


def header_checksum(header: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(header).encode())


def read(path: Path, kind: str, read_tensor: TensorReader | None = None) -> dict[str, Any]:
    """A file's content, in today's form. Without `read_tensor`, only its plain values count."""
    is_old = migration.is_archive(path)
    try:
        if not is_old:
            # Not mapped, or overwriting the file would change a model that is in use.
            with safe_open(path, "pt" if read_tensor else "numpy", backend="pread") as file:
                header = json.loads(file.metadata()[KEY])
                if header.pop("checksum") != header_checksum(header):
                    raise DamagedFileError(path, kind)
                _check_format(path, header, kind)
                return _content(file, read_tensor)
        content = migration.read_archive(path)
    except (UserError, MemoryError, ImportError, FileNotFoundError):
        raise
    except Exception:  # a damaged file raises errors of many kinds
        raise DamagedFileError(path, kind) from None
    _check_format(path, content, kind)
    return migration.upgraded(content, kind)


def release_of(path: Path) -> str | None:
    """The release that wrote a file, if the file says."""
    with suppress(SafetensorError, KeyError, TypeError, ValueError):
        return json.loads(safe_open(path, "numpy").metadata()[KEY])["release"]
    return None


def _content(file: Any, read_tensor: TensorReader | None) -> dict[str, Any]:
    tensors: dict[str, Any] = {}  # so that tied weights stay one

    def unmarked(value: dict[str, Any]) -> Any:
        match value:
            case {"$tensor": name, "checksum": checksum}:
                if read_tensor and name not in tensors:
                    tensors[name] = read_tensor(file, name, checksum)
                return tensors.get(name)
            case {"$json": name, "checksum": checksum}:
                stored = file.get_tensor(name)
                text = bytes(stored.numpy() if read_tensor else stored)
                if zlib.crc32(text) != checksum:
                    raise ValueError(name)
                return json.loads(text, object_hook=unmarked)
            case {"$float": text}:
                return float(text)
            case {"$tuple": items}:
                return tuple(items)
            case {"$pairs": pairs}:
                return dict(pairs)
        return value

    return json.loads(file.metadata()[KEY], object_hook=unmarked)


def _check_format(path: Path, header: Any, kind: str) -> None:
    found = header.get("format") if isinstance(header, dict) else None
    if found != f"asr_toolkit.{kind}":
        actual = f" It is an {found.replace('.', ' ')}." if isinstance(found, str) else _hint(kind)
        raise UserError(f"{path} is not an asr_toolkit {kind}.{actual}")
    if header["version"] > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {header['version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade asr_toolkit to {header.get('release', 'a later one')}."
        )


def _hint(kind: str) -> str:
    return " If it is ESPnet's, see `asrtk import-espnet`." * kind.endswith("model")
