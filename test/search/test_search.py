import itertools
import math
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from language_references import (
    CHARACTERS,
    WORDS,
    arpa_text,
    hotword_reference,
    ngram_probability,
    random_lm,
    random_ngrams,
    rnn_probability,
    token_reference,
    word_reference,
)
from tiny_models import OUTPUTS, random_features, recognize, tiny_model

from asr_toolkit.errors import UserError
from asr_toolkit.models.heads.settings import ATTENTION_TYPES
from asr_toolkit.ngrams.arpa import read_arpa
from asr_toolkit.search.candidates import best_tokens
from asr_toolkit.search.encoding import encode
from asr_toolkit.search.fusion import Fusion
from asr_toolkit.search.hotwords import Hotwords
from asr_toolkit.search.rnn_lm import RnnPredictor
from asr_toolkit.search.settings import SearchSettings
from asr_toolkit.search.spelling import Spelling
from asr_toolkit.search.word_lm import SpelledWords

EOS = OUTPUTS - 1
MODES = ("beam", "greedy", "rescore")


class SlowScores:
    """Scores one whole hypothesis at a time, from scratch, with loops."""

    def __init__(self, model, features, references=None):
        self.model, self.references = model, references or {}
        self.encoded = model.encode(torch.from_numpy(features)[None], torch.tensor([len(features)]))
        self.frames = int(self.encoded[1])
        self.probs = model.ctc(self.encoded[0])[0].exp().tolist()

    def attention_next(self, prefix):
        logits, _ = self.model.decoder(*self.encoded, torch.tensor([prefix], dtype=torch.long))
        return logits[0].log_softmax(1).tolist()

    def attention(self, tokens):
        rows = self.attention_next(tokens[:-1])
        return sum(row[token] for row, token in zip(rows, tokens, strict=True))

    def ctc(self, tokens):
        in_token, in_blank = [0.0] * (self.frames + 1), [1.0]
        for frame in self.probs:
            in_blank.append(in_blank[-1] * frame[0])
        for last, token in itertools.pairwise([None, *tokens]):
            if token == EOS:
                total = in_token[-1] + in_blank[-1]
                break
            total, new_token, new_blank = 0.0, [0.0], [0.0]
            for t, frame in enumerate(self.probs):
                entering = in_blank[t] + (in_token[t] if token != last else 0)
                total += entering * frame[token]
                new_blank.append((new_blank[t] + new_token[t]) * frame[0])
                new_token.append((new_token[t] + entering) * frame[token])
            in_token, in_blank = new_token, new_blank
        return math.log(total) if total else -math.inf

    def joint(self, tokens, search):
        weight = search.ctc_weight
        ctc = weight * self.ctc(tokens) if weight else 0
        attention = (1 - weight) * self.attention(tokens) if weight < 1 else 0
        language = sum(self.language(name, tokens, search) for name in self.references)
        return ctc + attention + language + search.penalty * len(tokens)

    def language(self, name, tokens, search):
        return getattr(search, name) * self.references[name](tokens) if self.references else 0

    def ranks(self, prefix, search):
        """What picks the candidates: attention and phrases."""
        return [
            (1 - search.ctc_weight) * score
            + self.language("hotword_weight", (*prefix, token), search)
            for token, score in enumerate(self.attention_next(prefix)[-1])
        ]


def slow_search(scores, search):
    """No batching and no shortcuts: it goes on until the beam is empty or the end is detected."""
    most = max(1, int((search.maxlenratio or 1) * scores.frames))
    live, ended = [((), 0.0)], []
    for step in range(most):
        grown = []
        for prefix, _ in live:
            tokens = list(range(1, OUTPUTS - (step < int(search.minlenratio * scores.frames))))
            if 0 < search.ctc_weight < 1:
                tokens.sort(key=scores.ranks(prefix, search).__getitem__, reverse=True)
                del tokens[int(1.5 * search.beam_size) :]
            grown += [((*prefix, t), scores.joint((*prefix, t), search)) for t in tokens]
        best = sorted((g for g in grown if g[1] > -math.inf), key=lambda g: -g[1])
        if not best:
            ended = ended or live
        del best[search.beam_size :]
        ended += [one for one in best if one[0][-1] == EOS or step == most - 1]
        live = [one for one in best if one[0][-1] != EOS]
        by_length = [[s for t, s in ended if len(t) == step - back] for back in (1, 2, 3)]
        if not live or (
            not search.maxlenratio
            and all(group and max(group) < max(s for _, s in ended) - 10 for group in by_length)
        ):
            break
    return sorted(ended, key=lambda one: -one[1])[: search.nbest]


