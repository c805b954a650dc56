"""Every search with every kind of model, against the CPU's in float64."""

from copy import deepcopy

import pytest
import torch
from language_references import CHARACTERS, WORDS, arpa_text, random_lm, random_ngrams
from tiny_models import every_kind, random_features, recognize, tiny_model

from asr_toolkit.ngrams.arpa import read_arpa
from asr_toolkit.search.fusion import Fusion
from asr_toolkit.search.hotwords import Hotwords
from asr_toolkit.search.rnn_lm import RnnPredictor, RnnWords
from asr_toolkit.search.settings import SearchSettings
from asr_toolkit.search.spelling import Spelling
from asr_toolkit.search.word_lm import SpelledWords
from asr_toolkit.text.tokenizer import Tokenizer

CPU = torch.device("cpu")
FEATURES = random_features(61, 18, 33, 5)


def check(model, device, search="beam", fusion_on=lambda _: Fusion()):
    settings = SearchSettings(search, beam_size=4, nbest=2, penalty=0.5)
    expected = recognize(model, FEATURES, settings, fusion_on(CPU))
    found = recognize(deepcopy(model).to(device), FEATURES, settings, fusion_on(device))
    assert any(best.tokens for best, *_ in expected)
    for ours, exact in zip(found, expected, strict=True):
        assert [h.tokens for h in ours] == [h.tokens for h in exact]
        assert [h.score for h in ours] == pytest.approx([h.score for h in exact], abs=1e-8)


def searches_of(kind):
    settings = every_kind()[kind]
    if settings.get("decoder") == "transducer":
        return ["beam", "greedy"]
    return ["beam"] if settings.get("mtlalpha") == 0 else ["beam", "greedy", "rescore"]


@pytest.mark.parametrize(("kind", "search"), [(k, s) for k in every_kind() for s in searches_of(k)])
def test_each_kind_of_model(kind, search, device):
    check(tiny_model(sharpness=2.0, **every_kind()[kind]), device, search)


@pytest.mark.parametrize("search", ["beam", "rescore"])
def test_a_large_vocabulary(search, device):
    check(tiny_model(sharpness=3.0, outputs=1500), device, search)


@pytest.mark.parametrize("kind", ["vggblstm", "transducer and CTC"])
@pytest.mark.parametrize("on_words", [False, True])
def test_language_models_and_phrases(kind, on_words, device, tmp_path):
    words, spelling = ["<unk>", *WORDS], Spelling(CHARACTERS)
    (tmp_path / "lm.arpa").write_text(arpa_text(random_ngrams(words, 3), 3))

    def fusion_on(device):
        lm = random_lm(Tokenizer(words, "word") if on_words else CHARACTERS)
        lm.model.to(device)
        recurrent = SpelledWords(RnnWords(lm), spelling) if on_words else RnnPredictor(lm.model)
        ngram = SpelledWords(read_arpa(tmp_path / "lm.arpa"), spelling)
        return Fusion(Hotwords(["ab a", "bb"], spelling), recurrent, ngram)

    check(tiny_model(sharpness=2.0, **every_kind()[kind]), device, fusion_on=fusion_on)
