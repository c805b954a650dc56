"""Forced alignment against brute force."""

from itertools import combinations_with_replacement, compress, groupby, pairwise, product

import numpy as np
import pytest

from asr_toolkit.models.lengths import ctc_frames_needed
from asr_toolkit.search.alignment import (
    FILLER_COST,
    LINE_COST,
    TOKEN_COST,
    ctc_spans,
    emission_frames,
    share_words,
    spoken_words,
)


def random_log_probs(rng, frames, outputs=4):
    return np.log(rng.dirichlet(np.ones(outputs), frames))


def best_path(log_probs, tokens):
    """The score and the frames' tokens of the best CTC path, or -inf."""
    paths = product({0, *tokens}, repeat=len(log_probs))
    spelled = (p for p in paths if [token for token, _ in groupby(p) if token] == list(tokens))
    scored = ((log_probs[np.arange(len(path)), path].sum(), path) for path in spelled)
    return max(scored, default=(-np.inf, None))


@pytest.mark.parametrize("seed", range(40))
def test_ctc_spans_are_those_of_the_best_path(seed):
    rng = np.random.default_rng(seed)
    log_probs, tokens = random_log_probs(rng, rng.integers(1, 7)), rng.integers(1, 3, seed % 4)
    _, expected = best_path(log_probs, tokens)
    assert (expected is not None) == (ctc_frames_needed(tokens) <= len(log_probs))
    if expected is not None:
        path = np.zeros(len(log_probs), int)
        for token, start, end in zip(tokens, *ctc_spans(log_probs, tokens), strict=True):
            path[start:end] = token
        assert tuple(path) == expected


@pytest.mark.parametrize("seed", range(30))
def test_emission_frames_are_those_of_the_best_path(seed):
    rng = np.random.default_rng(seed)
    frames, count = rng.integers(1, 6), seed % 5
    blank, label = (
        -rng.exponential(size=(frames, count + 1)),
        -rng.exponential(size=(frames, count)),
    )

    def score(path):
        blanks = sum(blank[frame, sum(at <= frame for at in path)] for frame in range(frames))
        return blanks + sum(label[at, index] for index, at in enumerate(path))

    expected = max(combinations_with_replacement(range(frames), count), key=score)
    assert tuple(emission_frames(blank, label)) == expected


@pytest.mark.parametrize("seed", range(40))
def test_words_are_shared_as_well_as_by_trying_every_way(seed):
    rng = np.random.default_rng(seed)
    pieces = [random_log_probs(rng, rng.integers(1, 5)) for _ in range(3)]
    sizes = rng.integers(1, 3, rng.integers(1, 5))
    tokens, ends = rng.integers(1, 4, sizes.sum()), np.cumsum([0, *sizes])

    def score(counts):
        shares = (tokens[ends[first] : ends[end]] for first, end in pairwise([0, *counts]))
        return sum(best_path(piece, share)[0] for piece, share in zip(pieces, shares, strict=True))

    ways = [[*way, len(sizes)] for way in combinations_with_replacement(range(len(ends)), 2)]
    best = max(ways, key=score)
    found = share_words(pieces, tokens, np.array(list(pairwise(ends))))
    assert found == (best if score(best) > -np.inf else None)


def spikes(tokens, outputs=30):
    log_probs = np.full((2 * len(tokens) + 1, outputs), -9.0)
    log_probs[::2, 0] = log_probs[np.arange(1, len(log_probs), 2), tokens] = 0
    return log_probs


def test_a_gap_token_is_not_needed_at_a_cut():
    only = [spikes([token])[1:2] for token in (2, 3)]
    assert share_words(only, [2, 1, 3], np.array([[0, 1], [2, 3]])) == [1, 2]


def test_a_narrow_band_gets_past_speech_without_text_and_text_without_speech():
    rng = np.random.default_rng(0)
    lines = rng.integers(1, 30, (200, 8))
    heard = [*rng.integers(1, 30, (3, 8)), *lines[:100], *lines[101:]]
    words = np.array(list(pairwise(range(0, lines.size + 1, 2))))
    counts = share_words(map(spikes, heard), lines.ravel(), words, band=40)
    assert counts[3:100] == list(range(4, 392, 4))
    assert counts[106:] == list(range(420, 801, 4))


@pytest.mark.parametrize("seed", range(40))
def test_lines_are_left_out_as_well_as_by_trying_every_way(seed):
    rng = np.random.default_rng(seed)
    log_probs = np.maximum(4 * random_log_probs(rng, 5, outputs=3), -30)
    filler = np.maximum(log_probs[:, 0], log_probs.max(1) - FILLER_COST)
    lines = [rng.integers(1, 3, rng.integers(1, 3)).tolist() for _ in range(3)]

    def best(kept, now=0):
        """Of these lines in the frames from `now` on, with filler before, between and after."""
        if not kept:
            return filler[now:].sum()
        spans = ((a, b) for a in range(now, 5) for b in range(a + 1, 6))
        line, *rest = (lines[number] for number in kept)
        # A frame must lie between equal tokens, and where a line is left out.
        joins = bool(rest) and (line[-1] == rest[0][0] or kept[1] > kept[0] + 1)
        return max(
            (
                filler[now:a].sum()
                + best_path(log_probs[a:b], line)[0]
                + filler[b : b + joins].sum()
                + best(kept[1:], b + joins)
                for a, b in spans
            ),
            default=-np.inf,
        )

    def score(mask):
        costs = [LINE_COST + TOKEN_COST * len(line) for line in lines]
        return best(list(compress(range(3), mask))) - np.dot(costs, np.logical_not(mask))

    ends = np.cumsum([0, *map(len, lines)])
    found = spoken_words(log_probs, np.concatenate(lines), np.c_[ends[:-1], ends[1:]], range(4))
    assert score(found) == pytest.approx(max(map(score, product([False, True], repeat=3))))
