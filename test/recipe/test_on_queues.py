"""Recipes on the real Slurm and Grid Engine, and on the PBS stand-in."""

import json
import os
import shlex
import signal
from pathlib import Path

import pytest
from cluster_fixtures import on, wait_until
from recipe_runs import Recipe, finish

from asr_toolkit.cli import main

pytestmark = pytest.mark.slow

BRIEFLY = ("--train-set", "train", "--epochs", 2, "--recog-set", "test", "--nj", 2)


def shipped(folder, name):
    assert main(["new-recipe", str(folder), "--from", name]) == 0
    return Recipe(folder)


def on_one_thread(site):
    """The number of threads changes the order of sums, and so the weights' last digits."""
    return site.env | {"OMP_NUM_THREADS": "1"}


def hypotheses(recipe):
    return recipe.one("exp/*/decode_test*/hyp.trn").read_text()


@pytest.fixture(scope="module")
def local_demo(tmp_path_factory):
    recipe = shipped(tmp_path_factory.mktemp("local"), "demo")
    recipe.run(*BRIEFLY)
    return recipe


@on("slurm", "sge", "pbs")
def test_the_demo_scores_as_it_does_locally(site, local_demo, tmp_path):
    recipe = shipped(tmp_path / "it's a $demo", "demo")
    recipe.run(*BRIEFLY, "--scheduler", site.scheduler, env=on_one_thread(site))
    assert recipe.count("exp/*/q/train*.sh") == 1
    assert hypotheses(recipe) == hypotheses(local_demo)
    scores = [each.one("exp/*/decode_test*/score.json") for each in (recipe, local_demo)]
    assert scores[0].read_text() == scores[1].read_text()


@on("slurm")
def test_two_nodes_train_as_one_worker_does(site, prepared, tmp_path):
    alone, flags = prepared.copy(tmp_path / "alone"), ("--stop-stage", 4, "--train-dtype=float64")
    alone.run(*flags)
    nodes = ("--queue", "gpu", "--num-nodes", 2, "--ngpu", 1, "--device", "cpu")
    prepared.run(*flags, "--scheduler", "slurm", *nodes, env=on_one_thread(site))
    logs = [json.loads(each.one("exp/*/results/log").read_text()) for each in (alone, prepared)]
    for key in ("main/loss", "validation/main/loss"):
        assert logs[1][-1][key] == pytest.approx(logs[0][-1][key], rel=1e-9)


@on("slurm", "sge")
def test_stopping_run_sh_cancels_its_job(site, prepared):
    run = prepared.start("--epochs", 100_000, "--scheduler", site.scheduler, env=site.env)
    wait_until(site.jobs)
    run.terminate()
    assert finish(run)[0] == -signal.SIGTERM
    wait_until(lambda: not site.jobs())


@on("sge")
def test_an_espnet_users_command_line_runs_on_grid_engine(site, tmp_path):
    datadir = Path(os.environ.get("ASRTK_TEST_DATA", "/nonexistent"))
    if not (datadir / "an4").is_dir():
        pytest.skip("ASRTK_TEST_DATA names no folder that holds an4/")
    recipe = shipped(tmp_path / "an4", "an4")
    recipe.run("--stage", 0, "--stop-stage", 3, "--datadir", datadir.absolute())
    line = (
        "--stage 4 --queue g.q --ngpu 4 --etype vggblstm --elayers 3 --eunits 1024 --eprojs 1024 "
        "--batchsize 16 --train_set train_nodev_perturb --maxlen_in 2200 "
        "--scheduler sge --device cpu --epochs 1 --minibatches 2"
    )
    run = recipe.start(*shlex.split(line), env=site.env)
    [job] = wait_until(site.jobs)
    request = site.call("qstat", "-j", job).stdout
    status, output = finish(run)
    assert status == 0, output
    assert "gpu=4" in request
    assert "g.q" in request
    assert recipe.count("exp/train_nodev_perturb_*/decode_*/score.json") == 2
