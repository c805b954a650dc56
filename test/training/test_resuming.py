import os
import resource
import shutil

import pytest
import torch
from training_runs import AUGMENT, Dump, contents, distance, log_of, signal_at, utterances

FLAGS = [*AUGMENT, "--dropout-rate=0.2", "--epochs=3", "--report-interval-iters=3", "--lr=0.01"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    dump = Dump.make(folder / "dump")
    assert dump.train_here(folder / "unbroken", *FLAGS) == 0
    return dump, folder / "unbroken"


def snapshots(outdir):
    return sorted(path.name for path in outdir.glob("snapshot.*"))


@pytest.mark.parametrize("update", [1, 4, 6])  # an epoch has four
def test_a_stopped_run_ends_with_the_very_same_weights(finished, out, monkeypatch, update):
    dump, unbroken = finished
    signal_at(monkeypatch, "backward", update)
    assert dump.train_here(out, *FLAGS) == 75
    assert f"snapshot.iter.{update}" in snapshots(out)
    assert dump.train_here(out, *FLAGS, "--resume") == 0
    assert distance(out, unbroken) == 0
    assert log_of(out) == log_of(unbroken)


def test_a_signal_cuts_validation_short(tmp_path, out, monkeypatch):
    dump = Dump.make(tmp_path, valid=utterances([30] * 12))
    assert dump.train_here(tmp_path / "unbroken") == 0
    signal_at(monkeypatch, "evaluate", 1)
    assert dump.train_here(out) == 75
    assert snapshots(out) == ["snapshot.iter.4"]
    assert dump.train_here(out) == 0
    assert log_of(out) == log_of(tmp_path / "unbroken")


def test_a_finished_run_is_left_alone(finished, caplog):
    dump, unbroken = finished
    before = contents(unbroken)
    assert dump.train_here(unbroken, *FLAGS) == 0
    assert "already finished" in caplog.text
    assert contents(unbroken) == before


def test_more_epochs_continue_and_say_what_the_schedule_does(finished, out, tmp_path, caplog):
    dump, unbroken = finished
    assert dump.train_here(out, *FLAGS, "--epochs=1") == dump.train_here(out, *FLAGS) == 0
    assert "--epochs was 1 and is now 3. The learning-rate schedule doesn't depend" in caplog.text
    assert distance(out, unbroken) == 0
    for epochs in (1, 2):
        assert dump.train_here(tmp_path / "cosine", "--schedule=cosine", f"--epochs={epochs}") == 0
    assert "laid out again" in caplog.text


@pytest.mark.parametrize(
    ("flags", "kept"),
    [
        (["--keep-snapshots=1"], ["ep.2"]),
        (["--keep-snapshots=3", "--save-interval-iters=3"], ["ep.1", "ep.2", "iter.6"]),
        (["--keep-snapshots=3", "--snapshot-minutes=0"], ["ep.2", "iter.7", "iter.8"]),
    ],
)
def test_snapshots_are_taken_and_pruned(dump, out, flags, kept):
    assert dump.train_here(out, "--epochs=2", *flags) == 0
    assert snapshots(out) == [f"snapshot.{name}" for name in kept]


def test_a_truncated_snapshot_gives_way_to_the_previous_one(finished, out, caplog):
    dump, unbroken = finished
    assert dump.train_here(out, *FLAGS, "--epochs=2") == 0
    os.truncate(out / "snapshot.ep.2", 5000)
    (out / ".snapshot.ep.3.0a1b2c3d.partial").write_text("a killed writer's")
    assert dump.train_here(out, *FLAGS) == 0
    assert "snapshot.ep.2 is damaged, so the previous snapshot is used" in caplog.text
    assert distance(out, unbroken) == distance(out, unbroken, "model.best") == 0
    assert not list(out.glob(".*.partial"))


def test_a_full_disk_loses_nothing(finished, out, capsys):
    dump, unbroken = finished
    assert dump.train_here(out, *FLAGS, "--epochs=1") == 0
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    room = (out / "snapshot.ep.1").stat().st_size - 1000
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        assert dump.train_here(out, *FLAGS) == 1
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"can't write {out}/snapshot.ep.2" in capsys.readouterr().err
    assert snapshots(out) == ["snapshot.ep.1"]
    assert dump.train_here(out, *FLAGS) == 0
    assert distance(out, unbroken) == 0


def test_resuming_into_another_folder_brings_the_best_models_along(finished, out):
    dump, unbroken = finished
    for _ in range(2):  # as a resubmitted job would
        assert dump.train_here(out, *FLAGS, "--resume", unbroken / "snapshot.ep.2") == 0
        assert distance(out, unbroken) == distance(out, unbroken, "model.best") == 0
        assert log_of(out) == log_of(unbroken)


def swap_two_tokens(dump):
    (dump.folder / "units.txt").write_text("<unk> 1\n<space> 2\nb 3\na 4\nc 5\n")


def change_a_label(dump):
    manifest = dump.folder / "train.json"
    manifest.write_text(manifest.read_text().replace('"tokenid": "3', '"tokenid": "4', 1))


@pytest.mark.parametrize("has_record", [True, False])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("--eunits=7", "--eunits (then 6, now 7)"),
        ("--batch-size=4", "--batch-size (then 5, now 4)"),
        (swap_two_tokens, "the dictionary"),
        (change_a_label, "the training data"),
    ],
)
def test_another_run_is_refused(finished, dump, out, capsys, change, message, has_record):
    shutil.copytree(finished[1], out)
    if not has_record:
        (out / "training.json").unlink()
    flags = [change] if isinstance(change, str) else change(dump) or []
    before = contents(out)
    assert dump.train_here(out, *FLAGS, "--epochs=4", *flags) == 1
    assert f"differs in {message}. Nothing was overwritten" in capsys.readouterr().err
    assert contents(out) == before


