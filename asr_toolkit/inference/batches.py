"""How many utterances are decoded together."""

from collections.abc import Iterator, Sequence

from asr_toolkit.inference.settings import BATCH_SIZE

# These bound a batch's memory. They grow with a --batchsize above the default, as for a GPU.
_FRAMES, _HYPOTHESES = 12_000, 640


def batch_slices(
    longest_first: Sequence[int], most: int, beam: int, frames: int = _FRAMES
) -> Iterator[slice]:
    """Of these lengths, at most so many utterances and padded frames at a time."""
    start, room = 0, max(1, most / BATCH_SIZE)
    most = min(most, int(room * _HYPOTHESES / beam))
    while start < len(longest_first):
        size = max(1, min(most, int(room * frames / max(1, longest_first[start]))))
        if size < (left := len(longest_first) - start) < 2 * size:
            size = (left + 1) // 2  # a small last batch would be slow for its size
        yield slice(start, start + size)
        start += size
