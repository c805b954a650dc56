import itertools
import math
import random
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny_models import OUTPUTS, SIZES, random_features, recognize, tiny_model

from asr_toolkit.models.batch import pad
from asr_toolkit.models.heads.ctc import ctc_losses
from asr_toolkit.search.settings import SearchSettings
from asr_toolkit.search.transducer import transducer_search

EOS = OUTPUTS - 1
WEIGHT = 0.6


@pytest.fixture(autouse=True, scope="module")
def no_gradients():
    with torch.no_grad():
        yield


def tiny_head(seed=0, blank_bias=2, **options):
    head = tiny_model(seed, 4, decoder="transducer", joint_dim=9, **options).transducer
    head.output.bias[0] += blank_bias
    return head


def random_frames(*lengths):
    return [torch.randn(length, SIZES["eprojs"], dtype=torch.float64) for length in lengths]


def whims(prefix):
    """Scores of both signs that depend on the whole prefix, and rubbish for the blank."""
    rng = random.Random(str(prefix))
    return [math.nan, *(rng.uniform(-3, 1) for _ in range(EOS))]


class PrefixScorer:
    def __init__(self, language, utterances, beam):
        self.language, self.prefixes = language, [[()] * beam] * utterances

    def next_scores(self):
        scores = [[self.language(prefix) for prefix in row] for row in self.prefixes]
        return torch.tensor(scores, dtype=torch.float64)

    def advance(self, parents, tokens):
        self.prefixes = [
            [row[parent] + (token,) * bool(token) for parent, token in zip(*moves, strict=True)]
            for row, *moves in zip(self.prefixes, parents.tolist(), tokens.tolist(), strict=True)
        ]

    def keep(self, rows):
        self.prefixes = [self.prefixes[row] for row in rows]


def search_all(head, frames, search, language=None):
    encoded = torch.nn.utils.rnn.pad_sequence(frames, batch_first=True, padding_value=9)
    scorers = [(WEIGHT, PrefixScorer(language, len(frames), search.beam_size))] if language else []
    found = transducer_search(head, encoded, torch.tensor([*map(len, frames)]), scorers, search)
    return [[(h.tokens, pytest.approx(h.score), h.capped) for h in best] for best in found]


def slow_joint(head, frames):
    """Each frame's log probabilities after a prefix, read from the start."""

    @cache
    def after(prefix):
        history = head.predict(torch.tensor([prefix], dtype=torch.long))[0, -1]
        return head.joint(head.frame_projection(frames), history).log_softmax(-1).tolist()

    return after


def slow_search(head, frames, search, language):
    after, last = slow_joint(head, frames), len(frames) - 1
    most = max(1, int((search.maxlenratio or 1) * len(frames)))
    live, ended = {((), 0): 0.0}, []
    while live:
        grown = {}
        for (prefix, time), score in live.items():
            sound = after(prefix)[time]
            fused = [WEIGHT * value for value in language(prefix)] if language else [0] * OUTPUTS
            moves = {}
            if time < last:
                moves[prefix, time + 1] = sound[0]
            elif len(prefix) >= int(search.minlenratio * len(frames)):
                moves[prefix, "end"] = sound[0] + fused[EOS]
            for token in range(1, EOS) if len(prefix) < most else ():
                moves[(*prefix, token), time] = sound[token] + fused[token] + search.penalty
            for key, gain in moves.items():
                grown[key] = np.logaddexp(grown.get(key, -math.inf), score + gain)
        best = sorted(grown, key=grown.get, reverse=True)[: search.beam_size]
        ended += [(key[0], grown[key], len(key[0]) == most) for key in best if key[1] == "end"]
        live = {key: grown[key] for key in best if key[1] != "end"}
    return sorted(ended, key=lambda one: -one[1])[: search.nbest]


@given(
    st.lists(st.integers(1, 12), min_size=1, max_size=3),
    st.builds(
        SearchSettings,
        beam_size=st.integers(1, 8),
        nbest=st.integers(1, 6),
        penalty=st.sampled_from([0.0, -0.5, 1.5]),
        maxlenratio=st.sampled_from([0.0, 0.5, 2.5]),
        minlenratio=st.sampled_from([0.0, 0.4]),
    ),
    st.sampled_from([None, whims]),
    st.sampled_from([{}, {"dlayers": 2}, {"dtype": "gru", "dlayers": 2}]),
    st.integers(0, 999),
)
@settings(derandomize=True, deadline=None, max_examples=80, database=None)
def test_batched_search_equals_one_hypothesis_at_a_time(lengths, search, language, options, seed):
    head, frames = tiny_head(seed, **options), random_frames(*lengths)
    expected = [slow_search(head, one, search, language) for one in frames]
    assert search_all(head, frames, search, language) == expected


