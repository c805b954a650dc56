"""The number of workers changes the speed, never the update. Every worker is a real process."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from tiny_models import BINS, OUTPUTS, SIZES, batch_of
from training_runs import (
    AUGMENT,
    EXACT,
    PATIENCE,
    Dump,
    distance,
    log_of,
    output_of,
    utterances,
    weights,
    workers,
)

from asr_toolkit import load_model
from asr_toolkit.batching.examples import Example
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.models.settings import ModelSettings

slow = pytest.mark.slow
ROUNDING = 1e-9
# With 180 frames a batch, these make batches of 1, 2, 3, 5, 6 and 9 utterances.
LENGTHS = [180, 91, 89, 62, 60, 58, 38, 37, 36, 35, 34, 31, 31, 30, 30, 29, 29, *[20] * 9]
FLAGS = [*EXACT, *AUGMENT, "--batch-size=0", "--batch-frames-in=180", "--report-interval-iters=2"]
FLAGS += ["--lr=0.01", "--grad-clip=3", "--lsm-weight=0.1", "--epochs=2"]


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """A dump, and one worker's result on it. Its validation set has two utterances."""
    folder = tmp_path_factory.mktemp("uneven")
    dump = Dump.make(folder / "dump", utterances(LENGTHS))
    assert dump.train_here(folder / "one", *FLAGS) == 0
    assert log_of(folder / "one")[-1]["iteration"] == 2 * 6
    return dump, folder / "one"


def assert_same_run(first, second):
    assert distance(first, second) < ROUNDING
    assert log_of(first) == [pytest.approx(entry, abs=ROUNDING) for entry in log_of(second)]


@pytest.mark.parametrize("count", [2, pytest.param(3, marks=slow), pytest.param(4, marks=slow)])
def test_several_workers_equal_one(uneven, out, count):
    dump, one = uneven
    assert f"with {count} cpu workers" in dump.train(out, *FLAGS, *workers(count))
    assert_same_run(out, one)


@slow
def test_averaging_the_shards_means_would_be_caught(uneven, out):
    dump, one = uneven
    fault = """
backward = Updater.backward
def mean_of_means(self, pieces, count, iteration):
    return backward(self, pieces, self.workers.size * max(1, sum(map(len, pieces))), iteration)
Updater.backward = mean_of_means
"""
    dump.train(out, *FLAGS, *workers(2), fault=fault)
    assert distance(out, one) > 1e6 * ROUNDING


@pytest.mark.parametrize("clip", [0, 0.5])
def test_one_workers_update_is_that_of_the_mean_loss(tmp_path, out, clip):
    made = utterances([50, 44, 31, 30, 21])
    flags = [*EXACT, "--opt=adadelta", "--batch-size=2", "--accum-grad=3", f"--grad-clip={clip}"]
    assert Dump.make(tmp_path, made).train_here(out, *flags) == 0

    torch.manual_seed(1)
    model = HybridModel(BINS, OUTPUTS, ModelSettings(**SIZES)).double()
    for features, ids in made.values():
        batch = batch_of([Example("u", features, torch.tensor(ids).numpy())])
        (model(batch).per_utterance / 5).backward()
    norm = torch.cat([parameter.grad.flatten() for parameter in model.parameters()]).norm()
    assert norm > 0.5
    for parameter in model.parameters():
        parameter.grad *= clip / norm if clip else 1
    torch.optim.Adadelta(model.parameters(), rho=0.95, eps=1e-8).step()
    trained = load_model(out / "model.last").state_dict()
    torch.testing.assert_close(trained, model.state_dict(), rtol=0, atol=1e-12)


@slow
def test_workers_and_accumulation_trade_freely(dump, tmp_path):
    """17 utterances, four an update, so one update is short."""
    for count, accumulated in ((1, 4), (2, 2), (4, 1)):
        sizes = [f"--batch-size={4 // accumulated}", f"--accum-grad={accumulated}"]
        dump.train(tmp_path / f"w{count}", *EXACT, *AUGMENT, *sizes, *workers(count))
    assert_same_run(tmp_path / "w2", tmp_path / "w1")
    assert_same_run(tmp_path / "w4", tmp_path / "w1")


@slow
@pytest.mark.parametrize(
    "kind",
    [
        ["--accum-grad=4"],  # six batches, so the last group is short
        ["--mtlalpha=1"],
        ["--mtlalpha=0"],
        ["--opt=whitened"],
        ["--freeze-mods=enc."],
    ],
    ids=lambda flags: flags[0],
)
def test_every_kind_of_training_runs_on_several_workers(uneven, tmp_path, kind):
    dump, _ = uneven
    assert dump.train_here(tmp_path / "one", *FLAGS, *kind) == 0
    dump.train(tmp_path / "two", *FLAGS, *kind, *workers(2))
    assert distance(tmp_path / "one", tmp_path / "two", "model.best") < ROUNDING
    assert distance(tmp_path / "one", tmp_path / "two") < ROUNDING


