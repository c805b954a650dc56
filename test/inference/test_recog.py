import json

import numpy as np
import pytest
import soundfile
from tiny_models import tiny_model
from training_runs import TOKENS, utterances, write_manifest

from asr_toolkit.cli import main
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.models.model_file import ModelFile
from asr_toolkit.text.tokenizer import Tokenizer


@pytest.fixture
def model(tmp_path):
    network, features = tiny_model(sharpness=4), FeatureSettings(n_mels=10)
    network.ctc.output.bias.data[[0, 2]] -= 9  # so that it hears more than blanks and spaces
    ModelFile(network, Tokenizer(TOKENS), features).save(tmp_path / "model")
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
    data, rng = folder / "data", np.random.default_rng(0)
    data.mkdir()
    for samples in (0, 1, 399, 640, 8000):
        soundfile.write(folder / f"{samples}.wav", rng.normal(0, 0.1, samples), 16000)
    names = [path.stem for path in folder.glob("*.wav")]
    (data / "wav.scp").write_text("".join(f"c{n} {folder}/{n}.wav\n" for n in names))
    (data / "text").write_text("".join(f"c{name} ab\n" for name in names))
    Tokenizer(TOKENS).save(folder / "units.txt")
    assert main(["features", str(data), f"{folder}/dump", "--n-mels=10", *feature_flags]) == 0
    paths = [str(data), f"{folder}/dump", f"{folder}/clips.json", f"--dict={folder}/units.txt"]
    assert main(["manifest", *paths]) == 0
    return folder / "clips.json"


@pytest.mark.parametrize("search", ["beam", "greedy", "rescore"])
@pytest.mark.parametrize("filetype", ["mat", "hdf5"])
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
