import json
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from language_references import WORDS, arpa_text, random_lm, random_ngrams
from tiny_models import tiny_model
from tone_models import FRAMING, say
from training_runs import TOKENS, utterances, write_manifest

from asr_toolkit.cli import main
from asr_toolkit.errors import UserError
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.inference.searcher import Searcher
from asr_toolkit.inference.settings import parse_decoding
from asr_toolkit.inference.tuning import MAX_TRIALS, coordinate_search, tunable
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.options import read_yaml
from asr_toolkit.scoring.alignment import align
from asr_toolkit.scoring.rates import Counts
from asr_toolkit.storage.model_file import ModelFile
from asr_toolkit.text.tokenizer import Tokenizer


@pytest.fixture
def model(tmp_path):
    network, features = tiny_model(sharpness=4), FeatureSettings(n_mels=10)
    network.ctc.output.bias.data[[0, 2]] -= 9  # so that it hears more than blanks and spaces
    ModelFile(network, Tokenizer(TOKENS), features, framing=FRAMING).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def manifest(tmp_path):
    return write_manifest(tmp_path / "data.json", utterances([30, 90, 12, 55, 41]))


def recog(model, manifest, *flags, status=0):
    result = model.with_name("result.json")
    paths = [f"--model={model}", f"--recog-json={manifest}", f"--result-label={result}"]
    assert main(["recog", *paths, *flags]) == status
    return status or {k: v["output"] for k, v in json.loads(result.read_text())["utts"].items()}


def ranked(results):
    return {k: [(o["rec_tokenid"], round(o["score"], 7)) for o in v] for k, v in results.items()}


def test_the_result_is_espnets(model, manifest):
    references = json.loads(manifest.read_text())["utts"]
    results = recog(model, manifest, "--nbest=3")
    assert results.keys() == references.keys()
    for name, outputs in results.items():
        assert [output["name"] for output in outputs] == [f"target1[{n}]" for n in (1, 2, 3)]
        assert outputs[0]["score"] >= outputs[1]["score"] >= outputs[2]["score"]
        for output in outputs:
            tokens = [TOKENS[int(number) - 1] for number in output["rec_tokenid"].split()]
            assert output["rec_token"] == " ".join(tokens)
            assert output["rec_text"].split() == "".join(tokens).replace("<space>", " ").split()
            assert output["tokenid"] == references[name]["output"][0]["tokenid"]


def test_batches_and_parts_change_nothing(model, manifest):
    whole = ranked(recog(model, manifest))
    assert ranked(recog(model, manifest, "--batchsize=0")) == whole
    parts = [ranked(recog(model, manifest, f"--part={number}/7")) for number in range(1, 8)]
    assert sorted(item for part in parts for item in part.items()) == sorted(whole.items())


def test_a_packed_model_brings_its_search_and_flags_override_it(model, manifest, tmp_path):
    assert main(["pack", str(model), str(tmp_path / "packed"), "--nbest=2", "--penalty=1"]) == 0
    packed = tmp_path / "packed"
    assert recog(packed, manifest) == recog(model, manifest, "--nbest=2", "--penalty=1")
    assert recog(packed, manifest, "--nbest=1") == recog(model, manifest, "--penalty=1")


def test_capped_hypotheses_are_counted(model, manifest, caplog):
    results = recog(model, manifest, "--maxlenratio=0.1", "--minlenratio=0.1")
    capped = sum(outputs[0]["capped"] for outputs in results.values())
    assert capped > 0
    assert f"{capped} hypotheses were capped" in caplog.text


