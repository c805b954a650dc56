import pytest
from training_runs import Dump


@pytest.fixture
def dump(tmp_path):
    return Dump.make(tmp_path / "dump")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results"
