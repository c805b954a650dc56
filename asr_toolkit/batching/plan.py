"""Which utterances make each update, and which worker takes them.

The plan depends on the data, the settings and the seed, never on the number of workers. Each
worker derives all of it, so global counts and exact resuming need no communication.
"""

from collections.abc import Sequence

import numpy as np

from asr_toolkit.batching.settings import DEFAULT_BATCH_SIZE, BatchSettings


def make_batches(
    frames: np.ndarray, tokens: np.ndarray, bins: int, outputs: int, settings: BatchSettings
) -> list[np.ndarray]:
    """Group positions in `frames` by length, longest first. An oversized utterance goes alone."""
    order = np.argsort(-frames, kind="stable")
    frames, tokens = frames[order], tokens[order]
    kind = settings.batch_count
    max_bins = settings.batch_bins if kind in ("auto", "bin") else 0
    limits = settings.frame_limits if kind in ("auto", "frame") else (0, 0, 0)
    running_sums = [
        (limit, np.cumsum(sizes))
        for limit, sizes in zip(limits, (frames, tokens, frames + tokens), strict=True)
        if limit
    ]
    max_count = settings.batch_size if kind in ("auto", "seq") else 0
    if not (max_count or max_bins or running_sums):
        max_count = DEFAULT_BATCH_SIZE

    batches: list[np.ndarray] = []
    start = 0
    while start < len(order) and not 0 < settings.minibatches <= len(batches):
        size = len(order) - start
        if max_count:
            excess = max(frames[start] // settings.maxlen_in, tokens[start] // settings.maxlen_out)
            size = min(size, max_count // (1 + excess))
        for limit, sums in running_sums:
            before = sums[start - 1] if start else 0
            size = min(size, int(np.searchsorted(sums, before + limit, side="right")) - start)
        if max_bins:
            row = frames[start] * bins
            longest = np.maximum.accumulate(tokens[start : start + min(size, max_bins // row)])
            padded = (row + longest * outputs) * np.arange(1, len(longest) + 1)
            size = int(np.searchsorted(padded, max_bins, side="right"))
        batches.append(order[start : start + max(1, size)])
        start += len(batches[-1])
    return batches


def epoch_updates(
    batches: Sequence[np.ndarray], settings: BatchSettings, seed: int, epoch: int
) -> list[list[np.ndarray]]:
    """The batches of each update, for an epoch counted from 0. One update may have fewer.

    Neighbours are joined before shuffling, so N accumulated batches equal one N times as large.
    """
    size = settings.accum_grad
    updates = [list(batches[start : start + size]) for start in range(0, len(batches), size)]
    if settings.sortagrad == -1 or epoch < settings.sortagrad:
        return updates[::-1]
    return [
        updates[place] for place in np.random.default_rng([seed, epoch]).permutation(len(updates))
    ]


def shard(
    update: Sequence[np.ndarray], frames: np.ndarray, rank: int, workers: int
) -> list[list[int]]:
    """A worker's part of each batch; maybe nothing. Each utterance goes to the least loaded."""
    loads = [0] * workers
    pieces = []
    for batch in update:
        piece = []
        for number, work in zip(batch.tolist(), frames[batch].tolist(), strict=True):
            worker = loads.index(min(loads))
            loads[worker] += work
            if worker == rank:
                piece.append(number)
        if piece:
            pieces.append(piece)
    return pieces
