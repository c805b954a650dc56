"""A user's own encoder, front end, decoder and loss, in real processes that import them."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from manual_pages import ROOT, blocks
from recipe_runs import TONES, say
from training_runs import Dump, log_of

OWN_PARTS = ROOT / "test/own_parts.py"
DEFAULTS = ROOT / "egs/template/asr1/conf/train.yaml"


def asrtk(*words, status=0):
    done = subprocess.run(
        [sys.executable, "-m", "asr_toolkit", *map(str, words)],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"OMP_NUM_THREADS": "1"},
    )
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done.stderr if status else done.stdout


def add_parts(recipe, code):
    (parts := recipe / "local/parts.py").write_text(code)
    return parts


def manuals_encoder():
    [code] = [b.code for b in blocks(ROOT / "docs/models.md") if b.file == "local/parts.py"]
    return code


def test_the_manuals_encoder_is_short_and_trains_with_a_new_recipes_settings(tmp_path):
    assert len(manuals_encoder().splitlines()) < 40
    (parts := tmp_path / "parts.py").write_text(manuals_encoder())
    flags = ["--config", DEFAULTS, "--etype=stacked", "--stack=2", "--epochs=2"]
    asrtk("--import", parts, *Dump.make(tmp_path).arguments(tmp_path / "out", *flags))
    assert len(log := log_of(tmp_path / "out")) == 2 and log[1]["main/loss"] < log[0]["main/loss"]


@pytest.mark.slow
def test_a_recipe_imports_its_parts_and_a_model_file_does_not(prepared, tmp_path):
    code = manuals_encoder()
    parts = add_parts(prepared, code + f"open({str(tmp_path / 'ran')!r}, 'w').close()\n")
    output = prepared.run("--train-config", DEFAULTS, "--etype=stacked", "--stack=4", "--epochs=1")
    assert "--interctc-weight has no effect with --etype stacked" in output
    model = prepared.one("exp/train_stacked_*/model.asr")
    say(clip := tmp_path / "clip.wav", "one two")

    (tmp_path / "ran").unlink()
    refusal = asrtk("transcribe", model, clip, status=1)
    assert "--etype stacked" in refusal and "asrtk --import" in refusal
    assert not (tmp_path / "ran").exists()
    assert "text" in json.loads(
        asrtk("--import", parts, "transcribe", model, clip, "--format=json")
    )


def test_parts_that_are_not_chosen_rename_nothing(prepared):
    before = prepared.run("--dry-run", "--stage=4", "--stop-stage=4")
    add_parts(prepared, OWN_PARTS.read_text())
    assert prepared.run("--dry-run", "--stage=4", "--stop-stage=4") == before
    assert "imported are: count" in prepared.refuses("--losses=cuont")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("@register('blstm')\nclass A(EncoderSettings): pass", "blstm is one of asr_toolkit's own"),
        ("@register('a')\nclass A(EncoderSettings):\n  b: int = 1", "declare A.b as setting("),
        ("@register('a')\nclass A(LossSettings):\n  adim: int = setting(1, '')", "name of its own"),
        ("@register('a')\nclass A(LossSettings):\n  seed: int = setting(1, '')", "name of its own"),
    ],
)
def test_a_part_that_would_be_misread_is_refused(tmp_path, code, message):
    (parts := tmp_path / "parts.py").write_text(f"from asr_toolkit.models.parts import *\n{code}\n")
    assert message in asrtk("--import", parts, "train", "--help", status=1)


@pytest.mark.slow
def test_a_waveform_front_end_with_its_own_decoder_and_loss_learns(fresh, tmp_path):
    parts = add_parts(fresh, OWN_PARTS.read_text())
    with (fresh / "run.sh").open("a") as script:
        script.write("echo a line of my own\n")
    flags = ["--frontend=spectrum", "--decoder=glancing", "--losses=count", "--count-weight=0.2"]
    flags += ["--eunits=32", "--eprojs=32", "--lr=0.01", "--epochs=60", "--unit=word"]
    fresh.run(
        *flags,
        "--recog-set=train",
        "--ngpu=2",
        "--device=cpu",
        "--criterion=loss",
        "--recog-model=model.last",
    )
    assert not fresh.count("dump/*/*/*.ark") - fresh.count("dump/*/*/cmvn.ark")
    log = json.loads(fresh.one("exp/*/results/log").read_text())
    assert log[-1]["main/loss_count"] < log[0]["main/loss_count"] / 2
    assert json.loads(fresh.one("exp/*/decode_*/score.json").read_text())["wer"] == 0

    # The loss is no part of the model file.
    parts.write_text(OWN_PARTS.read_text().partition('@register("count")')[0])
    model = shutil.copy(fresh.one("exp/*/model.asr"), tmp_path)
    say(clip := tmp_path / "clip.wav", " ".join(said := list(TONES)[2:0:-1]))
    found = json.loads(asrtk("--import", parts, "transcribe", model, clip, "--format=json"))
    assert [word["word"] for word in found["words"]] == said
    assert (found["words"][0]["start"], found["words"][-1]["end"]) == pytest.approx(
        (0, 0.6), abs=0.2
    )