def clips_manifest(folder, *feature_flags):
    data, sound = folder / "data", say("ac bc", edge=0.05)[0]
    data.mkdir()
    for samples in (0, 1, 399, 640, 8000):
        soundfile.write(folder / f"{samples}.wav", sound[:samples], 16000)
    names = [path.stem for path in folder.glob("*.wav")]
    (data / "wav.scp").write_text("".join(f"c{n} {folder}/{n}.wav\n" for n in names))
    (data / "text").write_text("".join(f"c{name} ab\n" for name in names))
    Tokenizer(TOKENS).save(folder / "units.txt")
    assert main(["features", str(data), f"{folder}/dump", "--n-mels=10", *feature_flags]) == 0
    paths = [str(data), f"{folder}/dump", f"{folder}/clips.json", f"--dict={folder}/units.txt"]
    assert main(["manifest", *paths]) == 0
    return folder / "clips.json"


@pytest.mark.parametrize("search", ["beam", "greedy", "rescore"])
@pytest.mark.parametrize("filetype", ["mat", "hdf5", "sound"])
def test_clips_too_short_for_speech_are_empty_and_keep_their_ids(model, tmp_path, search, filetype):
    manifest = clips_manifest(tmp_path, f"--filetype={filetype}")
    texts = {k: v[0]["rec_text"] for k, v in recog(model, manifest, f"--search={search}").items()}
    assert texts.pop("c8000")
    assert texts == {"c0": "", "c1": "", "c399": "", "c640": ""}


def test_features_made_another_way_are_refused(model, tmp_path, capsys):
    recog(model, clips_manifest(tmp_path, "--sample-rate=8000"), status=1)
    assert "sample_rate 8000, but the model was trained with 16000" in capsys.readouterr().err
    wide = write_manifest(tmp_path / "wide.json", {"u": (np.ones((20, 83), np.float32), [3])})
    recog(model, wide, status=1)
    assert "utterance u has 83 values a frame" in capsys.readouterr().err


@pytest.fixture
def language(tmp_path, monkeypatch):
    """Files of every kind, in the working folder."""
    monkeypatch.chdir(tmp_path)
    for name, tokenizer in {
        "units.lm": Tokenizer(TOKENS),
        "swapped.lm": Tokenizer([*TOKENS[:3], "c", "b"]),
        "longer.lm": Tokenizer([*TOKENS, "d"]),
        "words.lm": Tokenizer(["<unk>", *WORDS], "word"),
        "upper.lm": Tokenizer(["<unk>", *map(str.upper, WORDS)], "word"),
    }.items():
        random_lm(tokenizer).save(tmp_path / name)
    for name, words in {
        "units.arpa": TOKENS,
        "words.arpa": WORDS,
        "pieces.arpa": ["▁a", "a", "b", "c", "ab"],
        "upper.arpa": [word.upper() for word in WORDS],
        "letters.arpa": ["a", "b", "c"],
    }.items():
        (tmp_path / name).write_text(arpa_text(random_ngrams(words, 3), 3))
    (tmp_path / "phrases").write_text("a b\nc\nb\n")


FUSED = [
    ("--rnnlm=units.lm", "--lm-weight"),
    ("--word-rnnlm=words.lm", "--lm-weight"),
    ("--ngram-model=units.arpa", "--ngram-weight"),
    ("--ngram-model=words.arpa", "--ngram-weight"),
    ("--hotwords=phrases", "--hotword-weight"),
]


@pytest.mark.parametrize(("file", "weight"), FUSED)
def test_language_counts_by_its_weight_and_can_be_packed(model, language, tmp_path, file, weight):
    manifest = write_manifest(tmp_path / "two.json", utterances([30, 41]))
    plain, fused = recog(model, manifest), recog(model, manifest, file, f"{weight}=1.5")
    assert ranked(plain) != ranked(fused) != ranked(recog(model, manifest, file))
    assert ranked(recog(model, manifest, file, f"{weight}=1.5", "--batchsize=1")) == ranked(fused)
    packed, again = model.with_name("packed"), model.with_name("again")
    assert main(["pack", str(model), str(packed), file, f"{weight}=1.5", "--ngpu=1"]) == 0
    assert main(["pack", str(packed), str(again)]) == 0
    model.with_name(file.partition("=")[2]).unlink()
    assert recog(again, manifest) == fused
    assert recog(packed, manifest, f"{weight}=0") == plain


