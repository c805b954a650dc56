import pytest

from asr_toolkit.inference.batches import batch_slices


@pytest.mark.parametrize(
    ("frames", "count", "batchsize", "beam", "sizes"),
    [
        (100, 96, 32, 10, [32, 32, 32]),
        (100, 66, 32, 10, [32, 17, 17]),  # no small last batch
        (100, 32, 32, 40, [16, 16]),
        (1000, 24, 32, 10, [12, 12]),
        (1000, 48, 64, 10, [24, 24]),  # a larger --batchsize raises the bounds
        (1000, 8, 4, 10, [4, 4]),  # and a smaller one doesn't lower them
        (30_000, 2, 32, 1000, [1, 1]),
        (0, 2, 0, 10, [1, 1]),
    ],
)
def test_a_batch_is_bounded_in_frames_and_hypotheses(frames, count, batchsize, beam, sizes):
    entries = list(range(count))
    groups = [entries[part] for part in batch_slices([frames] * count, batchsize, beam)]
    assert list(map(len, groups)) == sizes
    assert [entry for group in groups for entry in group] == entries
