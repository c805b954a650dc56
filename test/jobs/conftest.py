from pathlib import Path

import pytest
from cluster_fixtures import local, pbs, sge, site, slurm, torque  # noqa: F401


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def trainer():
    """A command that works until it is signalled, saves and exits 75, and then finishes."""
    Path("trainer.sh").write_text(
        "saved=saved${SLURM_NODEID:-0}\n"
        "if [ -e $saved ]; then echo continued; exit 0; fi\n"
        "trap 'sleep ${SLURM_NODEID:-0}; touch $saved; exit 75' USR1 USR2 TERM\n"
        "echo started\n"
        "while :; do sleep 0.1; done\n"
    )
    return ["bash", "trainer.sh"]