def test_a_flag_takes_the_place_of_a_packed_file(model, manifest, language):
    packed = model.with_name("packed")
    first = ["--rnnlm=units.lm", "--ngram-model=units.arpa", "--hotwords=phrases"]
    others = ["--word-rnnlm=words.lm", "--ngram-model=words.arpa"]
    assert main(["pack", str(model), str(packed), *first]) == 0
    assert recog(packed, manifest, *others) == recog(model, manifest, *others, first[2])


def test_an_ngram_model_is_on_units_or_on_words_by_its_vocabulary(model, language, caplog):
    def kind(name):
        searcher = Searcher.open(model, parse_decoding([f"--ngram-model={name}.arpa"]))
        return type(searcher.fusion.ngram).__name__

    assert (kind("units"), kind("words")) == ("TokensAsWords", "SpelledWords")
    assert "only single letters" not in caplog.text
    assert kind("letters") == "SpelledWords"
    assert "only single letters" in caplog.text


def test_greedy_search_says_that_it_ignores_language(model, manifest, language, caplog):
    plain = recog(model, manifest, "--search=greedy")
    assert "ignores" not in caplog.text
    assert recog(model, manifest, "--search=greedy", "--rnnlm=units.lm") == plain
    assert "Greedy search ignores language models" in caplog.text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (
            "--rnnlm=swapped.lm",
            "swapped.lm has another dictionary than the recognizer: its token 4",
        ),
        ("--rnnlm=longer.lm", "its token 6 is d, not <eos>"),
        ("--rnnlm=words.lm", "Pass it as --word-rnnlm"),
        ("--word-rnnlm=units.lm", "units.lm is not a model on words"),
        ("--word-rnnlm=upper.lm", "upper.lm: the recognizer can't write most of its vocabulary (A"),
        ("--ngram-model=upper.arpa", "upper.arpa: the recognizer can't write most"),
        ("--ngram-model=pieces.arpa", "pieces.arpa: its units aren't the recognizer's"),
        ("--ngram-model=units.lm", "units.lm is not an ARPA file"),
        ("--rnnlm=units.arpa", "is not an asr_toolkit language model"),
        ("--rnnlm=model", "It is an asr_toolkit model"),
        ("--rnnlm=units.lm --word-rnnlm=words.lm", "not both"),
    ],
)
def test_a_language_model_for_something_else_is_refused(
    model, manifest, language, capsys, flags, message
):
    recog(model, manifest, *flags.split(), status=1)
    assert message in capsys.readouterr().err


def test_a_language_model_is_not_a_recognizer(model, manifest, language, capsys):
    recog(model.with_name("units.lm"), manifest, status=1)
    assert "It is an asr_toolkit language model" in capsys.readouterr().err


def test_hotwords_as_people_write_them(model, tmp_path, caplog):
    def phrases(text):
        (tmp_path / "phrases").write_bytes(text.encode())
        flags = [f"--hotwords={tmp_path}/phrases"]
        return Searcher.open(model, parse_decoding(flags)).model_file.hotwords

    assert phrases("\ufeffab  c\r\n\r\n Ca\tB \r\nab c\r\nax\r\n") == ("ab c", "ca b")
    assert "can't spell ax (line 5). The other phrases are used" in caplog.text
    for text, message in (("x", "can't spell x"), ("a " * 200, ":1: a phrase has at most")):
        with pytest.raises(UserError, match=message):
            phrases(text)
    with pytest.raises(UserError, match="over 1,000,000 bytes"):
        phrases("a\n" * 500_001)


def test_a_curly_apostrophe_in_a_hotword_is_a_plain_one(tmp_path):
    (tmp_path / "phrases").write_text("A’b")
    model_file = ModelFile(tiny_model(), Tokenizer([*TOKENS[:4], "'"]), None)
    searcher = Searcher(model_file, parse_decoding([f"--hotwords={tmp_path}/phrases"]))
    assert searcher.model_file.hotwords == ("a'b",)


