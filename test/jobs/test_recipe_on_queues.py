"""The real trainer under the real schedulers: warnings, time limits, cancellation and nodes.

test/recipe/test_on_queues.py compares whole recipes' scores.
"""

import json
import re
import shlex

import pytest
from cluster_fixtures import on, wait_for_text, wait_until
from recipe_runs import TINY_MODEL, Recipe, finish, replace_in

from asr_toolkit.cli import main

pytestmark = pytest.mark.slow

TRAIN = ("--stage", 4, "--stop-stage", 4)
EXACTLY = (*TRAIN, "--train-dtype", "float64")
TWO_NODES = ("--num-nodes", 2, "--ngpu", 2, "--device", "cpu", "--queue", "gpu")


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    recipe = Recipe(tmp_path_factory.mktemp("prepared") / "demo")
    assert main(["new-recipe", str(recipe.path), "--from", "demo"]) == 0
    (recipe / "conf/train.yaml").write_text(TINY_MODEL.replace("batch-size: 4", "batch-size: 8"))
    replace_in(recipe / "conf/train.yaml", "epochs: 1", "epochs: 2")
    recipe.run("--stop-stage", 2)
    return recipe


@pytest.fixture(scope="module")
def unbroken(prepared, tmp_path_factory):
    recipe = prepared.copy(tmp_path_factory.mktemp("unbroken") / "demo")
    recipe.run(*EXACTLY)
    return recipe


@pytest.fixture
def recipe(prepared, tmp_path):
    return prepared.copy(tmp_path / "it's a $demo")


def training_log(recipe):
    """Once the trainer has begun."""
    [log] = wait_until(lambda: list(recipe.path.glob("exp/*/train.log")))
    wait_for_text(log, " updates an epoch")
    return log


def weights(recipe):
    from asr_toolkit import load_model

    model = load_model(recipe.one("exp/*/results/model.last"))
    return [value for tensor in model.state_dict().values() for value in tensor.flatten().tolist()]


@on("slurm")
@pytest.mark.parametrize(("flags", "workers"), [((), 1), (TWO_NODES, 4)], ids=["one", "two nodes"])
def test_a_warned_training_ends_with_the_weights_of_an_unbroken_one(
    site, recipe, unbroken, flags, workers
):
    run = recipe.start(*EXACTLY, "--scheduler", "slurm", *flags, env=site.env)
    log = training_log(recipe)
    site.call("scancel", "--batch", "--signal=USR1", *site.jobs())
    status, output = finish(run)
    assert status == 0, output
    assert re.findall(r"with status (\d+)", log.read_text()) == ["75", "0"]
    assert f"with {workers} cpu worker" in output
    assert "Resuming from" in output
    assert weights(recipe) == pytest.approx(weights(unbroken), abs=1e-12)


@on("sge", "pbs")
def test_training_continues_past_a_time_limit_but_not_a_cancellation(site, recipe):
    (recipe / "cmd.sh").write_text(f"train_cmd=run.pl cuda_cmd='{site.launcher} --time 0:00:40'\n")
    run = recipe.start(*TRAIN, "--epochs", 100_000, env=site.env)
    log = training_log(recipe)
    wait_for_text(log, "Resuming from")
    site.cancel(*site.jobs())
    status, output = finish(run)
    assert status == 1, output
    assert int(re.search(r"Resuming from .* (\d+) updates", output)[1]) > 0
    assert (log.read_text().count("# Started"), site.jobs()) == (2, [])


@on("slurm")
def test_a_cancelled_training_saves_and_waits_for_the_user(site, recipe):
    run = recipe.start(*TRAIN, "--epochs", 100_000, "--scheduler", "slurm", env=site.env)
    log = training_log(recipe)
    site.cancel(*site.jobs())
    status, output = finish(run)
    assert (status, "CANCELLED" in output, site.jobs()) == (1, True, [])
    assert re.findall(r"with status (\d+)", log.read_text()) == ["75"]
    assert recipe.count("exp/*/results/snapshot.*") > 0


@on("sge")
def test_an_espnet_command_line_reaches_the_gpu_queue(site, recipe):
    line = (
        "--stage 4 --stop-stage 4 --queue g.q --ngpu 4 --etype vggblstm --elayers 1 --eunits 8 "
        "--eprojs 8 --vgg-channels 2 --batchsize 16 --train_set train_perturb --maxlen_in 2200 "
        "--scheduler sge --device cpu --epochs 1 --minibatches 2"
    )
    output = recipe.run(*shlex.split(line), env=site.env)
    assert "with 4 cpu workers" in output
    record = site.call("qacct", "-j", "train").stdout.split("=====")[-1]
    assert re.search(r"^qname +g\.q", record, re.MULTILINE)
    assert re.search(r"^category .*gpu=4", record, re.MULTILINE)
    assert json.loads(recipe.one("exp/train_perturb*/results/log").read_text())[-1]["epoch"] == 1
