"""Encoder output that is needed again, kept in a file so that memory holds one batch at a time."""

from collections.abc import Iterator
from typing import IO

import numpy as np
import torch
from torch import Tensor


class EncodedBatches[Label]:
    """Add them all, and then go through them any number of times."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._batches: list[tuple[Label, torch.device, Tensor]] = []

    def add(self, label: Label, encoded: Tensor, lengths: Tensor) -> None:
        np.save(self._file, encoded.cpu().numpy())
        self._batches.append((label, encoded.device, lengths))

    def __iter__(self) -> Iterator[tuple[Label, Tensor, Tensor]]:
        self._file.seek(0)
        for label, device, lengths in self._batches:
            yield label, torch.from_numpy(np.load(self._file)).to(device), lengths