@pytest.mark.parametrize("language", [None, whims])
def test_a_beam_that_prunes_nothing_gives_every_transcript_its_whole_probability(language):
    head, (frames,) = tiny_head(), random_frames(3)
    expected = []
    for tokens in (t for size in range(4) for t in itertools.product(range(1, EOS), repeat=size)):
        labels, counts = torch.tensor([tokens], dtype=torch.long), torch.tensor([len(tokens)])
        score = 0.3 * len(tokens) - float(head(frames[None], torch.tensor([3]), labels, counts))
        if language:
            score += WEIGHT * sum(language(tokens[:n])[t] for n, t in enumerate((*tokens, EOS)))
        expected.append((tokens, score, len(tokens) == 3))
    search = SearchSettings(beam_size=200, nbest=200, penalty=0.3)
    assert search_all(head, [frames], search, language) == [sorted(expected, key=lambda e: -e[1])]


def test_a_beam_of_one_takes_the_best_output_until_that_is_a_blank():
    bursts = set()
    for seed in range(6):
        head, (frames,) = tiny_head(seed), random_frames(30)
        head.history_projection.weight *= 3  # so that a token changes its mind
        after, tokens, score = slow_joint(head, frames), (), 0.0
        for time in range(30):
            before = len(tokens)
            while len(tokens) < 30 and (token := int(np.argmax(after(tokens)[time][:EOS]))):
                tokens, score = (*tokens, token), score + after(tokens)[time][token]
            score += after(tokens)[time][0]
            bursts.add(len(tokens) - before)
        found = search_all(head, [frames], SearchSettings(beam_size=1))
        assert found == [[(tokens, score, len(tokens) == 30)]]
    assert {0, 1, 2} <= bursts


@pytest.mark.parametrize("beam", [1, 4])
@pytest.mark.parametrize(
    ("favourite", "limits", "lengths", "capped"),
    [
        (3, {}, [5, 20], True),  # a model that never moves on
        (3, {"maxlenratio": 0.5}, [2, 10], True),
        (0, {"minlenratio": 0.4}, [2, 8], False),  # one that wants to say nothing
        (0, {}, [0, 0], False),
    ],
)
def test_length_limits_hold_for_each_utterance(beam, favourite, limits, lengths, capped):
    head = tiny_head()
    head.output.weight.zero_()
    head.output.bias[favourite] = 30
    found = search_all(head, random_frames(5, 20), SearchSettings(beam_size=beam, **limits))
    assert [(len(best[0]), best[2]) for (best,) in found] == [(n, capped) for n in lengths]


@pytest.mark.parametrize("beam", [1, 50])
def test_special_symbols_never_reach_the_output(beam):
    head = tiny_head(blank_bias=-5)
    head.output.bias[EOS] = 30
    found = search_all(head, random_frames(9, 1), SearchSettings(beam_size=beam, nbest=beam))
    tokens = {token for best in found for one in best for token in one[0]}
    assert tokens
    assert not {0, EOS} & tokens


def test_a_scorer_that_allows_no_end_still_leaves_a_hypothesis():
    def only_two_threes(prefix):
        return [0 if token == 3 and len(prefix) < 2 else -math.inf for token in range(OUTPUTS)]

    ((best,),) = search_all(tiny_head(), random_frames(6), SearchSettings(), only_two_threes)
    assert (best[0], best[2]) == ((3, 3), True)


def test_frames_that_are_not_finite_end_the_search_and_spare_their_batch_mates():
    head, (good, bad) = tiny_head(), random_frames(8, 8)
    bad[3] = math.nan
    sound, (spoilt,) = search_all(head, [good, bad], SearchSettings())
    assert sound == slow_search(head, good, SearchSettings(), None)
    assert spoilt[2]


def test_a_ctc_head_ranks_the_beam_again():
    model, features = tiny_model(0, 4, decoder="transducer"), random_features(60, 30)
    model.transducer.output.bias[0] += 4
    search = SearchSettings(beam_size=6, nbest=3, ctc_weight=0.4, penalty=0.2)
    first = recognize(model, features, replace(search, ctc_weight=0.0, nbest=6))
    found = recognize(model, features, search)
    for one, before, after in zip(features, first, found, strict=True):
        encoded, frames = model.encode(*pad([one], model.device))
        expected = []
        for h in before:
            labels = pad([np.array(h.tokens, dtype=np.int64)], model.device)
            ctc = 0.2 * len(h.tokens) - float(ctc_losses(model.ctc(encoded), frames, *labels))
            expected.append((h.tokens, 0.6 * h.score + 0.4 * ctc))
        expected.sort(key=lambda pair: -pair[1])
        assert [(h.tokens, pytest.approx(h.score)) for h in after] == expected[:3]
    assert [best[0].tokens for best in found] != [best[0].tokens for best in first]


def test_hypotheses_too_long_for_ctc_keep_the_transducers_ranking():
    model, features = tiny_model(0, 4, decoder="transducer"), random_features(12)
    search = SearchSettings(beam_size=3, nbest=3, maxlenratio=3, penalty=50)
    found = recognize(model, features, search)
    assert found == recognize(model, features, replace(search, ctc_weight=0.0))
    assert len(found[0][0].tokens) == 9
