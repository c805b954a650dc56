"""Whisper's tokens of bytes, in words, phrases and n-gram models."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from demo_speech import RATE, clips
from language_references import arpa_text, random_ngrams
from published_models import (
    SENTENCES,
    byte_tokenizer,
    save_whisper,
)

from asr_toolkit import Recognizer
from asr_toolkit.inference.timestamps import spellings
from asr_toolkit.ngrams.arpa import read_arpa
from asr_toolkit.published.loading import open_model
from asr_toolkit.search.hotwords import Hotwords
from asr_toolkit.search.spelling import Spelling
from asr_toolkit.search.word_lm import SpelledWords
from asr_toolkit.text.tokenizer import Tokenizer


@pytest.fixture
def tokenizer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_whisper(Path("whisper"))
    return open_model(Path("whisper")).tokenizer


@pytest.mark.parametrize("text", [*SENTENCES, "Straße ½ 🙂 नमस्ते we'll"])
def test_text_is_cut_as_its_own_tokenizer_does(tokenizer, text):
    ids = Tokenizer.from_spec(tokenizer.to_spec()).encode(text)
    assert [number - 1 for number in ids] == byte_tokenizer().encode(f" {text}").ids
    assert tokenizer.decode(ids) == text


def test_words_hold_whole_characters(tokenizer):
    ids = tokenizer.encode("Straße, дом 東京 ok")
    words = spellings(ids, tokenizer)
    assert [word.word for word in words] == ["Straße,", "дом", "東", "京", "ok"]
    assert words[3].end - words[3].first == 3


def total(predictor, ids):
    state, score = predictor.start(), 0.0
    for token in ids:
        score += predictor.next_scores(state)[0, token]
        state = predictor.read(state, np.array([0]), np.array([token]))
    return score + predictor.next_scores(state)[0, -1]


@pytest.mark.parametrize(
    ("text", "bonus"),
    [("a дом, b", 1), ("домик", 0), ("在東京。", 1), ('"New York!"', 2), ("new york", 0)],
)
def test_phrases_match_across_bytes_and_beside_punctuation(tokenizer, text, bonus):
    phrases = Hotwords(["дом", "東京", "New York"], Spelling(tokenizer))
    assert total(phrases, tokenizer.encode(text)) == pytest.approx(bonus)


def test_a_word_ngram_sees_neither_case_nor_punctuation(tokenizer):
    soundfile.write("clip.wav", clips()[0][0][: 3 * RATE], RATE)
    Path("lm.arpa").write_text(arpa_text(random_ngrams(["<unk>", "ONE", "TWO", "МИР"], 2), 2))
    ngram = read_arpa(Path("lm.arpa"))
    state, expected = ngram.start(), 0.0
    for word in (*map(list(ngram.words).index, ["ONE", "МИР", "TWO"]), ngram.end):
        expected += ngram.scores(state, np.array([word]))[0]
        state = ngram.read(state, np.array([word]))
    predictor = SpelledWords(ngram, Spelling(tokenizer, caseless=True))
    for text in ("one мир two", 'One, "мир" TWO.'):
        assert total(predictor, tokenizer.encode(text)) == pytest.approx(expected, abs=1e-4)
    recognizer = Recognizer.load("whisper", ngram_model="lm.arpa", hotwords=["東京"], beam_size=2)
    assert recognizer.transcribe("clip.wav").nbest


# Files and the Hub
