"""Kaldi's matrix formats. This is the only module that uses kaldiio, whose licence is restrictive.

kaldiio's loaders run commands and unpickle, so only its readers of binary matrices are called.
"""

import io
import struct
from typing import BinaryIO

import numpy as np
from kaldiio.compression_header import GlobalHeader, PerColHeader
from kaldiio.matio import read_matrix_or_vector, write_array

_BINARY_HEADERS = (b"\0BFM ", b"\0BDM ", b"\0BCM ", b"\0BCM2", b"\0BCM3")
_AUTOMATIC_COMPRESSION = 1  # what `copy-feats --compress=true` uses


def read_matrix(file: BinaryIO) -> np.ndarray:
    """The matrix, binary or text, at the file's position. Raises ValueError if there is none."""
    start = file.tell()
    header = file.read(5)
    file.seek(start)
    if header.lstrip().startswith(b"["):
        return _read_text_matrix(file)
    if header not in _BINARY_HEADERS:
        raise ValueError("no Kaldi matrix starts there")
    try:
        return _read_compressed(file) if header == b"\0BCM " else read_matrix_or_vector(file)
    except (AssertionError, IndexError, ValueError, struct.error, MemoryError, OverflowError):
        raise ValueError("the matrix is cut short or damaged") from None


def _read_compressed(file: BinaryIO) -> np.ndarray:
    """ESPnet's usual format. Expanding each column's 256 codes once is several times faster."""
    file.seek(5, io.SEEK_CUR)
    header = GlobalHeader.read(file)
    columns = PerColHeader.read(file, header)
    shape = header.cols, header.rows
    codes = np.frombuffer(file.read(header.cols * header.rows), np.uint8).reshape(shape)
    values = columns.char_to_float(np.arange(256))  # (columns, 256)
    return values.take(codes + 256 * np.arange(len(codes))[:, None]).T


def _read_text_matrix(file: BinaryIO) -> np.ndarray:
    # kaldiio takes a matrix whose first value has no decimal point for one of integers.
    lines = []
    for line in file:
        lines.append(line)
        if b"]" in line:
            body = b"".join(lines).strip().strip(b"[]")
            return np.loadtxt(io.BytesIO(body), ndmin=2) if body.strip() else np.empty((0, 0))
    raise ValueError("the matrix is cut short")


def write_matrix(file: BinaryIO, matrix: np.ndarray, compress: bool = False) -> None:
    if not matrix.size:  # Kaldi aborts on an empty matrix that isn't 0 x 0
        matrix, compress = matrix.reshape(0, 0), False
    write_array(file, matrix, compression_method=_AUTOMATIC_COMPRESSION if compress else None)
