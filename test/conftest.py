import os
import sys

import pytest

# A recipe that reaches its download stage must never find a real mirror.
os.environ["ASRTK_MIRROR"] = "http://127.0.0.1:9/"
# The tests' models are too small to gain from threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# As in this process, so in the commands that tests start.
os.environ["PYTHONWARNINGS"] = "error"


@pytest.fixture(autouse=True)
def subnormal_numbers():
    """A command run in this process flushes them to zero, which Hypothesis can't work with."""
    if torch := sys.modules.get("torch"):
        torch.set_flush_denormal(False)
