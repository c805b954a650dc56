"""GPU clusters lag behind, so the source must run from a checkout on Python 3.12 and torch 2.11."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PYTHON = ROOT / "tools/venv-oldest/bin/python"
# Annotations are evaluated at import before Python 3.14, so every module is tried.
IMPORT_ALL = """
import importlib, pkgutil, asr_toolkit
for module in pkgutil.walk_packages(asr_toolkit.__path__, "asr_toolkit."):
    if not module.name.endswith(("__main__", "inference.export")):  # which needs the onnx extra
        importlib.import_module(module.name)
"""


@pytest.mark.slow
@pytest.mark.skipif(not PYTHON.exists(), reason="`make test-slow` builds tools/venv-oldest")
def test_the_demo_runs_from_the_checkout(tmp_path):
    def run(*command, cwd=tmp_path):
        env = {"PATH": os.defpath, "HOME": tmp_path, "ASRTK_PYTHON": PYTHON}
        done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(PYTHON, "-c", IMPORT_ALL, cwd=ROOT)
    run(ROOT / "tools/bin/asrtk", "new-recipe", "demo", "--from", "demo")
    versions = run("bash", "-c", ". demo/path.sh && asrtk doctor --device cpu")
    assert "Python 3.12." in versions and "torch 2.11." in versions
    run("demo/run.sh")
    (score,) = tmp_path.glob("demo/exp/*/decode_test*/score.json")
    assert json.loads(score.read_text())["wer"] < 3
