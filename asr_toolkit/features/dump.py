"""A folder of features: `feats.scp`, and what `asrtk features` records beside it."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from asr_toolkit.errors import UserError, errors_of
from asr_toolkit.features.cmvn import stats_of
from asr_toolkit.features.settings import FeatureSettings, StoreSettings
from asr_toolkit.features.stores import FeatureReader
from asr_toolkit.files import read_json
from asr_toolkit.text.tables import read_table

RECORD_VERSION = 1
RECORD = "features.json"
INDEX = "feats.scp"
FRAME_COUNTS = "utt2num_frames"
UNREADABLE = "unreadable.txt"

_HDF5_LOCATION = re.compile(r"\.(h5|hdf5):")


def new_record(features: FeatureSettings, store: StoreSettings) -> dict[str, Any]:
    return {"version": RECORD_VERSION, "features": asdict(features), "store": asdict(store)}


def read_record(path: Path) -> dict[str, Any]:
    record = read_json(path)
    if not isinstance(record, dict) or record.get("version") != RECORD_VERSION:
        raise UserError(
            f"{path}: not a record of features in format version {RECORD_VERSION}. "
            "Run `asrtk features` again."
        )
    return record


class Dump:
    """The features of a folder, whether `asrtk features`, Kaldi or ESPnet made them."""

    def __init__(self, folder: Path) -> None:
        self.index = folder / INDEX
        if not self.index.is_file():
            raise UserError(
                f"there is no {self.index}. Run `asrtk features` (a recipe's stage 1) first, "
                "and after --part, run it with --merge."
            )
        self.locations = read_table(self.index)
        if not self.locations:
            raise UserError(f"{self.index} is empty. Run `asrtk features` again.")
        if self.index.resolve().with_name(RECORD).exists():
            folder = self.index.resolve().parent  # the index may be a link into another folder
        self._record = read_record(folder / RECORD) if (folder / RECORD).exists() else {}
        self._frame_counts = _optional_table(folder / FRAME_COUNTS)
        self._reader = FeatureReader()
        self.unreadable = _optional_table(folder / UNREADABLE)
        self.settings: dict[str, Any] | None = self._record.get("features")
        self.bins = self._find_bins()

    def location(self, name: str) -> str:
        """With an absolute path. As in Kaldi, a relative one starts at the working directory."""
        location = self.locations[name]
        return location if location.startswith("/") else f"{Path.cwd()}/{location}"

    def filetype(self, name: str) -> str:
        if self._record:
            return self._record["store"]["filetype"]
        return "hdf5" if _HDF5_LOCATION.search(self.locations[name]) else "mat"

    def frames(self, name: str) -> int:
        count = self._frame_counts.get(name, "")
        return int(count) if count.isdecimal() else len(self._read_alike(name))

    def stats(self) -> np.ndarray:
        """The CMVN statistics: those gathered during extraction, unless the index was cut since."""
        if self._record.get("utterances") == len(self.locations):
            return np.array(self._record["stats"])
        return np.asarray(sum(stats_of(self._read_alike(name)) for name in self.locations))

    def _read(self, name: str) -> np.ndarray:
        with errors_of(f"{self.index}: {name}"):
            return self._reader.read(self.locations[name], self.filetype(name))

    def _read_alike(self, name: str) -> np.ndarray:
        matrix = self._read(name)
        if len(matrix) and matrix.shape[1] != self.bins:
            raise UserError(
                f"{self.index}: {name} has {matrix.shape[1]} values a frame, and others have "
                f"{self.bins}. Make all the features with the same settings."
            )
        return matrix.reshape(-1, self.bins)

    def _find_bins(self) -> int:
        matrices = map(self._read, self.locations)
        found = next((matrix.shape[1] for matrix in matrices if matrix.size), None)
        if self.settings is None:
            if found is None:
                raise UserError(f"{self.index}: every matrix is empty. Make the features again.")
            return found
        if found not in (None, self.settings["n_mels"]):
            raise UserError(
                f"{self.index} has {found} values a frame, but {RECORD} beside it says "
                f"{self.settings['n_mels']}. If another program made these features, "
                f"delete {RECORD}."
            )
        return self.settings["n_mels"]


def _optional_table(path: Path) -> dict[str, str]:
    return read_table(path) if path.exists() else {}