def described(hypotheses):
    return [((*h.tokens, *[EOS] * (not h.capped)), pytest.approx(h.score)) for h in hypotheses]


@given(
    st.lists(st.integers(4, 30), min_size=1, max_size=3),
    st.builds(
        SearchSettings,
        beam_size=st.integers(1, 4),
        nbest=st.integers(1, 4),
        ctc_weight=st.sampled_from([0.0, 0.3, 0.7, 1.0]),
        penalty=st.sampled_from([0.0, -0.5, 1.5]),
        maxlenratio=st.sampled_from([0.0, 0.5, 1.5]),
        minlenratio=st.sampled_from([0.0, 0.3]),
    ),
    st.integers(0, 999),
)
@settings(derandomize=True, deadline=None, max_examples=60, database=None)
def test_batched_search_equals_one_hypothesis_at_a_time(lengths, search, seed):
    model, features = tiny_model(seed, sharpness=4), random_features(*lengths, seed=seed)
    with torch.no_grad():
        expected = [slow_search(SlowScores(model, one), search) for one in features]
    assert [described(found) for found in recognize(model, features, search)] == expected
    with patch("asr_toolkit.kernels.heads._SMALL_VOCABULARY", 0):  # CTC goes by its bounds
        assert [described(found) for found in recognize(model, features, search)] == expected


@pytest.fixture(scope="module")
def language(tmp_path_factory):
    """A recurrent model on units, an n-gram model on words, and phrases; and their references."""
    lm, ngrams = random_lm(CHARACTERS), random_ngrams(["<unk>", *WORDS], 3)
    phrases, spelling = ["a b", "b", "ca"], Spelling(CHARACTERS)
    path = tmp_path_factory.mktemp("lm") / "arpa"
    path.write_text(arpa_text(ngrams, 3))
    words = SpelledWords(read_arpa(path), spelling)
    unigrams = {word: math.log(10) * ngrams[(word,)][0] for word in ("<unk>", *WORDS)}
    return Fusion(Hotwords(phrases, spelling), RnnPredictor(lm.model), words), {
        "hotword_weight": hotword_reference(CHARACTERS, phrases),
        "lm_weight": token_reference(CHARACTERS, cached(rnn_probability(lm)), CHARACTERS.tokens),
        "ngram_weight": word_reference(CHARACTERS, ngram_probability(ngrams), unigrams),
    }


def cached(probability):
    once = cache(probability)
    return lambda history, word: once(tuple(history), word)


@given(
    st.lists(st.integers(4, 30), min_size=1, max_size=2),
    st.builds(
        SearchSettings,
        search=st.sampled_from(["beam", "rescore"]),
        beam_size=st.integers(1, 3),
        nbest=st.integers(1, 2),
        ctc_weight=st.sampled_from([0.0, 0.3, 1.0]),
        lm_weight=st.sampled_from([0.0, 0.4]),
        ngram_weight=st.sampled_from([0.0, 0.6]),
        hotword_weight=st.sampled_from([0.0, 2.0, 9.0]),
        penalty=st.sampled_from([0.0, 0.7]),
        maxlenratio=st.sampled_from([0.0, 0.5]),
    ),
    st.integers(0, 999),
)
@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@torch.no_grad()
def test_fused_search_equals_one_hypothesis_at_a_time(language, lengths, search, seed):
    fusion, references = language
    model, features = tiny_model(seed, sharpness=4), random_features(*lengths, seed=seed)
    for one, found in zip(features, recognize(model, features, search, fusion), strict=True):
        scores, first = SlowScores(model, one, references), search
        if search.search == "rescore":
            first = replace(search, ctc_weight=1.0, nbest=search.beam_size)
        expected = [(t, scores.joint(t, search)) for t, _ in slow_search(scores, first)]
        assert described(found) == sorted(expected, key=lambda pair: -pair[1])[: search.nbest]


