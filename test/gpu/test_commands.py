import json

import pytest
import torch
from tone_models import RATE, assert_timed, say, tone_model
from training_runs import AUGMENT, EXACT, TextDump, distance, log_of, signal_at

from asr_toolkit import Recognizer
from asr_toolkit.cli import main

FLAGS = [*EXACT, *AUGMENT, "--epochs=2"]


@pytest.mark.parametrize("optimizer", ["adamw", "whitened", "adadelta"])
def test_training_that_is_stopped_once_equals_the_cpus(
    dump, tmp_path, on_device, optimizer, monkeypatch
):
    flags = [*FLAGS, f"--opt={optimizer}"]
    assert dump.train_here(tmp_path / "cpu", *flags) == 0
    signal_at(monkeypatch, "backward", 3)
    assert dump.train_here(tmp_path / "gpu", *flags, "--ngpu=1", *on_device) == 75
    assert dump.train_here(tmp_path / "gpu", *flags, "--ngpu=1", *on_device) == 0
    assert distance(tmp_path / "cpu", tmp_path / "gpu") < 1e-9
    assert log_of(tmp_path / "gpu") == [pytest.approx(e) for e in log_of(tmp_path / "cpu")]


def test_a_language_models_training_equals_the_cpus(tmp_path, on_device):
    text = TextDump.make(tmp_path / "dump")
    assert text.train_here(tmp_path / "cpu", *EXACT) == 0
    assert text.train_here(tmp_path / "gpu", *EXACT, "--ngpu=1", *on_device) == 0
    assert distance(tmp_path / "cpu", tmp_path / "gpu") < 1e-9


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_lower_precision_stays_near_float64(dump, tmp_path, on_device, dtype):
    assert dump.train_here(tmp_path / "cpu", *EXACT) == 0
    assert dump.train_here(tmp_path / "gpu", "--ngpu=1", *on_device, f"--train-dtype={dtype}") == 0
    expected, found = (log_of(tmp_path / name)[-1] for name in ("cpu", "gpu"))
    for name in ("main/loss", "validation/main/loss"):
        assert found[name] == pytest.approx(expected[name], rel=0.02)


@pytest.mark.parametrize("search", ["beam", "greedy", "rescore"])
def test_recog_gives_the_cpus_text(dump, tmp_path, device, search):
    out = tmp_path / "results"
    assert dump.train_here(out, *EXACT) == 0
    texts = []
    for ngpu in (0, int(device.type == "cuda")):
        paths = [f"--recog-json={dump.folder}/train.json", f"--result-label={out}/result.json"]
        flags = [f"--model={out}/model.last", f"--search={search}", f"--ngpu={ngpu}"]
        assert main(["recog", *paths, *flags]) == 0
        results = json.loads((out / "result.json").read_text())["utts"]
        texts.append([result["output"][0]["rec_text"] for result in results.values()])
    assert texts[0] == texts[1]


@pytest.mark.parametrize("kind", ["hybrid", "attention", "transducer"])
def test_a_recognizer_gives_the_spoken_words_and_times(tmp_path, kind, device):
    samples, truth = say("bc a")
    recognizer = Recognizer.load(tone_model(tmp_path, kind), ngpu=int(device.type == "cuda"))
    assert_timed(recognizer.transcribe(torch.from_numpy(samples).to(device), RATE).words, truth)
    assert_timed(recognizer.align(samples, "bc a", RATE).words, truth)