@pytest.mark.parametrize("into_another_folder", [False, True])
def test_a_run_never_passes_for_a_shorter_one(finished, out, capsys, into_another_folder):
    dump, unbroken = finished
    resume = ["--resume", unbroken / "snapshot.ep.3"] * into_another_folder
    shutil.copytree(unbroken, out, ignore=lambda _, names: names if resume else [])
    before = contents(out)
    assert dump.train_here(out, *FLAGS, "--epochs=2", *resume) == 1
    assert "--epochs 2 is fewer than the 3" in capsys.readouterr().err
    assert contents(out) == before


def test_patience_that_would_have_ended_the_run_is_refused(dump, out, capsys):
    flags = ["--lr=0", "--epochs=3"]  # no epoch beats the first
    assert dump.train_here(out, *flags) == 0
    assert dump.train_here(out, *flags, "--patience=1") == 1
    assert "ends training after epoch 2" in capsys.readouterr().err
    assert dump.train_here(out, *flags, "--patience=2") == 0


def test_a_named_snapshot_of_other_settings_is_refused_at_once(finished, out, capsys):
    dump, unbroken = finished
    resume = ["--resume", unbroken / "snapshot.ep.2", "--check-only"]
    assert dump.train_here(out, *FLAGS, "--lr=0.5", *resume) == 1
    assert "differs in --lr (then 0.01, now 0.5)" in capsys.readouterr().err


def test_what_is_no_snapshot_of_ours_is_refused(finished, out, tmp_path, capsys):
    dump, unbroken = finished
    shutil.copytree(unbroken, out)
    torch.save({"model": {"embed.weight": torch.zeros(3)}}, tmp_path / "lm")
    before = contents(out)
    for other in (tmp_path / "lm", out / "model.best", out / "log"):
        assert dump.train_here(out, *FLAGS, "--epochs=4", "--resume", other) == 1
        assert "not an asr_toolkit snapshot" in capsys.readouterr().err
    assert contents(out) == before


def test_a_model_without_snapshots_is_never_overwritten(finished, out, capsys):
    dump, unbroken = finished
    shutil.copytree(unbroken, out, ignore=shutil.ignore_patterns("snapshot.*"))
    before = contents(out)
    assert dump.train_here(out, *FLAGS, "--epochs=4") == 1
    assert "no snapshot to continue from" in capsys.readouterr().err
    assert contents(out) == before


@pytest.mark.parametrize("epochs", [2, 3])
def test_a_snapshot_copied_alone_is_enough(dump, out, tmp_path, epochs):
    flags = ["--opt=adadelta", "--lr=0", "--n-average=2"]  # no epoch beats the first
    assert dump.train_here(tmp_path / "first", *flags, "--epochs=2") == 0
    alone = shutil.copy(tmp_path / "first/snapshot.ep.2", tmp_path)
    assert dump.train_here(out, *flags, f"--epochs={epochs}", "--resume", alone) == 0
    assert distance(out, tmp_path / "first", "model.best") == 0
    assert distance(out, tmp_path / "first", "model.avg") == 0