@torch.no_grad()
def test_the_search_waits_for_a_bonus_that_is_still_to_come():
    model, features = tiny_model(mtlalpha=0.0), random_features(40)
    model.decoder.output.weight.zero_()
    model.decoder.output.bias.copy_(torch.tensor([-30, -30, -30, -5, -0.1, -30, 0]))
    search = SearchSettings(hotword_weight=8.0, maxlenratio=0.5)
    # "a" earns 4 and costs 5.6, so the empty hypothesis leads until "ab" has earned all 8.
    fusion = Fusion(Hotwords(["ab"], Spelling(CHARACTERS)))
    ((without,),), ((best,),) = (recognize(model, features, search, f) for f in (Fusion(), fusion))
    assert (without.tokens, CHARACTERS.decode(best.tokens)) == ((), "ab")


@torch.no_grad()
@pytest.mark.parametrize(("weight", "pairs"), [(0.0, 25), (0.3, 20)])  # a repeat takes CTC 3 frames
def test_a_transducer_is_searched_with_language_unless_greedy(language, weight, pairs):
    fusion, references = language
    model, features = tiny_model(sharpness=2, decoder="transducer"), random_features(8)
    search = SearchSettings(beam_size=200, nbest=200, ctc_weight=weight)  # holds every hypothesis
    plain = {h.tokens: h.score for h in recognize(model, features, search)[0]}
    fused = {h.tokens: h.score for h in recognize(model, features, search, fusion)[0]}
    assert len(fused) == 1 + 5 + pairs
    for tokens, score in fused.items():
        added = sum(getattr(search, n) * of((*tokens, EOS)) for n, of in references.items())
        assert score == pytest.approx(plain[tokens] + added, abs=1e-5)

    features = random_features(60)
    greedy = recognize(model, features, SearchSettings("greedy", nbest=3), fusion)
    assert greedy == recognize(model, features, SearchSettings(beam_size=1, ctc_weight=0.0))
    with pytest.raises(UserError, match="this model is a transducer"):
        recognize(model, features, SearchSettings("rescore"))


@pytest.mark.parametrize(
    "architecture",
    [{"atype": atype} for atype in ATTENTION_TYPES]
    + [{"dtype": kind, "dlayers": 2, "context_residual": True} for kind in ("lstm", "gru")],
    ids=lambda architecture: next(iter(architecture.values())),
)
@torch.no_grad()
def test_siblings_that_share_work_score_as_in_training(architecture):
    model, features = tiny_model(sharpness=4, **architecture), random_features(30, 14, 22)
    search = SearchSettings(beam_size=4, nbest=4, ctc_weight=0.0, minlenratio=0.8)
    for one, found in zip(features, recognize(model, features, search), strict=True):
        scores = SlowScores(model, one)
        assert [(t, scores.attention(t)) for t, _ in described(found)] == described(found)


@torch.no_grad()
def test_a_large_vocabulary_is_searched_as_a_small_one():
    model, features = tiny_model(outputs=1100), random_features(20, 9)
    search = SearchSettings(beam_size=3, nbest=3, minlenratio=0.5, maxlenratio=0.5)
    for one, found in zip(features, recognize(model, features, search), strict=True):
        scores = SlowScores(model, one)
        assert len(found) == 3
        assert [h.score for h in found] == pytest.approx(
            [scores.joint(h.tokens, search) for h in found]
        )


@pytest.mark.parametrize("outputs", [2, 119, 120, 127, 1009])
def test_the_best_tokens_are_topks(outputs):
    scores = torch.randn(3, 50, outputs, generator=torch.Generator().manual_seed(outputs))
    scores[0, :, -1] += 9
    scores[1, :, 5:8] += 9
    (best, tokens), expected = best_tokens(scores, 3), scores.topk(min(3, outputs))
    assert tokens.sort().values.equal(expected.indices.sort().values)
    assert best.equal(scores.gather(2, tokens))


@torch.no_grad()
def test_encoding_in_pieces_is_encoding_alone():
    model, features = tiny_model(), random_features(30, 9, 4, 17, 21, 400, 8, 55, 12)
    for one, row, length in zip(
        features, *encode(model, features, max(map(len, features))), strict=True
    ):
        alone, _ = model.encode(torch.from_numpy(one)[None], torch.tensor([len(one)]))
        torch.testing.assert_close(row[:length], alone[0])


