"""Channels are chosen or kept apart, and never mixed into silence or crosstalk."""

import numpy as np
import pytest
from audio_files import RATE, sndfile, speech
from corpus_fixtures import asrtk_data, write_files

from asr_toolkit.cli import main
from asr_toolkit.corpus.audio import AudioError, iter_audio
from asr_toolkit.corpus.datadir import Utterance, read_data_dir
from asr_toolkit.corpus.samples import joined
from asr_toolkit.corpus.streams import open_array, open_audio
from asr_toolkit.features.fbank import fbank
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.features.stores import FeatureReader
from asr_toolkit.text.tables import read_table

ONE, OTHER = (np.concatenate([speech(n), speech(n + 1)])[: 2 * RATE] for n in (0, -2))
QUIET = np.zeros_like(ONE)
HISS = np.random.default_rng(0).normal(0, 0.01, len(ONE))
TURNS = np.r_[ONE, QUIET], np.r_[QUIET, OTHER]


def in_a_room(samples, seed):
    echoes = np.random.default_rng(seed).normal(size=4000) * np.geomspace(1, 1e-3, 4000)
    return np.convolve(samples, np.r_[1, echoes / np.linalg.norm(echoes)])[: len(samples)] / 2


def stereo(left, right):
    return sndfile(np.stack([left, right], axis=1), subtype="FLOAT")


def read_one(folder, content, **fields):
    (folder / "a").write_bytes(content)
    [(_, result)] = iter_audio([Utterance("u", str(folder / "a"), "", **fields)], RATE)
    return result


ROOM = in_a_room(ONE, 1), in_a_room(ONE, 2)
ONE_VOICE = {
    "the same": (ONE, ONE, ONE),
    "panned": (ONE, ONE / 2, ONE * 0.75),
    "opposite phase": (ONE, -ONE, ONE),
    "opposite and louder": (ONE / 2, -ONE, -ONE),
    "delayed": (ONE, np.roll(ONE, 37) * 0.9, ONE),
    "two microphones": (*ROOM, (ROOM[0] + ROOM[1]) / 2),
    "silent left": (QUIET, ONE, ONE),
    "hiss": (HISS, ONE / 20, ONE / 20),
    "hum": (ONE, 0.3 * np.sin(np.arange(len(ONE)) / 20), ONE),
    "silence": (QUIET, QUIET, QUIET),
}


@pytest.mark.parametrize("case", ONE_VOICE)
def test_stereo_of_one_voice_gives_that_voice(tmp_path, case):
    left, right, expected = ONE_VOICE[case]
    np.testing.assert_allclose(read_one(tmp_path, stereo(left, right)), expected, atol=1e-6)
    with open_audio(stereo(left, right)) as file:
        for audio in (file, open_array(np.stack([left, right]), RATE)):
            assert audio.voices() == [None]
            np.testing.assert_allclose(joined(audio.blocks(RATE)), expected, atol=1e-6)


@pytest.mark.parametrize(
    "sides",
    [
        (ONE, OTHER),
        TURNS,
        (TURNS[0], TURNS[1] / 30),
        (np.tile(ONE, 20), np.r_[np.tile(HISS, 19), HISS + OTHER / 2]),
    ],
    ids=["at once", "in turn", "one quiet", "one says little"],
)
def test_the_sides_of_a_call_are_kept_apart(sides):
    with open_audio(stereo(*sides)) as audio:
        assert audio.voices() == [0, 1]
        for channel, side in enumerate(sides):
            np.testing.assert_allclose(joined(audio.blocks(RATE, channel)), side, atol=1e-6)


def test_the_echo_of_the_other_side_is_taken_out():
    with open_audio(stereo(TURNS[0] + TURNS[1] / 10, TURNS[1] + TURNS[0] / 10)) as audio:
        assert audio.voices() == [0, 1]
        for channel, side in enumerate(TURNS):
            left_over = joined(audio.blocks(RATE, channel)) - side
            assert np.sum(left_over**2) < 0.05 * np.sum((TURNS[1 - channel] / 10) ** 2)


def test_of_many_channels_each_voice_is_named_once():
    assert open_array(np.stack([QUIET, ONE / 2, ONE, HISS, OTHER]), RATE).voices() == [2, 4]


def test_a_clip_with_no_channel_may_hold_turns_but_not_crosstalk(tmp_path):
    call = stereo(*TURNS)
    np.testing.assert_allclose(read_one(tmp_path, call), np.r_[ONE, OTHER] / 2, atol=1e-6)
    np.testing.assert_allclose(read_one(tmp_path, call, start=2), OTHER, atol=1e-6)
    error = read_one(tmp_path, stereo(ONE, OTHER))
    assert isinstance(error, AudioError) and "different sounds at the same time" in str(error)


def test_the_fifth_column_of_segments_chooses_the_channel(tmp_path):
    files = {
        "call.flac": sndfile(np.stack([ONE, OTHER], axis=1), "FLAC"),
        "wav.scp": f"call {tmp_path}/call.flac\n",
        "segments": "caller call 0 1.7 0\nclerk call 0 1.4 1\n",
    }
    assert asrtk_data("import", write_files(tmp_path, files), tmp_path / "data") == 0
    assert [each.channel for each in read_data_dir(tmp_path / "data")] == [0, 1]
    assert main(["features", str(tmp_path / "data"), str(tmp_path / "dump")]) == 0
    locations = read_table(tmp_path / "dump/feats.scp")
    for name, samples in {"caller": ONE[:27200], "clerk": OTHER[:22400]}.items():
        features = FeatureReader().read(locations[name], "mat")
        np.testing.assert_allclose(features, fbank(samples, FeatureSettings()), atol=1e-3)


def test_check_finds_crosstalk_and_channels_that_are_not_there(tmp_path, capsys):
    segments = "a call 0 2\nb call 0 2 2\nc call 0 2 left\nd call 0 2 1\n"
    files = {"call": stereo(ONE, OTHER), "wav.scp": f"call {tmp_path}/call\n", "segments": segments}
    assert asrtk_data("check", write_files(tmp_path, files), "--quick") == 1
    faults = sorted(line for line in capsys.readouterr().out.splitlines() if "segments:" in line)
    causes = ["different sounds", "no channel 2. It has channels 0 to 1", "expected a channel"]
    assert all(cause in fault for cause, fault in zip(causes, faults, strict=True))
