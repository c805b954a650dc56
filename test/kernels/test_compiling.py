"""Numba's cache may fail in any way, and kernels still run."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba.core import event

from asr_toolkit.kernels import compiling
from asr_toolkit.kernels.vectors import kernel


def test_a_thread_that_outlives_the_main_one_with_no_room_for_the_cache(tmp_path):
    program = """
import resource, threading, torch
from asr_toolkit.kernels.lstm import lstm
def serve():
    threading.main_thread().join()
    directions = [torch.nn.LSTM(3, 16), torch.nn.LSTM(3, 16)]
    print(*lstm(torch.ones(5, 1, 3), torch.tensor([5]), directions).shape)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
torch.set_num_threads(2)
threading.Thread(target=serve).start()
"""
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-B", "-c", program], env=env, capture_output=True, text=True
    )
    assert done.stdout == "5 1 32\n", done.stderr


@pytest.fixture
def run(tmp_path, monkeypatch):
    """A new process's first call, as it were. Gives the result, and whether it had to compile."""
    (tmp_path / "doubling.py").write_text("def double(x):\n    return 2 * x\n")
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))

    def run():
        spec = importlib.util.spec_from_file_location("doubling", tmp_path / "doubling.py")
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        monkeypatch.setitem(sys.modules, "doubling", module)
        with event.install_recorder("numba:compile") as compiles:
            return kernel(module.double)(4), bool(compiles.buffer)

    return run


@pytest.mark.parametrize("kept", [0, 0.5])
@pytest.mark.parametrize("damaged", ["*.nbi", "*.nbc"])
def test_a_cache_file_that_was_emptied_or_cut_is_made_again(run, tmp_path, damaged, kept):
    assert run() == (8, True)
    [file] = tmp_path.rglob(damaged)
    os.truncate(file, int(kept * file.stat().st_size))
    assert [run(), run()] == [(8, True), (8, False)]


def test_an_index_that_can_be_neither_read_nor_replaced(run, tmp_path):
    run()
    [index] = tmp_path.rglob("*.nbi")
    index.unlink()
    index.mkdir()
    assert run() == (8, True)


def test_no_folder_can_be_written(run, tmp_path, monkeypatch):
    (tmp_path / "__pycache__").touch()
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "__pycache__"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "__pycache__"))
    assert [run(), run()] == [(8, True), (8, True)]


def test_a_kernel_that_runs_out_of_memory_is_not_run_again(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))

    @kernel
    def greedy(calls):
        calls[0] += 1
        return np.empty(1 << 60, np.uint8)

    with pytest.raises(MemoryError):
        greedy(calls := np.zeros(1))
    assert calls[0] == 1


def test_unlike_machines_and_changed_vectors_get_files_of_their_own(tmp_path):
    for name in ("compiling.py", "vectors.py"):
        shutil.copy(Path(compiling.__file__).with_name(name), tmp_path)
    (tmp_path / "main.py").write_text("from compiling import kernel\nkernel(lambda: 1)()\n")

    def indexes(**env):
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)} | env
        subprocess.run([sys.executable, tmp_path / "main.py"], env=env, check=True)
        return len(list(tmp_path.rglob("*.nbi")))

    assert [indexes(), indexes(), indexes(NUMBA_CPU_NAME="generic")] == [1, 1, 2]
    with (tmp_path / "vectors.py").open("a") as file:
        file.write("# changed\n")
    assert indexes() == 3
