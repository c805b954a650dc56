"""These tests hold a GPU to the CPU. With ASRTK_TEST_DEVICE=cpu, the CPU rehearses them."""

import os

import pytest
import torch
from training_runs import Dump


@pytest.fixture(scope="session")
def device():
    if "ASRTK_TEST_DEVICE" not in os.environ and not torch.cuda.is_available():
        pytest.skip("torch sees no GPU")
    return torch.device(os.environ.get("ASRTK_TEST_DEVICE", "cuda"))


@pytest.fixture(scope="session")
def on_device(device):
    """The flags that send a trainer's workers there."""
    return ["--device=cpu" if device.type == "cpu" else "--device=auto"]


@pytest.fixture
def dump(tmp_path):
    return Dump.make(tmp_path / "dump")
