from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asr_toolkit.batching.plan import epoch_updates, make_batches, shard
from asr_toolkit.batching.settings import BatchSettings

BINS, OUTPUTS = 4, 6
sizes = st.lists(st.tuples(st.integers(1, 300), st.integers(0, 30)), min_size=1, max_size=60)
limit = st.just(0) | st.integers(1, 900)
batch_settings = st.builds(
    BatchSettings,
    batch_size=st.integers(0, 12),
    maxlen_in=st.integers(50, 400),
    maxlen_out=st.integers(5, 40),
    batch_frames_in=limit,
    batch_frames_out=limit,
    batch_frames_inout=limit,
    batch_bins=st.just(0) | st.integers(1, 9000),
    accum_grad=st.integers(1, 4),
    sortagrad=st.integers(-1, 2),
)
quick = settings(derandomize=True, deadline=None, max_examples=200, database=None)


def batch_sizes(frames, tokens=None, **options):
    frames = np.array(frames)
    tokens = np.array(tokens or [1] * len(frames))
    return [len(b) for b in make_batches(frames, tokens, BINS, OUTPUTS, BatchSettings(**options))]


@given(sizes, batch_settings, st.integers(0, 3), st.data())
@quick
def test_each_utterance_comes_once_an_epoch_across_a_resume(sizes, options, epoch, data):
    frames, tokens = np.array(sizes).T

    def plan():  # as each worker derives it, on its own
        return epoch_updates(
            make_batches(frames, tokens, BINS, OUTPUTS, options), options, 7, epoch
        )

    resume_at, seen = data.draw(st.integers(0, len(plan()))), []
    for stretch in (slice(resume_at), slice(resume_at, None)):
        workers = data.draw(st.integers(1, 9))
        for rank in range(workers):
            for update in plan()[stretch]:
                seen += [n for piece in shard(update, frames, rank, workers) for n in piece]
    assert sorted(seen) == list(range(len(sizes)))


@given(sizes, batch_settings)
@quick
def test_batches_are_as_large_as_every_limit_allows(sizes, options):
    frames, tokens = np.array(sizes).T
    others = (*options.frame_limits, options.batch_bins)
    count = options.batch_size or (0 if any(others) else 16)

    def fits(batch):
        f, t = frames[batch], tokens[batch]
        padded = len(batch) * (f.max() * BINS + t.max() * OUTPUTS)
        used = (f.sum(), t.sum(), f.sum() + t.sum(), padded)
        shrink = 1 + max(f[0] // options.maxlen_in, t[0] // options.maxlen_out)
        within = all(not most or size <= most for size, most in zip(used, others, strict=True))
        return within and (not count or len(batch) <= count // shrink)

    batches = make_batches(frames, tokens, BINS, OUTPUTS, options)
    assert all(len(batch) == 1 or fits(batch) for batch in batches)
    assert not any(fits([*a, b[0]]) for a, b in pairwise(batches))


@given(sizes, batch_settings, st.integers(1, 6))
@quick
def test_shards_differ_by_at_most_one_utterances_work(sizes, options, workers):
    frames, tokens = np.array(sizes).T
    for update in epoch_updates(
        make_batches(frames, tokens, BINS, OUTPUTS, options), options, 0, 0
    ):
        shards = [shard(update, frames, rank, workers) for rank in range(workers)]
        loads = [sum(frames[piece].sum() for piece in pieces) for pieces in shards]
        assert max(loads) - min(loads) <= frames[np.concatenate(update)].max()


@given(sizes, st.integers(1, 5), st.integers(1, 5), st.integers(-1, 1))
@quick
def test_accumulated_batches_equal_one_larger_batch(sizes, size, accumulated, sortagrad):
    frames, tokens = np.array(sizes).T

    def updates(**options):
        options = BatchSettings(sortagrad=sortagrad, **options)
        batches = make_batches(frames, tokens, BINS, OUTPUTS, options)
        return [np.concatenate(u).tolist() for u in epoch_updates(batches, options, 3, 0)]

    assert updates(batch_size=size, accum_grad=accumulated) == updates(
        batch_size=size * accumulated
    )


def test_shards_are_balanced_by_work_and_not_by_count():
    frames, update = np.array([300, 100, 100, 100]), [np.arange(4)]
    assert [shard(update, frames, rank, 2) for rank in (0, 1)] == [[[0]], [[1, 2, 3]]]


def test_long_utterances_shrink_batches_and_are_not_dropped():
    assert batch_sizes([1700] * 4 + [900] * 6 + [100] * 13, batch_size=12) == [4, 6, 12, 1]
    assert batch_sizes([100] * 4, [400] * 4, batch_size=9) == [3, 1]


@pytest.mark.parametrize(("kind", "size"), [("auto", 2), ("seq", 6), ("frame", 3), ("bin", 2)])
def test_batch_count_picks_the_limit(kind, size):
    limits = {"batch_size": 6, "batch_frames_in": 30, "batch_bins": 92}
    assert batch_sizes([10] * 6, batch_count=kind, **limits)[0] == size


def test_minibatches_cuts_the_plan():
    assert batch_sizes([10] * 9, batch_size=2, minibatches=3) == [2, 2, 2]


def test_sortagrad_goes_from_short_to_long_and_then_shuffles():
    frames, options = np.arange(1, 31), BatchSettings(batch_size=1, sortagrad=2)
    batches = make_batches(frames, frames * 0, BINS, OUTPUTS, options)

    def order(seed, epoch):
        return tuple(int(u[0][0]) for u in epoch_updates(batches, options, seed, epoch))

    assert order(1, 0) == order(1, 1) == tuple(range(30))
    assert len({order(1, 1), order(1, 2), order(1, 3), order(2, 2)}) == 4
