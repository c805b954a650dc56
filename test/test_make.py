"""How `make` comes by its Python."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from cluster_fixtures import put_program

ROOT = Path(__file__).parents[1]
VERSION, PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}", sys._base_executable
FETCH = f'mkdir -p "$1/bin" && ln -s {PYTHON} "$1/bin/python3"'


@pytest.fixture
def find(tmp_path):
    """Runs a copy of the script on a machine that has only the programs in tmp_path/bin."""
    shutil.copy(ROOT / "tools/find_python.sh", tmp_path)
    put_program(tmp_path / "bin", "python3", "exit 1")
    for name in ("bash", "dirname", "mkdir", "ln"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))

    def find():
        command, env = [tmp_path / "find_python.sh", VERSION], {"PATH": f"{tmp_path}/bin"}
        return subprocess.run(command, env=env, capture_output=True, text=True)

    return find


def is_found(done):
    return done.returncode == 0 and Path(done.stdout.strip()).samefile(PYTHON)


def test_it_is_found_whatever_python3_is(find, tmp_path):
    (tmp_path / f"bin/python{VERSION}").symlink_to(PYTHON)
    assert is_found(find())


def test_a_shim_that_fails_is_passed_over_for_pyenvs_own_copy(find, tmp_path):
    put_program(tmp_path / "bin", f"python{VERSION}", "exit 127")
    put_program(tmp_path / "bin", "pyenv", f"set -- {tmp_path}/pyenv; {FETCH}; echo $1")
    assert is_found(find())


@pytest.mark.parametrize(
    ("program", "body"),
    [
        ("uv", f'[ "$2" = install ] && set -- "$5/cpython-$6.0-linux" && {FETCH}'),
        ("micromamba", f'set -- "$5" && {FETCH}'),
    ],
)
def test_it_is_fetched_once_on_a_machine_that_has_none(find, tmp_path, program, body):
    put_program(tmp_path / "bin", program, body)
    first, second = find(), find()
    assert is_found(first) and "is being fetched" in first.stderr
    assert is_found(second) and not second.stderr


def test_with_no_way_to_fetch_one_the_message_says_what_to_do(find):
    done = find()
    assert (done.returncode, done.stdout) == (1, "")
    assert f"make PYTHON=/path/to/python{VERSION}" in done.stderr
