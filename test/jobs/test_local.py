import os
import pty
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from cluster_fixtures import UTILS, finish, put_program, wait_for_text, wait_until

from asr_toolkit.jobs import display, processes
from asr_toolkit.jobs.backend import Phase, State
from asr_toolkit.jobs.local import usable_cores

CORES = usable_cores()


def seen(local, variable, *options, jobs=1, env=None):
    command = ["bash", "-c", f"echo ${{{variable}-unset}} > JOB.seen"]
    done = local.run(*options, f"JOB=1:{jobs}", "JOB.log", *command, env=env)
    assert done.returncode == 0, done.stderr
    return [Path(f"{job + 1}.seen").read_text().strip() for job in range(jobs)]


def test_jobs_share_the_cores(local):
    assert seen(local, "OMP_NUM_THREADS") == [str(CORES)]
    assert seen(local, "MKL_NUM_THREADS", jobs=CORES + 1) == ["1"] * (CORES + 1)
    assert seen(local, "OMP_NUM_THREADS", "--max-jobs-run", 1, jobs=2) == [str(CORES)] * 2
    assert seen(local, "OMP_NUM_THREADS", "--num-threads", 1) == ["1"]
    assert seen(local, "MKL_NUM_THREADS", env={"OMP_NUM_THREADS": "7"}) == ["7"]


@pytest.mark.parametrize(("options", "most"), [([], CORES), (["--num-threads", CORES], 1)])
def test_no_more_jobs_run_at_once_than_the_cores_allow(local, options, most):
    script = "touch busy.JOB; sleep 0.2; ls busy.* | wc -l >> counts; rm busy.JOB"
    local.run(*options, f"JOB=1:{most + 2}", "JOB.log", "bash", "-c", script)
    assert max(map(int, Path("counts").read_text().split())) <= most


def test_no_two_jobs_hold_a_gpu_at_once(local):
    script = "mkdir $CUDA_VISIBLE_DEVICES && sleep 0.2 && rmdir -v $CUDA_VISIBLE_DEVICES >> used"
    arguments = ["--gpu", 2, "--max-jobs-run", 9, "JOB=1:4", "JOB.log", "bash", "-c", script]
    assert local.run(*arguments, env={"CUDA_VISIBLE_DEVICES": "3,4,5,6,7"}).returncode == 0
    used = {line.split()[-1].strip("'") for line in Path("used").read_text().splitlines()}
    assert used == {"3,4", "5,6"}


def test_gpus_are_found_and_a_job_runs_with_too_few(local, tmp_path):
    def devices(listing, gpus, jobs=1):
        put_program(tmp_path / "bin", "nvidia-smi", listing)
        path = {"PATH": f"{tmp_path / 'bin'}:{local.env['PATH']}"}
        options = ["--gpu", gpus, "--max-jobs-run", 2]
        return seen(local, "CUDA_VISIBLE_DEVICES", *options, jobs=jobs, env=path)

    two = r"printf 'GPU 0: A\n  MIG 1g\nGPU 1: B\n'"
    assert devices(two, 1, jobs=2) == ["0", "1"]
    assert devices(two, 4) == ["0,1"]
    assert devices("echo No devices were found; exit 6", 4) == ["unset"]


def start_with_a_grandchild(local, setup=":", **options):
    script = f"{setup}; sleep 600 & echo $! > pid; wait"
    runner = local.submit("a.log", "bash", "-c", script, "|", "cat", **options)
    wait_for_text("pid", "\n")
    return runner, int(Path("pid").read_text())


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_nothing_outlives_the_runner(local, number):
    def default_hangup():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    runner, pid = start_with_a_grandchild(local, start_new_session=True, preexec_fn=default_hangup)
    (os.killpg if number == signal.SIGKILL else os.kill)(runner.pid, number)
    assert finish(runner).returncode == -number
    wait_until(lambda: not processes.is_alive(pid))


def test_a_second_ctrl_c_kills_a_job_that_ignores_term(local):
    runner, pid = start_with_a_grandchild(local, "trap '' TERM")
    runner.send_signal(signal.SIGINT)
    assert "interrupted" in runner.stderr.readline()
    assert processes.is_alive(pid)
    runner.send_signal(signal.SIGINT)
    finish(runner, timeout=40)
    wait_until(lambda: not processes.is_alive(pid))


def test_a_stopped_job_that_exits_0_is_not_logged_as_done(local):
    script = "trap 'exit 0' TERM; echo started; sleep 600 & wait"
    runner = local.submit("a.log", "bash", "-c", script)
    wait_for_text("a.log", "\nstarted")
    runner.terminate()
    finish(runner)
    assert Path("a.log").read_text().endswith("with status 143\n")


def test_a_log_that_cannot_be_written_gets_a_message(local):
    Path("file").touch()
    for log in ("file/a.log", "."):
        done = local.run(log, "true")
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert done.stderr.startswith("run.pl: error: ")


def test_progress_is_rewritten_in_place_on_a_terminal(local):
    screen, terminal = pty.openpty()
    script = "echo progress: epoch $((1 + 2)); until [ -e go ]; do sleep 0.1; done"
    runner = local.submit("a.log", "bash", "-c", script, stderr=terminal)
    shown = b""
    while b"\rrun.pl: running | epoch 3\x1b[K" not in shown:
        shown += os.read(screen, 1000)
    Path("go").touch()
    assert finish(runner).returncode == 0
    assert b"\n" not in shown
    os.close(screen)
    os.close(terminal)


def test_progress_is_sparse_in_a_file(capsys, monkeypatch):
    second = 0
    monkeypatch.setattr(display.time, "monotonic", lambda: second)
    shown = display.Display("slurm.pl", None, follow=False)
    for second in range(3600):
        waiting = State(Phase.PENDING, f"reason {second}")
        shown.update([waiting, waiting, State(Phase.RUNNING), State(Phase.FAILED)])
    lines = capsys.readouterr().err.splitlines()
    assert lines[0] == "slurm.pl: 2 pending, 1 running, 0 done, 1 failed (reason 5)"
    assert 10 < len(lines) < 20


@pytest.mark.parametrize("name", ["run.pl", "queue.pl", "slurm.pl", "pbs.pl"])
def test_launchers_work_through_a_symlink(local, name):
    Path("a link").symlink_to(UTILS / name)
    assert local.call("./a link", "--help").stdout.startswith(f"usage: {name} ")


def test_launchers_work_as_installed_with_no_other_package(local):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "an env"], check=True)
    [packages] = Path("an env").glob("lib/python3*/site-packages")
    shutil.copytree(UTILS.parent / "asr_toolkit", packages / "asr_toolkit")
    shutil.copytree(UTILS, packages / "asr_toolkit/utils")
    put_program(Path("bin"), "python3", "exit 9")
    path = {"PATH": f"{Path('bin').absolute()}:{local.env['PATH']}"}
    done = local.call(packages / "asr_toolkit/utils/run.pl", "a.log", "touch", "ran", env=path)
    assert (done.returncode, Path("ran").exists()) == (0, True)
