"""Aligning hypotheses with references exactly as sclite does.

sclite charges 4 for a substitution and 3 for an insertion or a deletion. The cheapest alignment
is thus the one that gains most, at 3 a match and 1 a substitution. Equally cheap ones can hold
different numbers of errors, so ties must fall as in sclite too, which kaldialign's don't.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

Pair = tuple[Sequence[str], Sequence[str]]  # a reference's symbols and a hypothesis's

_BATCH_CELLS = 1 << 21


def align(pairs: Sequence[Pair]) -> list[str]:
    """For each pair, a letter a step: Correct, Substitution, Deletion or Insertion."""
    steps = ["C" * len(reference) for reference, _ in pairs]
    for batch in _batches(pairs):
        for index, found in zip(batch, _align_batch([pairs[i] for i in batch]), strict=True):
            steps[index] = found
    return steps


def _batches(pairs: Sequence[Pair]) -> Iterator[list[int]]:
    """The indices of pairs that differ, grouped by length."""
    sizes = {i: max(map(len, pair)) for i, pair in enumerate(pairs) if pair[0] != pair[1]}
    batch: list[int] = []
    for index in sorted(sizes, key=sizes.__getitem__):
        if batch and (len(batch) + 1) * (sizes[index] + 1) ** 2 > _BATCH_CELLS:
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def _align_batch(pairs: Sequence[Pair]) -> list[str]:
    codes: dict[str, int] = defaultdict(count().__next__)
    references, row = _encode([reference for reference, _ in pairs], codes)
    hypotheses, column = _encode([hypothesis for _, hypothesis in pairs], codes)
    length = references.shape[1] - 1

    # The table of gains is (reference + 1, pairs, hypothesis + 1). Of a large one, only each
    # block's first row is kept, and the block is computed again on the way back.
    block_rows = max(1, math.isqrt(length), _BATCH_CELLS // hypotheses.size)
    starts = range(0, max(1, length), block_rows)
    table = np.zeros((min(block_rows, length) + 1, *hypotheses.shape), np.int32)
    first_rows = [table[0].copy()]
    for start in starts[:-1]:
        _fill(table, first_rows[-1], references[:, start + 1 : start + 1 + block_rows], hypotheses)
        first_rows.append(table[-1].copy())

    steps = np.zeros((len(pairs), length + hypotheses.shape[1]), np.uint8)
    for start in reversed(starts):
        _fill(
            table, first_rows.pop(), references[:, start + 1 : start + 1 + block_rows], hypotheses
        )
        while len(active := np.flatnonzero(row > start)):
            i, j = row[active], column[active]
            here, same = table[i - start, active, j], references[active, i] == hypotheses[active, j]
            # From the end backwards, sclite prefers a pair, then an insertion, then a deletion.
            paired = (j > 0) & (here == table[i - start - 1, active, j - 1] + 1 + 2 * same)
            inserted = (j > 0) & ~paired & (here == table[i - start, active, j - 1])
            steps[active, i + j] = np.where(
                paired, np.where(same, ord("C"), ord("S")), np.where(inserted, ord("I"), ord("D"))
            )
            row[active] -= ~inserted
            column[active] -= paired | inserted
    return [
        "I" * leading + letters.tobytes().replace(b"\0", b"").decode()
        for leading, letters in zip(column.tolist(), steps, strict=True)
    ]


def _encode(
    sequences: Sequence[Sequence[str]], codes: dict[str, int]
) -> tuple[np.ndarray, np.ndarray]:
    """The symbols' codes from column 1 on, padded to (sequences, longest + 1), and the lengths."""
    lengths = np.array([len(sequence) for sequence in sequences])
    encoded = np.zeros((len(sequences), lengths.max() + 1), np.int32)
    for target, sequence in zip(encoded, sequences, strict=True):
        target[1 : len(sequence) + 1] = list(map(codes.__getitem__, sequence))
    return encoded, lengths


def _fill(
    table: np.ndarray, first_row: np.ndarray, references: np.ndarray, hypotheses: np.ndarray
) -> None:
    """Compute the row that follows `first_row` for each of the (pairs, rows) reference symbols."""
    table[0] = first_row
    for index, symbols in enumerate(references.T):
        above, gains = table[index], table[index + 1]
        step = (hypotheses[:, 1:] == symbols[:, None]).view(np.int8)
        np.add(above[:, :-1], step + step + 1, out=gains[:, 1:])
        np.maximum(gains, above, out=gains)
        np.maximum.accumulate(gains, axis=1, out=gains)
