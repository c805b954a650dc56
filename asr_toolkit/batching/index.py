"""A manifest as flat arrays: built once, cached beside it, and mapped by every worker."""

import hashlib
import json
from array import array
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from asr_toolkit.batching.manifest import Entry, read_entries
from asr_toolkit.errors import UserError
from asr_toolkit.files import atomic_path
from asr_toolkit.models.lengths import ctc_frames_needed

_LAYOUT = 2
MAX_OUTPUTS = 1_000_000

Row = tuple[Entry, list[int]]  # with its token ids


class Index:
    """Utterances are numbered in the manifest's order."""

    def __init__(self, path: Path, arrays: list[np.ndarray]) -> None:
        self.path = path
        facts, table, self._labels, self._names = arrays
        self.frames, self.label_counts, self.ctc_frames, name_sizes = np.array(table.T, order="C")
        self._label_ends, self._name_ends = self.label_counts.cumsum(), name_sizes.cumsum()
        details = json.loads(facts.tobytes())
        self.bins: int = details["bins"]
        self.outputs: int | None = details["outputs"]  # as the manifest states it
        self.token_counts: list[int] = details["token_counts"]  # by id
        self.fingerprint: str = details["fingerprint"]  # of all but where the features lie
        self._source: list[int] = details["source"]

    def __len__(self) -> int:
        return len(self.frames)

    def labels(self, number: int) -> np.ndarray:
        end = self._label_ends[number]
        return self._labels[end - self.label_counts[number] : end].astype(np.int64)

    def source(self, number: int) -> list[str]:
        """An utterance's id, filetype and feature location."""
        start = self._name_ends[number - 1] if number else 0
        return self._names[start : self._name_ends[number]].tobytes().decode().split("\0", 2)

    def id(self, number: int) -> str:
        return self.source(number)[0]

    def first_with_token_from(self, lowest: int) -> str:
        """The id of the first utterance that holds a token id of `lowest` or more."""
        position = np.argmax(self._labels >= lowest)
        return self.id(int(np.searchsorted(self._label_ends, position, side="right")))

    @classmethod
    def open(cls, path: Path) -> "Index":
        return cls.cached(path, path.with_name(f".{path.name}.index"), [path], _manifest_rows(path))

    @classmethod
    def cached(cls, path: Path, cache: Path, files: list[Path], rows: Iterable[Row]) -> "Index":
        """`rows` come from `files`, and are only read if those have changed. `path` names them."""
        source = [_LAYOUT]
        for status in map(Path.stat, files):
            source += [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        with suppress(OSError, ValueError, EOFError, KeyError):  # no cache, or a damaged one
            index = cls(path, _map_arrays(cache))
            if index._source == source:
                return index
        arrays = _build(rows, source)
        # A read-only dump is indexed again at each start.
        with suppress(OSError), atomic_path(cache) as partial, partial.open("wb") as stream:
            for values in arrays:
                np.lib.format.write_array(stream, values, version=(1, 0))
        return cls(path, arrays)


def _map_arrays(cache: Path) -> list[np.ndarray]:
    whole = np.asarray(np.memmap(cache, mode="r"))
    arrays = []
    with cache.open("rb") as stream:
        while stream.tell() < len(whole):
            np.lib.format.read_magic(stream)
            shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
            values = np.frombuffer(whole, dtype, int(np.prod(shape)), stream.tell())
            arrays.append(values.reshape(shape))
            stream.seek(values.nbytes, 1)
    return arrays


def _token_ids(path: Path, entry: Entry) -> list[int]:
    try:
        ids = list(map(int, entry.reference["tokenid"].split()))
    except (KeyError, AttributeError, ValueError):
        raise UserError(f"{path}: utterance {entry.id} has no tokenid to train on.") from None
    if ids and not 0 < min(ids) <= max(ids) < MAX_OUTPUTS:
        raise UserError(
            f"{path}: utterance {entry.id} has a token id outside 1 to {MAX_OUTPUTS - 1}. "
            "0 is CTC's blank."
        )
    return ids


def _manifest_rows(path: Path) -> Iterator[Row]:
    bins = None
    for entry in read_entries(path):
        if entry.frames and entry.bins != (bins := bins or entry.bins):
            raise UserError(
                f"{path}: utterance {entry.id} has {entry.bins} values a frame, and earlier ones "
                f"have {bins}. Make all features with the same settings."
            )
        yield entry, _token_ids(path, entry)


def _build(rows: Iterable[Row], source: list[int]) -> list[np.ndarray]:
    table, labels, names, digest = array("q"), array("i"), bytearray(), hashlib.sha256()
    bins = outputs = None
    for entry, ids in rows:
        bins = bins or (entry.bins if entry.frames else None)
        name = f"{entry.id}\0{entry.filetype}\0{entry.location}".encode()
        table.extend((entry.frames, len(ids), ctc_frames_needed(ids), len(name)))
        labels.extend(ids)
        names += name
        digest.update(f"{entry.id} {entry.frames} {len(ids)}\n".encode())
        outputs = outputs or entry.reference.get("shape", [None])[-1]
    digest.update(labels)
    label_array = np.frombuffer(labels, np.int32)
    counts = np.zeros(label_array.max(initial=0) + 1, np.int64)
    np.add.at(counts, label_array, 1)  # bincount would copy the labels at twice their size
    details = {
        "bins": bins or 0,
        "outputs": outputs,
        "token_counts": counts.tolist(),
        "fingerprint": digest.hexdigest(),
        "source": source,
    }
    return [
        np.frombuffer(json.dumps(details).encode(), np.uint8),
        np.frombuffer(table, np.int64).reshape(-1, 4),
        label_array,
        np.frombuffer(names, np.uint8),
    ]