@torch.no_grad()
def test_a_wide_beam_finds_the_best_of_all_transcripts():
    model, (features,) = tiny_model(3, sharpness=4), random_features(12)
    search, scores = SearchSettings(beam_size=400, maxlenratio=2), SlowScores(model, features)
    every = [(*t, EOS) for size in range(4) for t in itertools.product(range(1, EOS), repeat=size)]
    best = max(every, key=lambda tokens: scores.joint(tokens, search))
    assert described(recognize(model, [features], search)[0]) == [
        (best, scores.joint(best, search))
    ]


@torch.no_grad()
def test_rescoring_ranks_ctcs_best_by_the_joint_score():
    model, features = tiny_model(sharpness=4), random_features(40, 21)
    model.ctc.output.bias[0] += 3
    search = SearchSettings("rescore", beam_size=4, nbest=4, ctc_weight=0.4, penalty=0.2)
    ctc_alone = SearchSettings(beam_size=4, nbest=4, ctc_weight=1.0, penalty=0.2)
    for one, found in zip(features, recognize(model, features, search), strict=True):
        scores = SlowScores(model, one)
        expected = [(t, scores.joint(t, search)) for t, _ in slow_search(scores, ctc_alone)]
        assert described(found) == sorted(expected, key=lambda pair: -pair[1])


@torch.no_grad()
def test_greedy_search_follows_the_best_frames():
    model, features = tiny_model(sharpness=4), random_features(90, 30)
    for one, (found,) in zip(features, recognize(model, features, SearchSettings("greedy"))):  # noqa: B905
        probs = np.array(SlowScores(model, one).probs)[:, :EOS]
        assert found.tokens == tuple(t for t, _ in itertools.groupby(probs.argmax(1)) if t)
        assert found.score == pytest.approx(np.log(probs.max(1)).sum())


@pytest.mark.parametrize("mode", MODES)
def test_a_short_clip_is_the_same_beside_a_long_one(mode):
    model, (short, long) = tiny_model(sharpness=4).float(), random_features(50, 2000)
    search = SearchSettings(mode, beam_size=4, nbest=3)
    alone, beside = recognize(model, [short], search)[0], recognize(model, [long, short], search)[1]
    assert [h.tokens for h in alone] == [h.tokens for h in beside]
    assert [h.score for h in alone] == pytest.approx([h.score for h in beside], abs=1e-4)


@pytest.mark.parametrize(
    ("favourite", "limits", "lengths", "capped"),
    [
        (3, {}, [5, 20], True),  # a decoder that loops
        (3, {"maxlenratio": 0.5}, [2, 10], True),
        (EOS, {"minlenratio": 0.4}, [2, 8], False),  # one that wants to say nothing
    ],
)
def test_length_limits_hold_for_each_utterance(favourite, limits, lengths, capped):
    model = tiny_model(mtlalpha=0.0)
    model.decoder.output.bias.data[[0, favourite]] = 30
    model.decoder.output.bias.data[EOS] -= 1000 * capped
    found = recognize(model, random_features(20, 80), SearchSettings(beam_size=3, **limits))
    assert [(len(best.tokens), best.capped) for (best,) in found] == [(n, capped) for n in lengths]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("symbol", [0, EOS])
def test_special_symbols_never_reach_the_output(mode, symbol):
    model = tiny_model()
    model.decoder.output.bias.data[0] = model.ctc.output.bias.data[symbol] = 9
    search = SearchSettings(mode, beam_size=50, nbest=50)
    for found in recognize(model, random_features(30, 4), search):
        assert found
        assert not {0, EOS} & {token for hypothesis in found for token in hypothesis.tokens}


def test_the_search_follows_the_heads_that_a_model_has():
    features = random_features(30)
    for mtlalpha, weight in ((1.0, 1.0), (0.0, 0.0)):
        model = tiny_model(mtlalpha=mtlalpha)
        expected = recognize(model, features, SearchSettings(ctc_weight=weight))
        assert recognize(model, features, SearchSettings()) == expected
    with pytest.raises(UserError, match="needs a CTC head"):
        recognize(model, features, SearchSettings("rescore"))
    greedy = recognize(model, features, SearchSettings("greedy"))
    assert greedy == recognize(model, features, SearchSettings(beam_size=1))
