"""Places to run jobs in tests: this machine, a real Slurm, a real Grid Engine, and a PBS stand-in.

Import the fixtures that you need into a conftest.py or a test module.
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from asr_toolkit.jobs.runners import LAUNCHERS

SCRIPTS = Path(__file__).parent / "cluster"
UTILS = Path(__file__).parents[1] / "utils"
# What the machine that runs the tests may have set, and the runners would respect.
_UNSET = ("OMP_", "MKL_", "OPENBLAS_", "CUDA_VISIBLE", "SLURM_", "SBATCH_", "SGE_", "PBS_")


@dataclass
class Site:
    scheduler: str
    env: dict[str, str] = field(repr=False)

    @property
    def launcher(self):
        return str(UTILS / LAUNCHERS[self.scheduler])

    def start(self, *command, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        return subprocess.Popen(list(map(str, command)), env=self.env | (env or {}), **options)

    def call(self, *command, timeout=240, **options):
        return finish(self.start(*command, **options), timeout)

    def submit(self, *arguments, **options):
        return self.start(self.launcher, *arguments, **options)

    def run(self, *arguments, **options):
        return self.call(self.launcher, *arguments, **options)

    def jobs(self):
        """The ids of the jobs that are in the queue."""
        command = {"slurm": ["squeue", "-h", "-o", "%F"], "sge": ["qstat"], "pbs": ["qstat"]}
        rows = self.call(*command[self.scheduler]).stdout.splitlines()
        return sorted({row.split()[0] for row in rows if row.split()[0].isdigit()}, key=int)

    def cancel(self, *jobs):
        self.call("scancel" if self.scheduler == "slurm" else "qdel", *jobs)

    def clear(self):
        if self.scheduler != "local" and (jobs := self.jobs()):
            self.cancel(*jobs)
            wait_until(lambda: not self.jobs())


def finish(process, timeout=240):
    try:
        stdout, stderr = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        process.terminate()
        raise
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return value


def wait_for_text(path, text, count=1, timeout=120):
    wait_until(lambda: Path(path).exists() and Path(path).read_text().count(text) >= count, timeout)


def put_program(folder, name, body):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/bash\n{body}\n")
    (folder / name).chmod(0o755)


def _clean_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith(_UNSET)}


@contextmanager
def _cluster(scheduler, programs):
    if os.geteuid() != 0:
        pytest.skip("starting a test cluster needs root")
    if missing := [name for name in (*programs, "ip", "unshare") if not shutil.which(name)]:
        pytest.skip(f"not installed: {', '.join(missing)}")
    if subprocess.run(["unshare", "--net", "--uts", "true"]).returncode:
        pytest.skip("a test cluster needs a network namespace, which can't be made here")
    environment = _clean_environment()
    with tempfile.TemporaryDirectory(dir="/tmp") as state:  # short enough for a socket's path
        try:
            subprocess.run([SCRIPTS / f"{scheduler}-up.sh", state], env=environment, check=True)
            command = ["bash", "-c", '. "$0/env.sh" && env -0', state]
            pairs = subprocess.check_output(command, env=environment, text=True).split("\0")[:-1]
            yield Site(scheduler, dict(pair.split("=", 1) for pair in pairs))
        finally:
            subprocess.run([SCRIPTS / f"{scheduler}-down.sh", state], env=environment, check=True)


@pytest.fixture(scope="session")
def slurm():
    """Nodes n1 and n2, with 2 GPUs each. Partitions cpu, gpu, short (10 minutes) and spare."""
    with _cluster("slurm", ["slurmctld", "slurmd", "sbatch", "munged"]) as site:
        yield site


@pytest.fixture(scope="session")
def sge():
    """Queues all.q and g.q, which has 4 GPUs."""
    with _cluster("sge", ["sge_qmaster", "sge_execd", "qsub"]) as site:
        yield site


def _stand_in(state, flavour):
    for name in ("qsub", "qstat", "qdel"):
        words = [sys.executable, "-IS", SCRIPTS / "pbs_stand_in.py", state, flavour, name]
        put_program(state / "bin", name, f'exec {shlex.join(map(str, words))} "$@"')
    return Site("pbs", _clean_environment() | {"PATH": f"{state / 'bin'}:{os.environ['PATH']}"})


@pytest.fixture
def pbs(tmp_path_factory):
    return _stand_in(tmp_path_factory.mktemp("pbs"), "pro")


@pytest.fixture
def torque(tmp_path_factory):
    return _stand_in(tmp_path_factory.mktemp("torque"), "torque")


@pytest.fixture
def local():
    return Site("local", _clean_environment())


def on(*names):
    """Run a test with its `site` fixture as each of these; the real clusters are slow."""
    cases = [
        pytest.param(n, marks=[] if n in ("local", "pbs") else pytest.mark.slow) for n in names
    ]
    return pytest.mark.parametrize("site", cases, indirect=True)


@pytest.fixture
def site(request):
    chosen = request.getfixturevalue(request.param)
    yield chosen
    chosen.clear()
