import json

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny_models import BINS
from training_runs import AUGMENT, Dump, distance, log_of, saved, utterances, weights

from asr_toolkit import load_model
from asr_toolkit.cli import main
from asr_toolkit.training.optimizers import learning_rate
from asr_toolkit.training.selection import ranked_epochs
from asr_toolkit.training.settings import OptimizerSettings


@pytest.fixture(autouse=True)
def no_plots(monkeypatch, request):
    """Drawing takes longer than these runs do."""
    if request.node.name != "test_a_dump_made_by_espnet_is_learned":
        monkeypatch.setattr("asr_toolkit.training.reporter.Reporter.plot", lambda *_: None)


def test_a_dump_made_by_espnet_is_learned(tmp_path, out, capsys):
    made = utterances(range(40, 56))
    dump = Dump.make(tmp_path, made, made, compression_method=2)
    sizes = ["--etype=blstmp", "--subsample=1_2_2", "--eunits=16", "--eprojs=32", "--dunits=16"]
    sizes += ["--batch-size=4", "--layer-norm", "--residual", "--adim=16"]
    assert dump.train_here(out, *sizes, "--epochs=40", "--lr=0.01", "--num-save-attention=2") == 0

    result = tmp_path / "result.json"
    paths = [f"--recog-json={tmp_path}/valid.json", f"--result-label={result}"]
    assert main(["recog", f"--model={out}/model.best", *paths]) == 0
    outputs = [
        utterance["output"][0] for utterance in json.loads(result.read_text())["utts"].values()
    ]
    assert [one["rec_text"] for one in outputs] == [one["text"] for one in outputs]
    assert len(outputs) == 16

    assert saved(out).framing is None  # in features made elsewhere, speech is not looked for
    models = ["model.best", "model.last", "model.acc.best", "model.loss.best"]
    assert all((out / name).is_file() for name in [*models, "loss.png", "acc.png", "cer.png"])
    assert len(list(out.glob("att_ws/*.ep.40.png"))) == 2
    figures = ("loss", "loss_ctc", "loss_att", "acc", "cer_ctc")
    keys = {f"{part}main/{name}" for part in ("", "validation/") for name in figures}
    last = json.loads((out / "log").read_text())[-1]
    assert last.keys() >= keys | {"epoch", "iteration", "elapsed_time"}
    assert (last["epoch"], last["iteration"], last["validation/main/cer_ctc"]) == (40, 160, 0)
    board = EventAccumulator(str(out / "tensorboard")).Reload()
    assert board.Scalars("main/loss")[-1].value == pytest.approx(last["main/loss"])
    table = capsys.readouterr().out
    assert f"{last['validation/main/loss']:.3f}" in table.splitlines()[-1]
    assert "\033" not in table


def test_a_log_gets_progress_lines_with_the_time_left(dump, out, capsys, monkeypatch):
    monkeypatch.setattr("asr_toolkit.training.console.SECONDS_BETWEEN_LINES_IN_A_LOG", 0)
    assert dump.train_here(out, f"--tensorboard-dir={out}/board") == 0
    line = "progress: [##########..........] 50%, epoch 1/1, update 2/4, 0:00:"
    assert line in capsys.readouterr().out
    assert list(out.glob("board/events*"))


def test_transcripts_that_cannot_be_aligned_are_left_out_and_listed(tmp_path, out, caplog):
    def clip(encoder_frames, ids):
        return np.ones((4 * encoder_frames, BINS), np.float32), ids

    made = {"fits": clip(7, [3] * 4), "tight": clip(4, [3, 4, 3, 4])}
    made |= {"repeats": clip(6, [3] * 4), "long": clip(2, [3, 4, 5]), "empty": clip(0, [])}
    dump = Dump.make(tmp_path, made)
    assert dump.train_here(out) == 0
    assert (
        "left out 3 of 5 utterances, too short for their transcripts: repeats, long" in caplog.text
    )
    listed = [line.split()[0] for line in (out / "left_out.txt").read_text().splitlines()]
    assert listed == ["repeats", "long", "empty"]
    assert 0 < log_of(out)[-1]["main/loss_ctc"] < float("inf")
    assert dump.train_here(tmp_path / "attention", "--mtlalpha=0") == 0
    assert "left out 1 of 5 utterances" in caplog.text


def test_a_clip_of_over_two_minutes_is_left_out_and_listed(tmp_path, out, caplog, capsys):
    made = utterances([40, 41, 12_001])
    assert Dump.make(tmp_path, made, made).train_here(out) == 0
    assert "1 of 3 utterances, over 120 s long: s2-u002" in caplog.text
    assert "asrtk align" in caplog.text
    assert (out / "left_out.txt").read_text().count("s2-u002 12001 frames") == 2
    assert Dump.make(tmp_path, utterances([12_001])).train_here(tmp_path / "other") == 1
    assert "every utterance is over 120 s" in capsys.readouterr().err


def test_silence_and_empty_transcripts_train(tmp_path, out):
    made = {f"u{n}": (np.full((30 + n, BINS), -15.9, np.float32), []) for n in range(6)}
    assert Dump.make(tmp_path, made, made).train_here(out, *AUGMENT) == 0
    assert np.isfinite(list(log_of(out)[-1].values())).all()
    assert weights(out).isfinite().all()


@pytest.mark.parametrize(
    ("dictionary", "message"),
    [
        ("<unk> 1\na 2\nb 3\n", "token id beyond"),
        ("".join(f"t{n} {n}\n" for n in range(1, 9)), "7 outputs"),
    ],
)
def test_the_wrong_dictionary_is_refused_before_training(dump, out, capsys, dictionary, message):
    (dump.folder / "units.txt").write_text(dictionary)
    assert dump.train_here(out, "--check-only") == 1
    assert message in capsys.readouterr().err
    assert not out.exists()