def word_errors(results):
    pairs = [(best["text"].split(), best["rec_text"].split()) for best, *_ in results.values()]
    return Counts.of(align(pairs)).errors


def test_tuning_encodes_once_and_its_settings_give_its_errors(
    model, manifest, language, capsys, monkeypatch
):
    flags = ["--rnnlm=units.lm", "--beam-size=3"]
    # Transcripts that other settings than the first would get right.
    content, wanted = (
        json.loads(manifest.read_text()),
        recog(model, manifest, *flags, "--ctc-weight=0.7"),
    )
    for name, utterance in content["utts"].items():
        utterance["output"][0]["text"] = wanted[name][0]["rec_text"]
    manifest.write_text(json.dumps(content))
    encoded, encode = [], HybridModel.encode
    monkeypatch.setattr(HybridModel, "encode", lambda *a: encoded.extend(a[2]) or encode(*a))

    paths = [f"--model={model}", f"--recog-json={manifest}", "--out=new/tuned.yaml"]
    assert main(["tune", *paths, *flags, "--batchsize=2"]) == 0
    assert len(encoded) == len(wanted)
    assert [path.name for path in Path("new").iterdir()] == ["tuned.yaml"]
    assert list(read_yaml(Path("new/tuned.yaml"))) == ["lm-weight", "ctc-weight", "penalty"]
    first, *trials, best = map(int, re.findall(r"\((\d+) of", capsys.readouterr().out))
    assert first == word_errors(recog(model, manifest, *flags))
    assert best == word_errors(recog(model, manifest, *flags, "--config=new/tuned.yaml"))
    assert best == min(trials) < first


@pytest.mark.parametrize(
    ("settings", "flags", "names"),
    [
        ({"mtlalpha": 1.0}, ["--ngram-model=words.arpa"], ["ngram_weight", "penalty"]),
        ({"decoder": "transducer"}, ["--hotwords=phrases"], ["ctc_weight", "penalty"]),
        ({}, ["--search=rescore"], ["ctc_weight", "penalty"]),
        ({}, ["--search=greedy", "--rnnlm=units.lm"], []),
    ],
)
def test_only_weights_in_use_are_tuned(language, settings, flags, names):
    model_file = ModelFile(tiny_model(**settings), Tokenizer(TOKENS), None)
    assert list(tunable(Searcher(model_file, parse_decoding(flags)))) == names


def test_tuning_counts_short_clips_and_needs_transcripts(model, tmp_path, capsys):
    manifest = clips_manifest(tmp_path)
    command = ["tune", f"--model={model}", f"--recog-json={manifest}", f"--out={tmp_path}/tuned"]
    assert main([*command, "--beam-size=1"]) == 0
    errors = word_errors(recog(model, manifest, "--beam-size=1"))
    assert f"({errors} of 5 words)" in capsys.readouterr().out.partition("trial  2")[0]
    content = json.loads(manifest.read_text())
    del content["utts"]["c640"]["output"]
    manifest.write_text(json.dumps(content))
    assert main(command) == 1
    assert "utterance c640 has no transcript" in capsys.readouterr().err


def test_the_coordinate_search_finds_a_minimum_within_bounds_and_stays_on_a_tie():
    start, tried = {"lm_weight": 0.3, "ctc_weight": 0.3, "penalty": 0.0}, []

    def bowl(weights):
        tried.append(tuple(weights.values()))
        lm, ctc, penalty = weights.values()
        return 1 + round(1000 * ((lm - 0.6) ** 2 + (ctc - 2) ** 2 + (penalty + 1.25) ** 2))

    assert coordinate_search(bowl, start) == {"lm_weight": 0.6, "ctc_weight": 1, "penalty": -1.25}
    assert len(set(tried)) == len(tried) < 40
    assert coordinate_search(lambda _: 7, start) == start
    endless = coordinate_search(lambda weights: 1000 - int(weights["penalty"]), {"penalty": 0.0})
    assert endless == {"penalty": MAX_TRIALS - 1}
