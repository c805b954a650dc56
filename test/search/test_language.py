"""Each scorer of language, stepped at random over a grid, against scores of whole hypotheses."""

import random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from language_references import (
    CHARACTERS,
    SUBWORDS,
    WHOLE_WORDS,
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

from asr_toolkit.ngrams.arpa import read_arpa
from asr_toolkit.search.hotwords import Hotwords
from asr_toolkit.search.language import LanguageScorer
from asr_toolkit.search.rnn_lm import RnnPredictor, RnnWords
from asr_toolkit.search.spelling import Spelling
from asr_toolkit.search.word_lm import SpelledWords, TokensAsWords
from asr_toolkit.text.tokenizer import Tokenizer

TOKENIZERS = {"characters": CHARACTERS, "subwords": SUBWORDS, "words": WHOLE_WORDS}


def check_steps(predictor, reference, seed=0, outputs=7, steps=9):
    rng, beam, eos = random.Random(seed), 2, outputs - 1
    scorer, grid = LanguageScorer(predictor, 3, beam, torch.device("cpu")), [[()] * beam] * 3
    for step in range(steps):
        for hypotheses, rows in zip(grid, scorer.next_scores().tolist(), strict=True):
            for ids, row in zip(hypotheses, rows, strict=True):
                now = reference(ids)
                gains = [reference((*ids, token)) - now for token in range(1, outputs)]
                assert row == pytest.approx([0, *gains], abs=1e-5)
                assert max(gains) <= scorer.most_gain(1) + 1e-9
                for length in range(len(ids)):
                    most = scorer.most_gain(len(ids) - length)
                    assert now - reference(ids[:length]) <= most + 1e-9
        if step == 2:
            scorer.keep(torch.tensor([0, 2]))
            del grid[1]
        parents = [rng.choices(range(beam), k=beam) for _ in grid]
        tokens = [rng.choices(range(eos), k=beam) for _ in grid]  # with blanks
        scorer.advance(torch.tensor(parents), torch.tensor(tokens))
        grid = [
            [
                hypotheses[parent] + (token,) * bool(token)
                for parent, token in zip(*moves, strict=True)
            ]
            for hypotheses, *moves in zip(grid, parents, tokens, strict=True)
        ]


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_a_recurrent_model_on_units(kind):
    lm = random_lm(CHARACTERS, kind=kind)
    reference = token_reference(CHARACTERS, rnn_probability(lm), CHARACTERS.tokens)
    check_steps(RnnPredictor(lm.model), reference, steps=5)


@pytest.mark.parametrize("units", TOKENIZERS)
@pytest.mark.parametrize("kind", ["lstm", 1, 2, 4])
def test_a_model_on_words(units, kind, tmp_path):
    tokenizer, words = TOKENIZERS[units], ["<unk>", *WORDS]
    if kind == "lstm":
        lm = random_lm(Tokenizer(words, "word"))
        model, probability, seeds = RnnWords(lm), rnn_probability(lm), range(1)
    else:
        ngrams = random_ngrams(words, kind)
        (tmp_path / "lm").write_text(arpa_text(ngrams, kind))
        model, probability, seeds = read_arpa(tmp_path / "lm"), ngram_probability(ngrams), range(6)
    if units == "words":
        predictor = TokensAsWords(model, tokenizer.tokens)
        reference = token_reference(tokenizer, probability, words)
    else:
        predictor = SpelledWords(model, Spelling(tokenizer))
        unigrams = {word: model.unigrams()[model.words.index(word)] for word in words}
        reference = word_reference(tokenizer, probability, unigrams)
    for seed in seeds:
        check_steps(predictor, reference, seed)


@given(
    st.sampled_from(list(TOKENIZERS)),
    st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=3).map(" ".join), min_size=1),
    st.integers(0, 999),
)
@settings(derandomize=True, deadline=None, max_examples=40, database=None)
def test_hotwords(units, phrases, seed):
    tokenizer = TOKENIZERS[units]
    predictor = Hotwords(phrases, Spelling(tokenizer))
    check_steps(predictor, hotword_reference(tokenizer, phrases), seed, steps=12)


def bonus(tokenizer, phrases, text):
    scorer = LanguageScorer(Hotwords(phrases, Spelling(tokenizer)), 1, 1, torch.device("cpu"))
    total = 0
    for token in [*tokenizer.encode(text), len(tokenizer.tokens) - 1]:
        total += float(scorer.next_scores()[0, 0, token])
        scorer.advance(torch.tensor([[0]]), torch.tensor([[token]]))
    return pytest.approx(total, abs=1e-9)


@pytest.mark.parametrize(
    ("text", "earned"),
    [("ab c", 2), ("cab c", 0), ("ab ca", 0), ("ab", 0), ("ab ab c", 2), ("ab c b b", 2 + 2 + 2)],
)
def test_only_whole_phrases_keep_their_bonus(text, earned):
    assert bonus(CHARACTERS, ["ab c", "c b", "b b"], text) == earned


@pytest.mark.parametrize("gap", [[], ["<space>"]])
def test_a_script_without_gaps_matches_anywhere(gap):
    tokenizer = Tokenizer([*gap, "北", "京", "去", "京去"])
    texts = ("去北京去", "北去京", "北京北京")
    assert [bonus(tokenizer, ["北京"], text) for text in texts] == [1, 0, 2]
