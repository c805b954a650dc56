import numpy as np
from tiny_models import BINS
from training_runs import Dump


def test_faster_speech_can_still_be_aligned(tmp_path, caplog, capfd):
    """Each utterance is as short as CTC allows: 3 tokens and a repeat, at a stride of 4."""
    rng = np.random.default_rng(0)
    tight = {f"s-u{n}": (rng.normal(size=(13, BINS)).astype("f"), [3, 3, 4]) for n in range(10)}
    assert Dump.make(tmp_path / "dump", tight).train_here(tmp_path / "out", "--tempo-change=1") == 0
    assert "skipped" not in caplog.text + "".join(capfd.readouterr())
