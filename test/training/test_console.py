import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
from training_runs import Dump, TextDump

from asr_toolkit.training.console import Console

HYBRID = ["loss", "loss_ctc", "loss_att", "acc", "cer_ctc"]


@pytest.mark.parametrize(
    ("kind", "flags", "headings"),
    [
        (Dump, [], "loss ctc att acc% cer%"),
        (Dump, ["--mtlalpha=1"], "loss cer%"),
        (Dump, ["--mtlalpha=0"], "loss acc%"),
        (Dump, ["--decoder=transducer"], "loss ctc trans cer%"),
        (TextDump, [], "loss ppl"),
    ],
)
def test_the_table_has_the_columns_of_this_model(kind, flags, headings, tmp_path, out, capsys):
    assert kind.make(tmp_path).train_here(out, *flags, "--report-interval-iters=2") == 0
    _, names, *rows = (line for line in capsys.readouterr().out.splitlines() if "|" in line)
    assert [" ".join(part.split()) for part in names.split("|")] == [
        "epoch update time",
        headings,
        headings,
    ]
    log = json.loads((out / "log").read_text())
    assert [row.split()[:2] for row in rows] == [["1", str(entry["iteration"])] for entry in log]
    losses = [float(part.split()[0]) for part in rows[-1].split("|")[1:]]
    assert losses == pytest.approx(
        [log[-1]["main/loss"], log[-1]["validation/main/loss"]], abs=0.01
    )


@pytest.mark.parametrize("value", [0, 0.99999, 99.9996, 123456.7, 1e300, float("inf")])
def test_any_run_fits_100_columns(value, capsys):
    entry = {part + name: value for part in ("main/", "validation/main/") for name in HYBRID}
    Console(HYBRID, 1000, 10**4).show_entry(entry | {"iteration": 10**7, "elapsed_time": 3e6})
    _, names, row = capsys.readouterr().out.splitlines()
    assert len(row) == len(names) <= 100
    assert row.split()[:3] == ["1000", "10000000", "833:20:00"]
    assert len(row.split()) == len(names.split())


def test_the_time_left_comes_from_this_starts_updates(capsys, monkeypatch):
    console = Console(HYBRID, 10, 100)
    for update, seconds in ((401, 50.0), (501, 70.0)):
        monkeypatch.setattr("time.monotonic", lambda now=seconds: now)
        console.show_progress(update)
    line = "progress: [##########..........] 50%, epoch 6/10, update 501/1000, 0:01:40 left\n"
    assert capsys.readouterr().out == line


@pytest.mark.slow
def test_a_terminal_keeps_the_table_and_no_progress_line(dump, out):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "asr_toolkit", *dump.arguments(out)]
    subprocess.run(command, stdout=theirs, check=True)
    os.close(theirs)
    shown = b""
    with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
        while part := terminal.read(4096):
            shown += part
    assert b"50%, epoch 1/1, update 2/4" in shown
    assert not any(b"left" in line.rpartition(b"\033[K")[2] for line in shown.split(b"\n"))
