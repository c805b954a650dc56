"""Recordings with different speech on each channel."""

import json

import numpy as np
import pytest
import soundfile
from demo_speech import clips, hiss
from tone_models import RATE, say, tone_model

from asr_toolkit import Recognizer
from asr_toolkit.cli import main
from asr_toolkit.corpus.datadir import read_data_dir
from asr_toolkit.corpus.leaks import without_leaks
from asr_toolkit.corpus.timed import read_all_tiers


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """The left side says `a` and, after the right's `b b`, `a a`."""
    monkeypatch.chdir(tmp_path)
    call = np.stack([hiss(5, 0.002, seed) for seed in (0, 1)], axis=1)
    for start, side, text in [(0, 0, "a"), (1.5, 1, "b b"), (3, 0, "a a")]:
        samples, _ = say(text, noise=0)
        call[round(start * RATE) :][: len(samples), side] += samples
    soundfile.write("call.wav", call, RATE)
    model = str(tone_model(tmp_path))

    def run(command, *flags, status=0):
        inputs = [] if command == "score" else [model, "call.wav"]
        assert main([command, *inputs, *flags]) == status
        return capsys.readouterr()[status]

    return run


def test_every_format_names_the_side(run, tmp_path):
    assert run("transcribe") == "[channel 0] a [channel 1] b b [channel 0] a a\n"
    result = json.loads(run("transcribe", "--format=json"))
    assert result["text"] == result["nbest"][0]["text"] == "a b b a a"
    assert [word["channel"] for word in result["words"]] == [0, 1, 1, 0, 0]
    assert [segment["channel"] for segment in result["segments"]] == [0, 1, 0]
    rows = [row.split() for row in run("transcribe", "--format=ctm").splitlines()]
    assert [row[1] + row[4] for row in rows] == ["1a", "1a", "1a", "2b", "2b"]
    assert "\n[channel 1] b b\n" in run("transcribe", "--format=srt")
    assert "\n<v channel 1>b b\n" in run("transcribe", "--format=vtt")
    run("transcribe", "--format=TextGrid", "--output-dir=out")
    texts = read_all_tiers(tmp_path / "out/call.TextGrid")
    assert [each.text for each in texts if each.tier == "channel 0 - utterances"] == ["a", "a a"]


@pytest.mark.parametrize("kind", ["txt", "json", "ctm", "srt", "vtt"])
def test_the_labels_are_not_scored(run, tmp_path, kind):
    sides = "call A x 0.0 1.0 a\ncall A x 3.0 5.0 a b\ncall B y 1.5 2.9 b b\n"
    reference = tmp_path / ("ref.stm" if kind in ("json", "ctm") else "ref.txt")
    reference.write_text(sides if kind in ("json", "ctm") else "a b b a b\n")
    run("transcribe", f"--format={kind}", "--output-dir=out")
    assert json.loads(run("score", str(reference), f"out/call.{kind}", "--json"))["wer"] == 20


def test_a_channel_can_be_chosen(run, tmp_path):
    assert [run("transcribe", f"--channel={side}") for side in (0, 1)] == ["a a a\n", "b b\n"]
    assert "no channel 2" in run("transcribe", "--channel=2", status=1)
    (tmp_path / "right.txt").write_text("b b")
    run("align", "right.txt", "--channel=1", "--data-dir=data")
    assert [each.channel for each in read_data_dir(tmp_path / "data")] == [1]
    assert "Give a number" in run("align", "right.txt", "--channel=each", status=1)
    assert "each or auto" in run("transcribe", "--channel=both", status=1)


def test_ordinary_stereo_is_one_text_unless_each_is_asked_for(tmp_path):
    stereo, model = say("bc")[0][:, None] * [1, 0.5], tone_model(tmp_path)
    [word] = Recognizer.load(model).transcribe(stereo, RATE).words
    assert word.channel is None
    words = Recognizer.load(model, channel="each").transcribe(stereo, RATE).words
    assert sorted((word.channel, word.word) for word in words) == [(0, "bc"), (1, "bc")]


@pytest.mark.parametrize("number", range(8))
def test_a_leak_is_silenced_and_a_soft_voice_under_a_loud_one_is_not(number):
    loud, soft = (np.resize(clips()[number + at][0], 2 * RATE) for at in (0, 1))
    leak = 0.1 * np.roll(loud, 20 * number) + hiss(2, 1e-4)

    def share_kept(own):
        return np.sum(without_leaks(own, loud[:, None], RATE) ** 2) / np.sum(own**2)

    assert share_kept(leak) < 0.01
    assert share_kept(soft / 18) > 0.99
