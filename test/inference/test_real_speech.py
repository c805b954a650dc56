"""The demo's model on audio that isn't cut like its corpus."""

import numpy as np
import pytest
import soundfile
from demo_speech import RATE, another_copy, clips, hiss, in_turn
from recipe_runs import Recipe

from asr_toolkit import Recognizer
from asr_toolkit.cli import main
from asr_toolkit.corpus.audio import iter_audio
from asr_toolkit.corpus.datadir import read_data_dir
from asr_toolkit.scoring.transcripts import read_trn

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["word", "char"])
def demo(request, tmp_path_factory):
    recipe = Recipe(tmp_path_factory.mktemp(request.param) / "demo")
    assert main(["new-recipe", str(recipe.path), "--from", "demo"]) == 0
    recipe.run("--unit", request.param)
    return recipe


@pytest.fixture(scope="module")
def recognizer(demo):
    return Recognizer.load(demo.one("exp/*/model.asr"))


@pytest.fixture(scope="module")
def known(recognizer):
    """The clips that the model is right and sure about, with their results."""
    results = recognizer.transcribe([samples for samples, _ in clips()], RATE)
    pairs = zip(clips(), results, strict=True)
    sure = [
        (samples, result)
        for (samples, text), result in pairs
        if result.text == text and min(word.confidence for word in result.words) > 0.8
    ]
    assert len(sure) >= 30
    return sure


def test_transcribe_equals_the_decode_stage(demo, recognizer):
    utterances, audio = zip(*iter_audio(read_data_dir(demo / "data/test"), RATE), strict=True)
    texts = [result.text for result in recognizer.transcribe(audio, RATE)]
    expected = read_trn(demo.one("exp/*/decode_test*/hyp.trn"))
    assert texts == [expected[each.id].strip() for each in utterances]


def test_silence_gain_container_and_channels_change_no_text(recognizer, known):
    rng = np.random.default_rng(0)
    copies = [another_copy(samples, rng) for samples, _ in 3 * known]
    assert [r.text for r in recognizer.transcribe(copies)] == [r.text for _, r in 3 * known]


def test_a_soft_talker_beeps_and_noise_change_no_text(recognizer, known):
    beep = 0.3 * np.sin(0.4 * np.arange(RATE // 2))
    parts = [samples / 18 ** (number % 2) for number, (samples, _) in enumerate(known)]
    parts[3:3], parts[9:9] = [beep], [hiss(1, 0.2)]
    text = " ".join(result.text for _, result in known)
    assert recognizer.transcribe(in_turn(parts, 0.6), RATE).text == text


@pytest.mark.parametrize("leak", [0, 0.03, 0.2])
def test_each_side_of_a_call_is_transcribed_once(recognizer, known, leak):
    call = np.zeros((20 * RATE, 2))
    for turn, (samples, _) in enumerate(known[:8]):
        call[round(2.2 * turn * RATE) :][: len(samples), turn % 2] = samples
    call += leak * np.roll(call[:, ::-1], 80, axis=0)
    result = recognizer.transcribe(call, RATE)
    for side in (0, 1):
        heard = " ".join(word.word for word in result.words if word.channel == side)
        assert heard == " ".join(each.text for _, each in known[side:8:2])


def test_lines_that_were_never_spoken_get_no_segment(demo, known, tmp_path, caplog):
    soundfile.write(tmp_path / "talk.wav", in_turn([each for each, _ in known[:6]], 0.5), RATE)
    spoken, never = [result.text for _, result in known[:6]], "seven four two five"
    (tmp_path / "talk.txt").write_text("\n".join([never, *spoken[:3], never, *spoken[3:], never]))
    paths = [demo.one("exp/*/model.asr"), tmp_path / "talk.wav", tmp_path / "talk.txt"]
    assert main(["align", *map(str, paths), f"--data-dir={tmp_path}/data"]) == 0
    assert [each.text for each in read_data_dir(tmp_path / "data")] == spoken
    assert "line 1, 5, 9." in caplog.text


def test_a_word_that_cannot_be_spelled_moves_no_other(recognizer, known):
    for samples, result in [each for each in known if len(each[1].words) > 1][:10]:
        rest = result.text.partition(" ")[2]
        found = recognizer.align(samples, f"šest {rest}", RATE).words[1:]
        ends = [word.end for word in result.words[1:]]
        assert [word.end for word in found] == pytest.approx(ends, abs=0.05)
        assert min(word.confidence for word in found) > 0.5
