"""Stages 4 and 5, through run.sh with a tiny model."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys

import pytest
from cluster_fixtures import wait_until
from recipe_runs import ROOT, Recipe, finish, made, make_corpus, replace_in

from asr_toolkit.cli import main


def planned_name(recipe, *flags):
    lines = recipe.run("--dry-run", *flags).splitlines()
    words = shlex.split(next(line for line in lines if "--check-only" in line))
    return words[words.index("--outdir") + 1].split("/")[1]


def epochs_trained(recipe):
    return json.loads(recipe.one("exp/*/results/log").read_text())[-1]["epoch"]


def test_a_run_writes_and_shows_its_results(original_finished):
    recipe = original_finished
    decode = recipe.one("exp/train_blstmp_char_*/decode_test*")
    for name in (
        "ref.trn",
        "hyp.trn",
        "result.txt",
        "../train.log",
        "../model.asr",
        "../report.html",
    ):
        assert (decode / name).stat().st_size
    score = json.loads((decode / "score.json").read_text())
    assert (score["utterances"], score["words"]) == (2, 4)
    for text in (recipe.output, (decode / "../RESULTS.md").read_text()):
        assert f"| {score['wer']:.2f} " in text
    assert re.search(r"^ *epoch +update +time .*\bloss\b", recipe.output, re.MULTILINE)


def test_a_rerun_does_nothing(finished):
    before = finished.times()
    assert "| WER" in finished.run("--nj", 7, "--ngpu", 2, "--device", "cpu")
    assert finished.times() == before


def test_the_name_follows_the_model_and_its_data_alone(prepared):
    name = planned_name(prepared)
    same = ("--epochs", 9, "--ngpu", 2, "--device", "cpu", "--nj", 3, "--scheduler", "slurm")
    assert planned_name(prepared, *same, "--beam-size", 5, "--eunits", 8) == name
    assert planned_name(prepared, "--tag", "x") == f"{name}_x"
    changes = ("--eunits=9", "--seed=2", "--n-mels=23", "--unit=word", "--train-dev=test")
    names = {planned_name(prepared, change) for change in changes}
    replace_in(prepared / "data/dev/text", "one six", "one")
    assert len({name, *names, planned_name(prepared)}) == len(changes) + 2


def test_a_tag_is_for_one_model(prepared):
    (prepared / "cmd.sh").write_text("train_cmd=run.pl cuda_cmd=false")
    prepared.refuses("--stage", 4, "--tag", "base")
    output = prepared.refuses("--tag", "base", "--eunits", 9)
    assert "--eunits 8 (now 9)" in output
    assert "stage" not in output
    assert "hasn't finished. Run --stage 4" in prepared.refuses("--stage", 5, "--tag", "base")
    replace_in(prepared / "data/dev/text", "one six", "one")
    assert "other audio, transcripts or dictionary" in prepared.refuses("--tag", "base")
    assert prepared.count("exp/*") == 1


def test_too_few_gpus_stop_a_local_run_at_once(fresh):
    output = fresh.refuses("--ngpu", 4, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    assert "--device cpu" in output
    assert "stage -1" not in output


@pytest.mark.slow
def test_other_search_flags_get_a_folder_of_their_own(finished):
    earlier, model = finished.times("exp/*/decode*/*"), finished.one("exp/*/model.asr").read_bytes()
    finished.run("--stage", 5, "--beam-size", 3, "--nj", 2)
    assert finished.count("exp/*/decode_test_beam3_*/data.?.json") == 2
    assert earlier.items() <= finished.times().items()
    assert finished.one("exp/*/model.asr").read_bytes() != model
    sections = finished.one("exp/*/RESULTS.md").read_text().split("## ")[1:]
    assert [("beam-size 3" in s, "model.asr" in s) for s in sections] == [(1, 1), (0, 0)]


def test_two_experiments_are_compared_by_their_packed_decodes(finished, capsys):
    first = finished.one("exp/*")
    second = shutil.copytree(first, first.with_name("second"))
    other_search = shutil.copytree(finished.one("exp/second/decode*"), second / "decode_test_z")
    replace_in(other_search / "conf/decode.json", '"beam_size": 2', '"beam_size": 3')
    shutil.copy(other_search / "ref.trn", other_search / "hyp.trn")
    assert main(["compare", str(first), str(second), "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["a"] == found["b"] > 0
    assert main(["compare", str(first), str(other_search)]) == 0
    assert capsys.readouterr().out.startswith("test\nA: WER")
    assert main(["compare", str(first), str(second), "--set=dev"]) == 1
    assert "no set named dev was decoded by both" in capsys.readouterr().err


@pytest.mark.slow
def test_more_epochs_continue_and_decode_again(finished):
    assert "trained with --epochs 1" in finished.refuses("--stage", 5, "--epochs", 4)
    output = finished.run("--epochs", 4)
    assert epochs_trained(finished) == 4
    assert [name.count("/") for name in made(output)] == [1, 2, 2, 2]  # train, decode, pack, report
    assert finished.count("exp/*/train.log*") == 2
    assert not made(finished.run("--stage", 5))
    before = finished.times()
    assert "--epochs 1 is fewer than the 4" in finished.refuses()
    assert finished.times() == before
    finished.run("--stage", 5, "--beam-size", 3)
    assert "--beam-size 3 --epochs 4" in finished.one("exp/*/RESULTS.md").read_text()


def test_what_would_stop_stage_5_is_found_before_training(prepared):
    assert "won't write model.avg" in prepared.refuses("--stage", 4, "--recog-model", "model.avg")
    (prepared / "data/test/text").write_text("u10\nu11\n")
    assert "data/test/text holds no words" in prepared.refuses()
    assert not prepared.count("exp/*")


def test_a_snapshot_of_other_settings_is_refused_before_any_stage(finished):
    snapshot = finished.one("exp/*/results/snapshot.ep.1")
    assert "--eunits (then 8, now 9)" in finished.refuses("--resume", snapshot, "--eunits", 9)
    assert finished.count("exp/*") == 1


def test_a_default_that_has_changed_names_another_experiment(finished, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from asr_toolkit.first_defaults import FIRST_DEFAULTS\n"
        "FIRST_DEFAULTS['OptimizerSettings']['grad_clip'] = 4.0\n"
    )
    plan = finished.run("--dry-run", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert "asrtk train" in plan and finished.one("exp/*").name not in plan


@pytest.mark.slow
def test_a_moved_recipe_trains_on(with_own_corpus, tmp_path):
    with_own_corpus.run("--stop-stage", 4)
    moved = Recipe(with_own_corpus.path.rename(tmp_path / "moved"))
    features = moved.times("dump/*/fbank*/feats.*.ark")
    assert "Run --stage 1" in moved.refuses("--stage", 4)
    moved.run("--stop-stage", 4, "--epochs", 2)
    assert epochs_trained(moved) == 2
    assert moved.times("dump/*/fbank*/feats.*.ark") == features  # only indexed again


@pytest.mark.slow
def test_a_second_run_of_one_experiment_waits_and_can_be_stopped(prepared):
    first = prepared.start("--epochs", 100_000)
    wait_until(lambda: prepared.count("exp/*/train.log"))
    second = prepared.start("--stage", 4)
    assert any("Waiting for another run.sh" in line for line in second.stdout)
    second.terminate()
    assert finish(second)[0] == -signal.SIGTERM

    # Nor does new data take the manifest from under the first.
    replace_in(prepared / "data/dev/text", "one six", "one")
    prepared.run("--stop-stage", 2)
    assert prepared.count("dump/dev/data*.json") == 2
    assert first.poll() is None
    first.terminate()
    finish(first)


@pytest.mark.slow
def test_resume_names_a_snapshot(finished):
    snapshot = sorted(finished.path.glob("exp/*/results/snapshot*"))[-1]
    assert not made(finished.run("--stage", 4, "--resume"))
    finished.run("--stage", 4, "--stop-stage", 4, "--resume", snapshot)
    assert f"--resume {snapshot}" in finished.one("exp/*/train.log").read_text()


@pytest.mark.slow
def test_a_deleted_score_needs_no_search(finished):
    results = finished.times("exp/*/decode*/data.*.json")
    finished.one("exp/*/decode*/score.json").unlink()
    finished.run()
    assert finished.count("exp/*/decode*/score.json") == 1
    assert finished.times("exp/*/decode*/data.*.json") == results


@pytest.mark.slow
def test_a_logged_command_can_be_pasted(finished):
    log = finished.one("exp/*/decode*/log/decode.1.log").read_text().splitlines()
    result = finished.one("exp/*/decode*/data.1.json")
    expected = result.read_text()
    result.unlink()
    subprocess.run(["bash", "-c", f". ./path.sh && {log[2][2:]}"], cwd=finished.path, check=True)
    assert result.read_text() == expected


@pytest.mark.slow
def test_a_stopped_training_continues_and_can_be_decoded(prepared):
    run = prepared.start("--epochs", 100_000)
    wait_until(lambda: prepared.count("exp/*/results/model.best"))
    run.terminate()
    assert finish(run)[0] == -signal.SIGTERM
    assert "hasn't finished" in prepared.refuses("--stage", 5)
    assert "model.best" in prepared.refuses("--stage", 5, "--recog-model", "model.bets")
    assert "| WER" in prepared.run("--stage", 5, "--recog-model", "model.best")
    epochs = epochs_trained(prepared) + 2
    prepared.run("--epochs", epochs, "--stop-stage", 4)
    assert epochs_trained(prepared) == epochs


@pytest.mark.slow
def test_two_experiments_at_once_with_awkward_tags(prepared):
    tags = ("JOB's $HOME", 'é "b" *')
    shared = ("--stage", 4, "--train-set", "train_perturb")  # which both find missing
    runs = [prepared.start(*shared, "--tag", tag, "--eunits", 8 + n) for n, tag in enumerate(tags)]
    statuses, outputs = zip(*map(finish, runs), strict=True)
    assert statuses == (0, 0), outputs
    names = [path.parent.name for path in prepared.path.glob("exp/*/model.asr")]
    assert sorted(name.split("_")[-1] for name in names) == sorted(tags)


def test_one_speaker_with_three_utterances_and_32_jobs(tmp_path):
    recipe = Recipe.for_corpus(tmp_path / "recipe", make_corpus(tmp_path / "corpus", [""] * 3))
    recipe.run("--nj", 32)
    assert json.loads(recipe.one("exp/*/decode_test*/score.json").read_text())["utterances"] == 1


@pytest.mark.parametrize("name", ["train", "recog"])
def test_espnets_launchers_call_asrtk(name):
    env = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}  # noqa: PTH120
    output = subprocess.check_output([ROOT / f"utils/asr_{name}.py", "--help"], env=env, text=True)
    assert f"usage: asrtk {name}" in output