@pytest.mark.parametrize(
    ("base", "change"),
    [
        ([], "--seed=2"),
        ([], "--opt=adam"),
        ([], "--opt=whitened"),
        ([], "--opt=noam"),
        ([], "--lr=0.1"),
        ([], "--eps=0.1"),
        ([], "--schedule=cosine"),
        ([], "--warmup-steps=3"),
        ([], "--weight-decay=0.5"),
        ([], "--sampling-probability=0.5"),
        ([], "--time-masks=1"),
        (["--lsm-weight=0.2"], "--lsm-type=unigram"),
    ],
    ids=str,
)
def test_each_setting_changes_what_is_learned(dump, tmp_path, base, change):
    assert (
        dump.train_here(tmp_path / "a", *base)
        == dump.train_here(tmp_path / "b", *base, change)
        == 0
    )
    first, second = (load_model(tmp_path / name / "model.last").decoder.output for name in "ab")
    assert not first.weight.equal(second.weight)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_mixed_precision_stays_near_float32(dump, tmp_path, dtype):
    assert dump.train_here(tmp_path / "full") == 0
    assert dump.train_here(tmp_path / "mixed", f"--train-dtype={dtype}") == 0
    assert weights(tmp_path / "mixed").dtype == torch.float32
    assert distance(tmp_path / "full", tmp_path / "mixed") > 0
    losses = [log_of(tmp_path / name)[-1]["validation/main/loss"] for name in ("full", "mixed")]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)


def test_frozen_parts_stay_as_they_began(dump, tmp_path):
    assert dump.train_here(tmp_path / "start", "--lr=0") == 0
    assert dump.train_here(tmp_path / "end", "--freeze-mods=enc.enc.,att", "--weight-decay=1") == 0
    start, end = (load_model(tmp_path / name / "model.last") for name in ("start", "end"))
    for (name, before), after in zip(start.named_parameters(), end.parameters(), strict=True):
        assert before.equal(after) == name.startswith(("encoder", "decoder.attention")), name


@pytest.mark.parametrize("which", ["last", "best"])
def test_the_best_and_the_average_are_those_of_the_log(dump, out, which):
    flags = ["--epochs=6", "--lr=0.2", "--n-average=3", f"--average-of={which}", "--criterion=loss"]
    assert dump.train_here(out, *flags) == 0
    log = log_of(out)
    by_loss = [entry["epoch"] for entry in sorted(log, key=lambda e: e["validation/main/loss"])]
    assert set(by_loss[:3]) != {4, 5, 6}
    epochs = by_loss[:3] if which == "best" else [4, 5, 6]
    mean = torch.stack([weights(out, f"model.ep.{epoch}") for epoch in epochs]).mean(0)
    torch.testing.assert_close(weights(out, "model.avg"), mean)
    assert weights(out, "model.best").equal(weights(out, f"model.ep.{by_loss[0]}"))
    assert weights(out, "model.last").equal(weights(out, "model.ep.6"))


def test_epochs_are_ranked_by_the_criterion():
    rows = [(1, 3.0, 0.9), (2, 1.0, 0.5), (3, 2.0, 0.9)]
    log = [{"epoch": e, "validation/main/loss": x, "validation/main/acc": a} for e, x, a in rows]
    assert ranked_epochs([{"epoch": 0}, *log], "acc") == [3, 1, 2]
    assert ranked_epochs(log, "validation/main/loss") == [2, 3, 1]


def test_early_stopping_and_adadeltas_decay_follow_a_worse_epoch(dump, out, caplog):
    flags = ["--opt=adadelta", "--lr=0", "--epochs=9", "--eps-decay=0.1"]
    assert dump.train_here(out, *flags, "--patience=2") == 0
    assert [entry["eps"] for entry in log_of(out)] == pytest.approx(
        [1e-8, 1e-8, 1e-9], rel=1e-6, abs=0
    )
    assert "Stopped early" in caplog.text
    assert len(list(out.glob("model.ep.*"))) == 3
    assert dump.train_here(out, *flags, "--patience=0") == 0
    assert len(log_of(out)) == 9
    assert sorted(path.name for path in out.glob("model.ep.*")) == [
        f"model.ep.{n}" for n in (1, 8, 9)
    ]


def test_adadeltas_eps_never_decays_to_zero(dump, out):
    assert dump.train_here(out, "--opt=adadelta", "--lr=0", "--eps-decay=1e-40", "--epochs=3") == 0
    assert weights(out).isfinite().all()


@pytest.mark.parametrize(
    ("options", "rates"),
    [
        ({"lr": 2, "warmup_steps": 4}, {1: 0.5, 4: 2, 100: 2}),
        ({"lr": 2, "warmup_steps": 4, "schedule": "inverse-sqrt"}, {2: 1, 16: 1}),
        ({"lr": 2, "warmup_steps": 20, "schedule": "cosine"}, {10: 1, 21: 2, 61: 1}),
        ({"lr": 2, "warmup_steps": 900, "schedule": "cosine"}, {15: 1, 30: 2}),
        ({"opt": "noam", "warmup_steps": 25}, {5: 0.1, 25: 0.5, 100: 0.25}),
        ({"opt": "adadelta"}, {1: 1}),
    ],
)
def test_schedules(options, rates):
    found = {step: learning_rate(OptimizerSettings(**options), 16, step, 100) for step in rates}
    assert found == pytest.approx(rates)