@slow
def test_all_workers_go_back_to_adadeltas_best_model(tmp_path):
    """Validation wants tokens that training never has, so it gets worse."""
    unseen = {name: (features, [1, 2] * 3) for name, (features, _) in utterances([33, 47]).items()}
    dump = Dump.make(tmp_path / "dump", utterances(LENGTHS), unseen)
    flags = [*FLAGS, "--opt=adadelta", "--lr=20", "--criterion=loss", "--epochs=3"]
    assert dump.train_here(tmp_path / "one", *flags) == 0
    assert dump.train(tmp_path / "two", *flags, *workers(2)).count("back to epoch 1") == 2
    assert_same_run(tmp_path / "two", tmp_path / "one")


def test_validation_figures_ignore_the_batch_size(tmp_path):
    dump = Dump.make(tmp_path, valid=utterances([20, 25, 40, 77, 90], seed=2))
    figures = []
    for size in (1, 2, 5):
        assert dump.train_here(tmp_path / str(size), *EXACT, "--lr=0", f"--batch-size={size}") == 0
        figures.append({k: v for k, v in log_of(tmp_path / str(size))[-1].items() if "main" in k})
    assert len(figures[0]) == 10
    assert figures[0] == pytest.approx(figures[1], abs=ROUNDING) == figures[2]


@slow
def test_a_run_continues_with_another_number_of_workers(uneven, out):
    dump, one = uneven
    stop = "before_update(lambda i: i == 3 and RANK == 1 and os.kill(os.getpid(), signal.SIGUSR1))"
    assert "snapshot.iter.3" in dump.train(out, *FLAGS, *workers(3), fault=stop, status=75)
    assert "Resuming" in dump.train(out, *FLAGS, *workers(2))
    assert_same_run(out, one)


@slow
def test_running_out_of_memory_in_the_backward_pass_changes_nothing(uneven, out):
    dump, one = uneven
    fault = """
encode = HybridModel.encode
def hungry(self, features, lengths):
    encoded, lengths = encode(self, features, lengths)
    if RANK == 1 and len(lengths) > 1 and encoded.requires_grad:
        encoded.register_hook(lambda gradient: torch.empty(2**58))
    return encoded, lengths
HybridModel.encode = hungry
"""
    assert "Worker 1 ran out of memory" in dump.train(out, *FLAGS, *workers(2), fault=fault)
    assert_same_run(out, one)


@slow
def test_a_non_finite_gradient_on_one_worker_is_skipped_by_all(tmp_path):
    made = utterances(range(30, 64, 2))
    made["s1-u004"][0][7, 2] = float("nan")
    dump = Dump.make(tmp_path, made)
    assert dump.train_here(tmp_path / "one", *EXACT) == 0
    output = dump.train(tmp_path / "two", *EXACT, *workers(2))
    assert output.count("skipped by all workers: the loss or gradient of s1-u004 is") == 1
    assert weights(tmp_path / "two").isfinite().all()
    assert_same_run(tmp_path / "two", tmp_path / "one")


def can_unshare():
    return shutil.which("ip") and not subprocess.run(["unshare", "-n", "true"]).returncode


@slow
@pytest.mark.parametrize("starter", ["torchrun", "own launcher"])
def test_two_machines_of_two_workers_equal_one_worker(uneven, out, starter):
    if not can_unshare():
        pytest.skip("needs iproute2 and the right to make a network namespace")
    dump, one = uneven
    start = 'NODE_RANK=$node MASTER_ADDR=127.0.0.1 MASTER_PORT=29511 "$0" "$@" --num-nodes=2'
    if starter == "torchrun":
        start = (
            '"$0" -m torch.distributed.run --nnodes=2 --node-rank=$node --nproc-per-node=2 '
            '--master-addr=127.0.0.1 --master-port=29511 "$@"'
        )
    script = f"""
        ip link set lo up && ip addr add 127.0.0.2/8 dev lo || exit
        export GLOO_SOCKET_IFNAME=lo
        for node in 0 1; do {start} & pids="$pids $!"; done
        for pid in $pids; do wait $pid || exit; done
    """
    launcher = ["unshare", "-n", "sh", "-c", script, sys.executable]
    assert "with 4 cpu workers" in dump.train(out, *FLAGS, *workers(2), launcher=launcher)
    assert_same_run(out, one)


@slow
def test_workers_on_one_machine_listen_on_loopback_alone(dump, out):
    fault = """
from pathlib import Path
def list_listeners(iteration):
    links = [f"/proc/self/fd/{fd}" for fd in os.listdir("/proc/self/fd")]
    mine = {os.path.basename(os.path.realpath(link)) for link in links}  # some close meanwhile
    for table in ("tcp", "tcp6"):
        for row in map(str.split, Path(f"/proc/self/net/{table}").read_text().splitlines()[1:]):
            if row[3] == "0A" and f"socket:[{row[9]}]" in mine:
                os.write(1, f"listening={row[1].partition(':')[0]}\\n".encode())
before_update(list_listeners)
"""
    if not Path("/proc/self/net/tcp6").exists():
        pytest.skip("needs Linux's tables of sockets")
    with dump.start(out, *workers(2), fault=fault) as process:
        assert process.wait(PATIENCE) == 0
    found = {word for word in output_of(out).read_text().split() if word.startswith("listening=")}
    assert found
    assert found <= {"listening=0100007F", "listening=00000000000000000000000001000000"}
