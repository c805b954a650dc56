"""Workers that die, hang or are told to stop."""

import os
import random
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from training_runs import (
    AUGMENT,
    PATIENCE,
    Dump,
    contents,
    distance,
    log_of,
    output_of,
    utterances,
    wait_until,
    workers,
)

slow = pytest.mark.slow
ENDLESS = "--epochs=100000"
SAY_PID = (
    "before_update(lambda i: i == 2 and os.write(1, b'worker %d is %d\\n' % (RANK, os.getpid())))\n"
)


def worker_pids(process, out, count=2):
    def found():
        return sorted(re.findall(r"worker (\d) is (\d+)", output_of(out).read_text()))

    wait_until(lambda: len(found()) == count, process)
    return [int(pid) for _, pid in found()]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@slow
@pytest.mark.parametrize(
    ("victim", "blow", "message"),
    [
        (1, signal.SIGKILL, r"worker 1 \(pid \d+\) was killed by SIGKILL"),
        (0, signal.SIGKILL, r"worker 0 \(pid \d+\) was killed by SIGKILL"),
        (1, signal.SIGSTOP, "worker 1 is stuck: it has given no sign of life"),
    ],
)
def test_a_killed_or_frozen_worker_stops_all_and_is_named(dump, out, victim, blow, message):
    with dump.start(out, ENDLESS, *workers(2), fault=SAY_PID) as process:
        pids = worker_pids(process, out)
        os.kill(pids[victim], blow)
        assert process.wait(PATIENCE) == 1
    assert re.search(message, output_of(out).read_text())
    assert not any(map(is_running, pids))


@slow
def test_a_worker_whose_step_never_ends_is_named(dump, out):
    fault = "before_update(lambda i: i == 3 and RANK == 1 and time.sleep(9999))"
    with dump.start(out, *workers(2), "--worker-timeout=20", fault=fault) as process:
        assert process.wait(PATIENCE) == 1
    output = output_of(out).read_text()
    assert "worker 1 is stuck: one step has taken" in output
    assert "worker 0 is stuck" not in output


@slow
def test_a_killed_launcher_leaves_no_orphans(dump, out):
    with dump.start(out, ENDLESS, *workers(2), fault=SAY_PID) as process:
        pids = worker_pids(process, out)
        process.kill()
        wait_until(lambda: not any(map(is_running, pids)))


@slow
@pytest.mark.parametrize(
    ("count", "sent", "status"),
    [(1, signal.SIGTERM, 75), (2, signal.SIGUSR1, 75), (2, signal.SIGINT, 130)],
)
def test_a_signal_brings_a_snapshot_and_a_stop(dump, out, count, sent, status):
    with dump.start(out, ENDLESS, *workers(count), fault=SAY_PID) as process:
        worker_pids(process, out, count)
        process.send_signal(sent)
        assert process.wait(PATIENCE) == status
    (snapshot,) = re.findall(r"continues from (.*)\.", output_of(out).read_text())
    assert Path(snapshot).is_file()


def test_a_second_trainer_on_the_folder_is_refused(dump, out, capsys):
    pause = "before_update(lambda i: i == 2 and time.sleep(9999))\n"
    with dump.start(out, fault=pause + SAY_PID) as process:
        worker_pids(process, out, 1)
        before = contents(out)
        assert dump.train_here(out) == 1
        assert "another trainer is already running" in capsys.readouterr().err
        assert contents(out).keys() == before.keys()


@slow
@pytest.mark.parametrize("count", [1, 2])
def test_twenty_kills_change_no_bit(tmp_path, out, count):
    """The kills land in updates, validation and writes alike; there is a snapshot each update."""
    dump, rng = Dump.make(tmp_path / "dump"), random.Random(count)
    flags = [*AUGMENT, *workers(count), "--dropout-rate=0.2", "--dropout-rate-decoder=0.2"]
    flags += ["--epochs=50", "--schedule=cosine", "--n-average=3", "--snapshot-minutes=0"]
    flags += ["--report-interval-iters=3", "--lr=0.01"]
    dump.train(tmp_path / "unbroken", *flags)
    for _ in range(20 if count == 1 else 5):
        output_of(out).unlink(missing_ok=True)
        with dump.start(out, *flags, fault="before_update(lambda i: os.write(1, b'@'))") as process:
            marks = count * rng.randint(2, 4)  # so that it gets on, however slow the machine is
            wait_until(lambda marks=marks: output_of(out).read_text().count("@") >= marks, process)
            time.sleep(rng.uniform(0, 0.03))
            process.kill()
            assert process.wait() == -signal.SIGKILL
    assert re.search(r"Resuming from .*: [1-9]\d* epochs", dump.train(out, *flags))
    for name in ("model.last", "model.best", "model.avg"):
        assert distance(out, tmp_path / "unbroken", name) == 0
    assert log_of(out) == log_of(tmp_path / "unbroken")
    assert not list(out.rglob("*.partial"))


