"""`Recognizer.load` takes what `asrtk transcribe` takes, and checks it in the same way."""

from dataclasses import replace
from pathlib import Path

import pytest
from tiny_models import tiny_model
from training_runs import TOKENS

from asr_toolkit import Recognizer
from asr_toolkit.errors import UserError
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.inference.searcher import Searcher
from asr_toolkit.inference.settings import DecodingSetup, transcribing_parser
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.options import Parser, flag
from asr_toolkit.storage.model_file import ModelFile
from asr_toolkit.text.tokenizer import Tokenizer

PARSER = transcribing_parser()


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.yaml").write_text("beam-size: 3\nnbest: 2\nbatch_size: 4\npenalty: ~\napi: v2\n")
    Path("b.yaml").write_text("beam_size: 4\nbackend: pytorch\n")
    Path("wrong.yaml").write_text("search: fast\n")
    packed = {"beam_size": 7, "ctc_weight": 0.6, "penalty": 0.5}
    ModelFile(tiny_model(), Tokenizer(TOKENS), FeatureSettings(n_mels=10), packed).save(Path("m"))


def from_flags(keywords):
    argv = [f"{flag(name)}={value}" for name, value in keywords.items() if value is not None]
    return DecodingSetup.of(vars(PARSER.parse(argv)))


@pytest.mark.parametrize(
    "keywords",
    [
        {"beam_size": "5", "penalty": -1, "channel": 1, "rnnlm": "lm", "nbest": None},
        {"batch_size": 3, "max_piece": 4, "search": "greedy", "verbose": 1, "backend": "pytorch"},
        {"config2": "b.yaml", "config": Path("a.yaml"), "batchsize": 9},
        {"config": "a.yaml", "config3": "b.yaml", "beam_size": 10},
    ],
)
def test_keywords_give_what_flags_give(keywords):
    assert DecodingSetup.from_keywords(keywords) == from_flags(keywords)


def test_every_flag_is_a_keyword():
    DecodingSetup.from_keywords({name[2:]: None for name in PARSER.flags().keys() - {"--help"}})


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"beam_size": 2.5}, "--beam-size: expected a whole number"),
        ({"beam_size": True}, "--beam-size: expected a whole number"),
        ({"ctc_weight": 2}, "--ctc-weight: must be 0 to 1"),
        ({"penalty": float("nan")}, "must be finite"),
        ({"search": "fast"}, "--search: invalid choice: 'fast'"),
        ({"max_peice": 3}, "Did you mean --max-piece"),
        ({"channel": "left"}, "each or auto"),
        ({"backend": "chainer"}, "Chainer"),
        ({"rnnlm": "a", "word_rnnlm": "b"}, "not both"),
        ({"config": "wrong.yaml"}, "wrong.yaml: search: invalid choice"),
        ({"config": "missing.yaml"}, "missing.yaml"),
    ],
)
def test_a_mistake_is_named_before_the_model_is_read(keywords, message):
    with pytest.raises(UserError, match=message):
        Recognizer.load("no model", **keywords)
    with pytest.raises(UserError, match=message):
        from_flags(keywords)


@pytest.mark.parametrize("setup_of", [DecodingSetup.from_keywords, from_flags])
def test_what_is_not_given_comes_from_the_model_file(setup_of):
    setup = setup_of({"config": "a.yaml", "ctc_weight": 0.3})  # 0.3 is also the code's default
    search = Searcher.open(Path("m"), setup).setup.search
    assert (search.beam_size, search.ctc_weight) == (3, 0.3)
    assert search == replace(setup.search, penalty=0.5)


def test_loading_needs_no_parser_and_shows_the_model(monkeypatch):
    monkeypatch.setattr(Parser, "__init__", None)
    assert isinstance(Recognizer.load("m", config="a.yaml").model, HybridModel)
