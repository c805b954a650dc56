import json
import sys

import pytest
import torch
from training_runs import AUGMENT, EXACT, distance, log_of

from asr_toolkit.cli import main

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")
FLAGS = [*EXACT, *AUGMENT, "--epochs=2"]


def torchrun(count):
    local = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={count}"]
    return [sys.executable, "-m", "torch.distributed.run", *local]


@pytest.mark.parametrize(
    ("flags", "launcher"),
    [
        (["--ngpu=1"], ()),
        (["--ngpu=1"], torchrun(1)),
        (["--ngpu=1", "--dist-backend=gloo"], torchrun(2)),
        (["--ngpu=2"], ()),
    ],
    ids=["alone", "NCCL with one worker", "two gloo workers", "NCCL with two workers"],
)
def test_gpu_workers_equal_one_cpu_worker(dump, tmp_path, flags, launcher):
    if "--ngpu=2" in flags and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    assert dump.train_here(tmp_path / "cpu", *FLAGS) == 0
    assert "cuda worker" in dump.train(tmp_path / "gpu", *FLAGS, *flags, launcher=launcher)
    assert distance(tmp_path / "cpu", tmp_path / "gpu") < 1e-9


def test_whitening_on_a_gpu_equals_the_cpus(dump, tmp_path):
    for ngpu in (0, 1):
        dump.train(tmp_path / f"n{ngpu}", *FLAGS, "--opt=whitened", f"--ngpu={ngpu}")
    assert distance(tmp_path / "n0", tmp_path / "n1") < 1e-9


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_mixed_precision_stays_near_float32(dump, tmp_path, dtype):
    for name in ("float32", dtype):
        dump.train(tmp_path / name, "--ngpu=1", f"--train-dtype={name}")
    losses = [log_of(tmp_path / name)[-1]["validation/main/loss"] for name in ("float32", dtype)]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)


@pytest.mark.parametrize("search", ["beam", "greedy", "rescore"])
def test_search_on_a_gpu_equals_the_cpus(dump, out, search):
    assert dump.train_here(out, *EXACT) == 0
    texts = []
    for ngpu in (0, 1):
        paths = [f"--recog-json={dump.folder}/train.json", f"--result-label={out}/result.json"]
        flags = [f"--model={out}/model.last", f"--search={search}", f"--ngpu={ngpu}"]
        assert main(["recog", *paths, *flags]) == 0
        results = json.loads((out / "result.json").read_text())["utts"]
        texts.append([result["output"][0]["rec_text"] for result in results.values()])
    assert texts[0] == texts[1]
