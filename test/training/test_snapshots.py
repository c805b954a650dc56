"""A snapshot holds the whole state of every optimizer, and of the loss scaler."""

import pytest
from training_runs import distance, log_of, signal_at

from asr_toolkit.storage import container

OPTIMIZERS = ["adadelta", "sgd", "adam", "adamw", "noam", "whitened"]


@pytest.mark.parametrize(
    "flag", [*(f"--opt={name}" for name in OPTIMIZERS), "--train-dtype=float16"]
)
def test_a_run_goes_on_exactly(dump, out, tmp_path, monkeypatch, flag):
    assert dump.train_here(tmp_path / "unbroken", flag) == 0
    signal_at(monkeypatch, "backward", 2)
    assert dump.train_here(out, flag) == 75
    assert dump.train_here(out, flag) == 0
    assert distance(out, tmp_path / "unbroken") == 0
    assert log_of(out) == log_of(tmp_path / "unbroken")
    ours, theirs = (
        container.read(folder / "snapshot.ep.1", "snapshot")["state"]
        for folder in (out, tmp_path / "unbroken")
    )
    assert ours == theirs
    assert bool(ours["scaler"]) == flag.endswith("16")
