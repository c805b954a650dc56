"""Files that release 0.2.0 wrote give what it got from them. version1/make.py made both."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pytest
import torch
from training_runs import Dump, log_of, saved

from asr_toolkit.cli import main
from asr_toolkit.features.framing import Framing
from asr_toolkit.storage.container import release_of
from asr_toolkit.storage.header import ModelHeader
from asr_toolkit.storage.model_file import ModelFile

FOLDER = Path(__file__).with_name("version1")
RESULTS = json.loads((FOLDER / "results.json").read_text())


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FOLDER, tmp_path / "copy"))


class Recorded(Dump):
    def arguments(self, outdir, *flags):
        return RESULTS["runs"][outdir.name]["command"].split()


@pytest.mark.parametrize("is_rewritten", [False, True])
@pytest.mark.parametrize("name", RESULTS["decodes"])
def test_a_model_gives_the_same_text_and_scores(name, is_rewritten):
    then = RESULTS["decodes"][name]
    for model in RESULTS["digests"] if is_rewritten else ():
        assert main(["pack", model, model]) == 0
        assert release_of(Path(model))
    assert main(then["command"].split()) == 0
    found = json.loads(Path("result.json").read_text())["utts"]
    assert {
        name: [[each["rec_text"], pytest.approx(each["score"], abs=1e-4)] for each in one["output"]]
        for name, one in found.items()
    } == then["hypotheses"]


@pytest.mark.parametrize(("model", "digest"), RESULTS["digests"].items())
def test_a_digest_stays_also_through_packing(model, digest):
    assert main(["pack", model, "packed"]) == 0
    assert [ModelHeader.read(Path(name)).digest for name in (model, "packed")] == [digest] * 2


@pytest.mark.parametrize("name", RESULTS["runs"])
def test_a_stopped_run_ends_where_it_would_have(name, caplog):
    outdir = Path(name)
    assert Recorded(FOLDER).train_here(outdir) == 0
    assert f"Resuming from {name}/snapshot.iter.5" in caplog.text
    ours, theirs = (saved(outdir, file).model for file in ("model.last", f"../{name}.last"))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=1e-8)
    for now, then in zip(log_of(outdir), RESULTS["runs"][name]["log"], strict=True):
        assert now == pytest.approx({key: then[key] for key in then.keys() - {"elapsed_time"}})


def test_a_model_transcribes_with_an_estimated_framing():
    model, usual = ModelFile.load(Path("ctc")), torch.load("ctc")["usual_frames"]
    assert usual and model.framing == Framing.guess(usual, model.features)
    assert main(["transcribe", "ctc", "u0.wav"]) == 0


def test_what_the_next_release_recorded_is_not_estimated():
    framing = Framing(70, 8, 31, any_sound=True)
    recorded = {"framing": asdict(framing), "takes_normalised": False}
    torch.save(torch.load("imported") | recorded, "imported")
    model = ModelFile.load(Path("imported"))
    assert (model.framing, model.takes_normalised) == (framing, False)


def test_damage_is_noticed(capsys):
    whole = Path("ctc").read_bytes()
    largest = max(torch.load("ctc")["weights"].values(), key=torch.numel)
    place = whole.index(largest.numpy().tobytes())
    for damaged in (whole[:-100], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
        Path("ctc").write_bytes(damaged)
        assert main(["pack", "ctc", "packed"]) == 1
        assert "ctc is damaged" in capsys.readouterr().err
