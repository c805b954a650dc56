import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from tiny_models import BINS, random_features, tiny_model

from asr_toolkit.cli import main
from asr_toolkit.features.fbank import fbank
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.models.heads.ctc import best_frames, collapse
from asr_toolkit.storage.model_file import ModelFile
from asr_toolkit.text.tokenizer import Tokenizer

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
pytest.importorskip("onnx", reason="the onnx extra is not installed")
onnxruntime = pytest.importorskip("onnxruntime", reason="the onnx extra is not installed")

TOKENIZER = Tokenizer(["<unk>", "<space>", "a", "é", '"'], "char")
FEATURES = FeatureSettings(sample_rate=8000, n_mels=BINS)
ENCODERS = {
    "vggblstm": {"layer_norm": True, "residual": True, "feature_norm": "utterance", "elayers": 3},
    "blstmp": {"subsample": "1_2_3", "residual": True},
    "vggbgrup": {},
    "gru": {"mtlalpha": 1.0},
    "conformer": {"eheads": 2, "conv_channels": 3},
    "deepspeech2": {"conv_channels": 3},
}
SMALLEST = {"etype": "vgggru", "elayers": 1}  # since exporting takes a second a layer
EXPORT = ["export", "model.asr", "model.onnx"]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved_model(features=FEATURES, **settings):
    model = tiny_model(**settings)
    model.frontend.mean.normal_()
    model.frontend.std.uniform_(0.5, 2)
    ModelFile(model, TOKENIZER, features).save(Path("model.asr"))
    return model


@torch.no_grad()
def torch_log_probs(model, features):
    encoded, _ = model.encode(torch.from_numpy(features)[None], torch.tensor([len(features)]))
    return model.ctc(encoded)[0]


def metadata(session):
    return {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}


@pytest.mark.parametrize(("etype", "window"), [*((each, 0) for each in ENCODERS), ("conformer", 2)])
def test_onnx_runtime_matches_torch_at_any_length_alone_and_in_a_batch(etype, window):
    model = saved_model(etype=etype, ewindow=window, **ENCODERS[etype])
    assert main(EXPORT) == 0
    session = onnxruntime.InferenceSession("model.onnx")
    for sizes in ([37], [1001], [1], [37, 1001, 2, 400]):
        rows = random_features(*sizes)
        padded = np.full((len(sizes), max(sizes), BINS), 99, np.float32)
        for target, row in zip(padded, rows, strict=True):
            target[: len(row)] = row
        outputs = session.run(None, {"features": padded, "lengths": np.array(sizes)})
        for row, log_probs, length in zip(rows, *outputs, strict=True):
            assert length == -(-len(row) // metadata(session)["stride"])
            np.testing.assert_allclose(log_probs[:length], torch_log_probs(model, row), atol=1e-4)


@pytest.mark.parametrize("features", [FEATURES, None])
def test_the_one_file_holds_the_tokens_and_feature_settings(features):
    saved_model(features, **SMALLEST)
    assert main(EXPORT) == 0
    assert sorted(path.name for path in Path().iterdir()) == ["model.asr", "model.onnx"]
    assert str(Path(__file__).parents[2]).encode() not in Path("model.onnx").read_bytes()
    session = onnxruntime.InferenceSession("model.onnx")
    found = metadata(session)
    assert (found["tokens"], found["unit"], found["blank"]) == (TOKENIZER.tokens, "char", 0)
    assert (found["features"] and FeatureSettings(**found["features"])) == features
    assert session.get_outputs()[0].shape == ["batch", "output_frames", len(TOKENIZER.tokens)]


def test_the_manuals_example_gives_the_best_path():
    model = saved_model(sharpness=3.0, seed=1)
    noise = np.random.default_rng(0).normal(size=16000) * np.sin(np.arange(16000) / 500) ** 8
    soundfile.write("call.wav", noise / 5, 8000)
    assert main(EXPORT) == 0
    manual = (Path(__file__).parents[2] / "docs/export.md").read_text()
    names = {}
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], names)
    log_probs = torch_log_probs(model, fbank(soundfile.read("call.wav")[0], FEATURES))
    (best,) = collapse(best_frames(log_probs[None])[1], torch.tensor([len(log_probs)]))
    assert best and names["tokens"] == [TOKENIZER.tokens[number] for number in best]


def test_a_graph_that_differs_from_torch_is_not_written(monkeypatch, capsys):
    saved_model(**SMALLEST)
    Path("model.onnx").write_text("old")
    monkeypatch.setattr(
        "asr_toolkit.models.encoders.vgg._zero_tail",
        lambda maps, _: maps + (1 if torch.compiler.is_exporting() else 0),
    )
    assert main(EXPORT) == 1
    assert "differ from torch's" in capsys.readouterr().err
    assert Path("model.onnx").read_text() == "old"


def test_onnx_runtime_is_told_to_send_no_telemetry(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    assert main(EXPORT) == 1  # there is no model, so no session starts
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_what_cant_be_exported_gets_a_message(monkeypatch, capsys):
    def refusal(arguments=EXPORT):
        assert main(arguments) == 1 and not Path("model.onnx").exists()
        return capsys.readouterr().err

    saved_model(mtlalpha=0.0)
    assert "has no CTC head" in refusal()
    saved_model()
    assert "the model itself" in refusal(["export", "model.asr", "./model.asr"])
    monkeypatch.setattr("asr_toolkit.inference.export.MAX_BYTES", 100)
    assert "holds at most 100" in refusal()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "needs onnxruntime, from the toolkit's `onnx` extra" in refusal()
