import sys

import torch
from training_runs import AUGMENT, EXACT, distance

FLAGS = [*EXACT, *AUGMENT, "--epochs=2"]


def torchrun(count):
    local = ["--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={count}"]
    return [sys.executable, "-m", "torch.distributed.run", *local]


def equals_one_cpu_worker(dump, folder, *flags, launcher=()):
    assert dump.train_here(folder / "cpu", *FLAGS) == 0
    output = dump.train(folder / "group", *FLAGS, *flags, launcher=launcher)
    assert distance(folder / "cpu", folder / "group") < 1e-9
    return output


def test_a_group_of_one_worker(dump, tmp_path, device, on_device):
    """Which is all that one card can run of NCCL."""
    output = equals_one_cpu_worker(dump, tmp_path, "--ngpu=1", *on_device, launcher=torchrun(1))
    assert f"with 1 {device.type} worker" in output


def test_two_workers(dump, tmp_path, device, on_device, capsys):
    if device.type == "cuda" and torch.cuda.device_count() > 1:
        way, flags, launcher = "a card each, over NCCL", ["--ngpu=2"], ()
    else:
        way = f"sharing {device.type}, over gloo"
        flags, launcher = ["--ngpu=1", "--dist-backend=gloo", *on_device], torchrun(2)
    with capsys.disabled():
        print(f"\nTwo workers, {way}.")
    output = equals_one_cpu_worker(dump, tmp_path, *flags, launcher=launcher)
    assert f"with 2 {device.type} workers" in output
