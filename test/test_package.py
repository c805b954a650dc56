"""The built package, away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
BUILD_SDIST = "from setuptools import build_meta; build_meta.build_sdist('dist')"


def run(*command, cwd, **options):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def used_checkout(folder):
    """A copy of this one, in which a recipe has been run. Returns the names of its sources."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    names = [name for name in listed.split("\0") if (ROOT / name).is_file()]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    for output in ("data", "dump", "exp", "downloads"):
        for name in ("RESULTS.md", "run.sh", "corpus.py", "conf/train.yaml"):
            (path := folder / "egs/demo/asr1" / output / name).parent.mkdir(exist_ok=True)
            path.touch()
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        run(*GIT, *step, cwd=folder)
    return names


def executable_by_name(wheel):
    with zipfile.ZipFile(wheel) as archive:
        files = (file for file in archive.infolist() if ".dist-info/" not in file.filename)
        return {file.filename: bool(file.external_attr >> 16 & 0o100) for file in files}


@pytest.mark.slow
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_a_wheel_holds_the_sources_alone_and_runs_the_demo(tmp_path):
    checkout, venv = tmp_path / "checkout", tmp_path / "venv"
    expected = {
        "asr_toolkit/" + name.removeprefix("asr_toolkit/"): os.access(checkout / name, os.X_OK)
        for name in used_checkout(checkout)
        if name.startswith(("asr_toolkit/", "egs/", "utils/"))
    }
    assert expected["asr_toolkit/utils/asr_train.py"] and "asr_toolkit/py.typed" in expected
    run(sys.executable, "-c", BUILD_SDIST, cwd=checkout)
    (sdist,) = checkout.glob("dist/*.tar.gz")
    for kind, source in {"tree": checkout, "git": f"git+file://{checkout}", "sdist": sdist}.items():
        run(*PIP, "wheel", *OFFLINE, "--wheel-dir", kind, source, cwd=tmp_path)
        (wheel,) = tmp_path.glob(f"{kind}/*.whl")
        assert executable_by_name(wheel) == expected, kind
    assert run(*GIT, "status", "--porcelain", cwd=checkout) == ""
    shutil.rmtree(checkout)

    run(sys.executable, "-m", "venv", "--without-pip", venv, cwd=tmp_path)
    run(*PIP, "--python", venv / "bin/python", "install", *OFFLINE, wheel, cwd=tmp_path)
    # The dependencies are borrowed. Python doesn't follow their folder's link to this checkout.
    (packages,) = venv.glob("lib/python*/site-packages")
    borrowed = [path for path in sys.path if path.endswith("-packages")]
    (packages / "borrowed.pth").write_text("\n".join(borrowed))
    user = {"cwd": tmp_path, "env": {"PATH": os.defpath, "HOME": tmp_path, "OMP_NUM_THREADS": "1"}}
    where = run(venv / "bin/python", "-c", "import asr_toolkit as a; print(a.__file__)", **user)
    assert Path(where.strip()).is_relative_to(packages)

    run(venv / "bin/asrtk", "new-recipe", "x", "--from", "demo", **user)
    run("x/run.sh", "--epochs", "1", "--minibatches", "2", "--nj", "1", "--beam-size", "1", **user)
    (experiment,) = (model.parent for model in tmp_path.glob("x/exp/*/model.asr"))
    assert "<audio" in (experiment / "report.html").read_text()
    assert "--train-json" in run("bash", "-c", ". x/path.sh && asr_train.py --help", **user)
