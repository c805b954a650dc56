import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

TOOL = Path(__file__).parents[1] / "tools/gpu_check.py"


def check(tmp_path, *arguments, **variables):
    """The exit status, each check's result, and the report."""
    command = [sys.executable, TOOL, *arguments, f"--report={tmp_path}/new/report.md"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | variables, capture_output=True)
    report = (tmp_path / "new/report.md").read_text()
    return done.returncode, dict(re.findall(r"^\| ([a-z]+) \| (\w+)", report, re.MULTILINE)), report


@pytest.mark.slow
def test_the_cpu_rehearses_every_check(tmp_path):
    status, results, report = check(tmp_path, "--device=cpu")
    names = ["doctor", "models", "updates", "search", "commands", "workers", "timing", "recipe"]
    assert (status, results) == (0, dict.fromkeys(names, "passed")), report
    assert "rehearsed on a CPU" in report and "vggblstm 3 x 1024" in report and "WER" in report


@pytest.mark.slow
def test_without_a_gpu_checks_fail_and_are_not_skipped(tmp_path):
    status, results, report = check(tmp_path, "doctor", "timing", "search", CUDA_VISIBLE_DEVICES="")
    assert (status, results) == (1, dict.fromkeys(["doctor", "timing", "search"], "FAILED"))
    assert "this machine has 0 GPUs" in report


def test_a_check_that_hangs_is_stopped_with_all_that_it_started(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(TOOL.parent)
    from gpu_checks.running import Check, Runner

    os.mkfifo(tmp_path / "pipe")
    pipe = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    hang = f"import os; os.system('echo started; sleep 600 > {tmp_path}/pipe')"
    outcome = Runner("cpu", float("inf")).run(Check("hangs", ["-I", "-S", "-c", hang], 1))
    assert outcome.fault == "stopped after 1 s"
    os.set_blocking(pipe, True)
    assert os.read(pipe, 1) == b""  # which waits for every writer to end
    os.close(pipe)
    assert Runner("cpu", 0).run(Check("late", ["-c", ""], 1)).fault == "no time was left for it"
