"""The effect of options that the tests of their own parts only pass along."""

import json

import pytest
import torch
from corpus_fixtures import asrtk_data
from tiny_models import tiny_model
from training_runs import TOKENS, Dump, TextDump, log_of, saved, utterances, write_manifest

from asr_toolkit.cli import main
from asr_toolkit.corpus.datadir import Utterance, write_data_dir
from asr_toolkit.search.encoding import encode
from asr_toolkit.storage.model_file import ModelFile
from asr_toolkit.text.tables import read_table
from asr_toolkit.text.tokenizer import Tokenizer


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr("asr_toolkit.training.reporter.Reporter.plot", lambda *_: None)


@pytest.fixture
def model(tmp_path):
    ModelFile(tiny_model(), Tokenizer(TOKENS, "char"), None).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def data(tmp_path):
    write_data_dir(tmp_path / "all", [Utterance(f"u{n}", "/a.wav", "ad") for n in range(40)])
    return tmp_path / "all"


@pytest.mark.parametrize(("watched", "epochs"), [("acc", 2), ("loss", 3)])
def test_patience_watches_the_early_stop_criterion(tmp_path, monkeypatch, watched, epochs):
    def by_a_script(log, criterion):
        """Accuracy is best after the first epoch, and loss after the latest."""
        found = [entry["epoch"] for entry in log if "validation/main/loss" in entry]
        return found if criterion.endswith("acc") else found[::-1]

    monkeypatch.setattr("asr_toolkit.training.stopping.ranked_epochs", by_a_script)
    other = "loss" if watched == "acc" else "acc"
    flags = [f"--criterion={other}", f"--early-stop-criterion=validation/main/{watched}"]
    dump = Dump.make(tmp_path, utterances([30]))
    assert dump.train_here(tmp_path / "out", *flags, "--patience=1", "--epochs=3") == 0
    assert log_of(tmp_path / "out")[-1]["epoch"] == epochs


def test_the_log_has_an_entry_at_each_report_interval_and_epochs_end(tmp_path):
    dump = Dump.make(tmp_path, utterances([30] * 5))
    assert dump.train_here(tmp_path / "out", "--batch-size=1", "--report-interval-iters=2") == 0
    assert [entry["iteration"] for entry in log_of(tmp_path / "out")] == [2, 4, 5]


def test_a_language_model_has_the_network_that_its_flags_ask_for(tmp_path):
    text = TextDump.make(tmp_path)
    assert text.train_here(tmp_path / "gru", "--type=gru", "--unit=9", "--embed-unit=5") == 0
    assert text.train_here(tmp_path / "tied", "--tie-weights") == 0
    gru, tied = (saved(tmp_path / name).model for name in ("gru", "tied"))
    assert isinstance(gru.rnn, torch.nn.GRU) and isinstance(tied.rnn, torch.nn.LSTM)
    assert (gru.rnn.input_size, gru.rnn.hidden_size) == (5, 9)
    assert tied.output.weight.equal(tied.embedding.weight)


def test_validation_labels_count_as_the_text_that_they_spell(tmp_path):
    whole = TextDump.make(tmp_path / "whole", valid="ab\nc ba\n")
    part = TextDump.make(tmp_path / "part", valid="ab\n")
    (tmp_path / "labels").write_text("c <space> b a\n")
    assert whole.train_here(tmp_path / "a") == 0
    assert part.train_here(tmp_path / "b", f"--valid-label={tmp_path}/labels") == 0
    assert log_of(tmp_path / "a") == log_of(tmp_path / "b")


def test_joint_dim_sizes_the_transducer():
    def weights(width):
        return sum(
            p.numel() for p in tiny_model(decoder="transducer", joint_dim=width).parameters()
        )

    assert weights(4) < weights(5)


def test_batchsize_is_the_number_of_utterances_searched_at_once(model, tmp_path, monkeypatch):
    sizes = []

    def counted(network, features, frames):
        sizes.append(len(features))
        return encode(network, features, frames)

    monkeypatch.setattr("asr_toolkit.inference.batches.encode", counted)
    manifest = write_manifest(tmp_path / "data.json", utterances([30] * 5))
    paths = [f"--model={model}", f"--recog-json={manifest}", f"--result-label={tmp_path}/out"]
    assert main(["recog", *paths, "--batchsize=2", "--search=greedy"]) == 0
    assert sizes == [2, 2, 1]
    assert len(json.loads((tmp_path / "out").read_text())["utts"]) == 5


def test_decoding_asks_for_a_gpu_and_packing_does_not(model, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    paths = [f"--model={model}", "--recog-json=data.json", f"--result-label={tmp_path}/out"]
    assert main(["recog", *paths, "--ngpu=1"]) == 1
    assert "Pass --ngpu 0" in capsys.readouterr().err
    assert main(["pack", str(model), f"{tmp_path}/packed", "--ngpu=1"]) == 0


def test_extend_keeps_a_models_units_unless_others_are_asked_for(model, data, tmp_path, caplog):
    units = tmp_path / "units.txt"
    assert main(["units", str(data), str(units), f"--extend={model}"]) == 0
    assert list(read_table(units)) == [*TOKENS, "d"]
    assert main(["units", str(data), str(units), f"--extend={model}", "--unit=word"]) == 0
    assert list(read_table(units)) == ["<unk>", "ad"]
    assert "has other units than those asked for" in caplog.text


def test_the_seed_chooses_the_held_out_utterances(data):
    def dev(seed):
        assert asrtk_data("split", data, "--seed", seed) == 0
        return read_table(data / "dev/text")

    assert dev(1) == dev(1) != dev(2)


def test_parts_refuse_the_flags_for_dev_and_test(data, capsys):
    assert asrtk_data("split", data, "--parts", 2, "--dev-fraction", 0.2) == 1
    assert "don't go with --parts" in capsys.readouterr().err


def test_a_number_without_bounds_must_be_finite(capsys):
    assert main(["pack", "model", "out", "--penalty=inf"]) == 1
    assert "must be finite, not inf" in capsys.readouterr().err