def test_repeated_skips_stop_the_run(tmp_path, out, capsys):
    made = utterances(range(30, 64, 2))
    for features, _ in made.values():
        features[3] = float("inf")
    assert Dump.make(tmp_path, made).train_here(out, "--batch-size=2") == 1
    assert re.search(
        r"5 updates in a row .* not finite, the last on s\d-u", capsys.readouterr().err
    )
    assert not list(out.glob("model*"))


def test_a_non_finite_validation_utterance_is_left_out(tmp_path, out, caplog):
    valid = utterances([30, 40, 50], seed=1)
    valid["s1-u001"][0][0] = float("nan")
    assert Dump.make(tmp_path, valid=valid).train_here(out) == 0
    assert "Validation leaves out s1-u001" in caplog.text
    assert 0 < log_of(out)[-1]["validation/main/loss"] < float("inf")


def test_an_utterance_that_fits_no_memory_is_named(dump, out, capsys, monkeypatch):
    monkeypatch.setattr("asr_toolkit.models.hybrid.HybridModel.encode", lambda *_: bytearray(2**60))
    assert dump.train_here(out) == 1
    assert re.search(r"out of memory on utterance s\d-u\d+ alone", capsys.readouterr().err)


@pytest.mark.parametrize("kind", ["hangs", "is gone", "is cut short"])
def test_features_that_cannot_be_read_end_the_run_and_are_named(dump, out, capsys, kind):
    manifest, store = dump.folder / "train.json", dump.folder / "other.ark"
    text = re.sub(
        r'(s1-u004".*?"feat": ")[^"]*', rf"\g<1>{store}:8", manifest.read_text(), flags=re.S
    )
    manifest.write_text(text)
    if kind == "hangs":
        os.mkfifo(store)  # opening it blocks, as on a dead network disk
    elif kind == "is cut short":
        store.write_bytes((dump.folder / "train.ark").read_bytes()[:200])
    assert dump.train_here(out, "--loader-timeout=2") == 1
    assert "utterance s1-u004" in capsys.readouterr().err


@slow
def test_no_shared_memory_is_needed(dump, out):
    script = 'mount -t tmpfs -o ro,size=4k none /dev/shm && exec "$0" "$@"'
    launcher = ["unshare", "-m", "sh", "-c", script]
    if subprocess.run([*launcher, "true"], check=False).returncode:
        pytest.skip("needs the right to make a mount namespace")
    assert "Finished" in dump.train(out, *workers(2), launcher=[*launcher, sys.executable])


@slow
def test_memory_and_file_handles_stay_flat(tmp_path, out):
    fault = """
def measure(iteration):
    if iteration % 500 == 0:
        with open("/proc/self/statm") as sizes:
            megabytes = int(sizes.read().split()[1]) * 4096 // 2**20
        print("usage", megabytes, len(os.listdir("/proc/self/fd")), flush=True)
before_update(measure)
"""
    dump = Dump.make(tmp_path, utterances(range(20, 160)))
    output = dump.train(out, *AUGMENT, "--batch-size=2", "--epochs=43", fault=fault)
    usage = [tuple(map(int, row)) for row in re.findall(r"usage (\d+) (\d+)", output)]
    assert len(usage) == 6
    # Room for the first plots; keeping anything of each update would take far more.
    assert usage[-1][0] - usage[0][0] < 30
    assert abs(usage[-1][1] - usage[0][1]) < 5


@slow
def test_a_worker_that_fails_before_joining_ends_the_wait_for_it(dump, out, tmp_path, monkeypatch):
    """As on two machines, with no launcher to end the other worker."""
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("ASRTK_RENDEZVOUS", f"file://{tmp_path}/rendezvous")
    monkeypatch.setenv("RANK", "0")
    with dump.start(out) as leader:
        wait_until((out / ".pulse/pulse.0").exists, leader)
        monkeypatch.setenv("RANK", "1")
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
        with dump.start(out, "--ngpu=1") as other:
            assert other.wait(PATIENCE) == leader.wait(PATIENCE) == 1
    assert "worker 1 has failed" in output_of(out).read_text()


def test_a_missing_address_is_explained(dump, out, capsys, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "1")
    monkeypatch.setenv("RANK", "0")
    monkeypatch.delenv("MASTER_ADDR", raising=False)
    monkeypatch.setattr(os, "environ", os.environ.copy())  # the worker sets its interface there
    assert dump.train_here(out) == 1
    assert "can't join the others" in capsys.readouterr().err


def test_signals_that_keep_coming_while_a_trainer_exits_leave_its_status_alone(dump, out):
    with dump.start(out, ENDLESS) as process:
        wait_until(lambda: any(out.glob("snapshot.*")), process)
        wait_until(lambda: process.terminate() or process.poll() is not None)
    assert process.returncode == 75


def test_a_thread_still_inside_torch_does_not_spoil_the_exit(dump, out):
    """As gloo's threads may be. Python's teardown ends such a thread, and C++ then aborts."""
    busy = """
import threading
def multiply():
    while True:
        torch.ones(300, 300) @ torch.ones(300, 300)
before_update(lambda i: i == 4 and threading.Thread(target=multiply, daemon=True).start())
"""
    assert "Finished" in dump.train(out, "--num-save-attention=0", fault=busy)
