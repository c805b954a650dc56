"""Writing and reading feature matrices, which `feats.scp` and `data.json` name by location.

A location is `file.ark:offset` for the filetype `mat`, and `file.h5:key` for `hdf5`. That of
`sound` names audio, from which the matrix is computed.
"""

import io
import os
import re
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from asr_toolkit.errors import UserError
from asr_toolkit.features.ark import read_matrix, write_matrix
from asr_toolkit.features.fbank import fbank
from asr_toolkit.features.settings import StoreSettings
from asr_toolkit.features.sound import Sound
from asr_toolkit.files import atomic_path

SUFFIXES = {"mat": ".ark", "hdf5": ".h5", "sound": ".pcm"}

# Kaldi may add inclusive ranges of rows and columns: `file.ark:12[0:99]`, `file.ark:12[:,0:79]`.
_RANGE = r"(\d+:\d+|:)"
_ARK_LOCATION = re.compile(rf"(.*?)(?::(\d{{1,18}}))?(?:\[{_RANGE}(?:,{_RANGE})?\])?", re.DOTALL)
_BUFFER_BYTES = 1 << 20
_BEHIND_BYTES = 1 << 26


class _WrittenBehind(io.FileIO):
    """Goes to the disk while the next features are computed, and not all at the closing fsync.

    What has got there leaves the page cache, so a large dump doesn't push all else out of it.
    """

    def write(self, data: Any) -> int:
        if hasattr(os, "posix_fadvise"):
            start = max(0, self.tell() - _BEHIND_BYTES)
            os.posix_fadvise(self.fileno(), start, 0, os.POSIX_FADV_DONTNEED)
        return super().write(data)


@contextmanager
def open_store(path: Path, settings: StoreSettings) -> Iterator[Callable[[str, np.ndarray], str]]:
    """A function that stores a named matrix, and returns what follows `path:` in its location.

    The file appears only when the block succeeds.
    """
    with atomic_path(path) as partial:
        if settings.filetype == "hdf5":
            import h5py  # here, since it is slow to import and most dumps are arks

            with h5py.File(partial, "w", locking=False) as hdf5:

                def write_dataset(name: str, matrix: np.ndarray) -> str:
                    # In HDF5, a slash makes groups and "." is the group itself.
                    key = "%2E" if name == "." else quote(name, safe="")
                    compression = "gzip" if settings.compress and matrix.size else None
                    hdf5.create_dataset(key, data=matrix, compression=compression)
                    return key

                yield write_dataset
        else:
            with io.BufferedWriter(_WrittenBehind(partial, "w"), _BUFFER_BYTES) as ark:

                def write_entry(name: str, matrix: np.ndarray) -> str:
                    ark.write(name.encode() + b" ")
                    offset = ark.tell()
                    write_matrix(ark, matrix, settings.compress)
                    return str(offset)

                yield write_entry


class FeatureReader:
    """Reads matrices by location. Threads may share one. It never runs a command or unpickles."""

    def __init__(self, max_open_files: int = 64) -> None:
        self._max_open_files = max_open_files
        self._hdf5_files: OrderedDict[str, Any] = OrderedDict()  # least recently used first
        self._lock = threading.Lock()

    def read(self, location: str, filetype: str = "mat") -> np.ndarray:
        """A new float32 array (frames, bins). In an ark, a matrix with no frames has no bins."""
        if filetype not in SUFFIXES:
            raise UserError(
                f"{location}: filetype {filetype} can't be read, only mat, hdf5 and sound."
            )
        if location.rstrip().endswith("|"):
            raise UserError(
                f"{location}: features are never read from a command. "
                "Write them to an ark first, with Kaldi's copy-feats."
            )
        with _reading(location):
            if filetype == "sound":
                sound = Sound.parse(location)
                return fbank(sound.samples(), sound.fbank)
            matrix = self._read_hdf5(location) if filetype == "hdf5" else _read_ark(location)
            return np.array(matrix, dtype=np.float32, order="C")

    def close(self) -> None:
        with self._lock:
            while self._hdf5_files:
                self._hdf5_files.popitem()[1].close()

    def _read_hdf5(self, location: str) -> np.ndarray:
        import h5py

        with self._lock:
            path, key = self._split_hdf5(location)
            if path not in self._hdf5_files:
                if len(self._hdf5_files) >= self._max_open_files:
                    self._hdf5_files.popitem(last=False)[1].close()
                # No locking, which fails on many cluster file systems and is for writers.
                self._hdf5_files[path] = h5py.File(path, "r", locking=False)
            self._hdf5_files.move_to_end(path)
            dataset = self._hdf5_files[path].get(key)
            if not isinstance(dataset, h5py.Dataset) or dataset.ndim != 2:
                raise ValueError(f"the file has no matrix named {key}")
            return dataset[()]

    def _split_hdf5(self, location: str) -> tuple[str, str]:
        """Both the path and the key may hold colons, so the path is the prefix that is a file."""
        for colon in re.finditer(":", location):
            path = location[: colon.start()]
            if path in self._hdf5_files or Path(path).is_file():
                return path, location[colon.end() :]
        raise ValueError("No such file")


def read_samples(location: str, filetype: str) -> np.ndarray:
    """Mono float32 from -1 to 1 at the features' rate, whose `fbank` is exactly the features."""
    if filetype != "sound":
        raise UserError(
            f"{location} holds stored features, and audio is needed. "
            "Make the features and the manifest again with --filetype sound."
        )
    with _reading(location):
        return Sound.parse(location).samples()


@contextmanager
def _reading(location: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        cause = str(getattr(error, "strerror", None) or error).removesuffix(".")
        raise UserError(
            f"can't read the features at {location}: {cause}. "
            "If that file was moved or changed, make the dump and its manifest again."
        ) from None


def _read_ark(location: str) -> np.ndarray:
    match = _ARK_LOCATION.fullmatch(location)
    assert match  # every part but the path is optional
    path, offset, rows, columns = match.groups()
    # Opening costs microseconds, and leaves nothing for threads to share or to keep open.
    with Path(path).open("rb") as file:
        file.seek(int(offset or 0))
        return read_matrix(file)[_slice(rows), _slice(columns)]


def _slice(inclusive_range: str | None) -> slice:
    first, _, last = (inclusive_range or "").partition(":")
    return slice(int(first), int(last) + 1) if first else slice(None)
