"""What is taken for speech, in the demo's voices, and what training makes of it."""

import numpy as np
import pytest
from demo_speech import RATE, clips, hiss, in_turn

from asr_toolkit.batching.trimming import Trimmer
from asr_toolkit.features.cmvn import stats_of
from asr_toolkit.features.fbank import fbank
from asr_toolkit.features.framing import Framing, Heard
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.features.speech import Kind, frame_kinds

SETTINGS = FeatureSettings()
SOME = [samples for samples, _ in clips()[:12]]


def speech_in(samples):
    return frame_kinds(fbank(samples.astype(np.float32), SETTINGS), SETTINGS) == Kind.SPEECH


def test_the_loud_frames_of_each_clip_are_speech():
    for samples in SOME:
        power = np.exp(fbank(samples, SETTINGS)).sum(1)
        assert speech_in(samples)[power > power.max() / 100].all()


def test_a_soft_talker_among_loud_ones_is_heard():
    level = speech_in(in_turn(SOME, 0.3))
    uneven = speech_in(in_turn([clip / 18 ** (n % 2) for n, clip in enumerate(SOME)], 0.3))
    assert uneven.sum() > 0.95 * level.sum()


@pytest.mark.parametrize("seconds", [0.2, 0.3, 0.5])
def test_a_word_with_no_quiet_around_it_is_speech(seconds):
    starts = [np.argmax(np.abs(clip) > np.abs(clip).max() / 5) for clip in SOME]
    words = [clip[at:][: round(seconds * RATE)] for clip, at in zip(SOME, starts, strict=True)]
    assert all(speech_in(word).sum() >= 8 for word in words)


@pytest.mark.parametrize("seconds", [0.15, 0.5, 1, 3])
@pytest.mark.parametrize("hertz", [[], [440], [1000], [697, 1209]], ids=str)
@pytest.mark.parametrize("background", [0, 1e-3])
def test_beeps_and_bursts_of_noise_are_not(seconds, hertz, background):
    time = np.arange(round(seconds * RATE)) / RATE
    sound = sum(0.2 * np.sin(2 * np.pi * each * time) for each in hertz)
    samples = np.pad(sound if hertz else hiss(seconds, 0.2), RATE)
    assert not speech_in(samples + hiss(seconds + 2, background, seed=1)).any()


def test_digital_silence_changes_nothing_that_is_trained_on():
    plain = [fbank(clip, SETTINGS) for clip in SOME]
    padded = [fbank(np.pad(clip, (RATE, 2 * RATE)), SETTINGS) for clip in SOME]
    framing = Framing.measure(plain, SETTINGS)
    assert Framing.measure(padded, SETTINGS) == framing
    trimmer = Trimmer(SETTINGS, framing, reads_audio=False)
    for number, (clean, other) in enumerate(zip(plain, padded, strict=True)):
        expected = trimmer.trim(f"plain {number}", clean, 9)
        for _ in range(2):  # the second time, from what it remembers
            np.testing.assert_allclose(trimmer.trim(f"{number}", other, 9), expected, atol=1e-3)
        assert stats_of(other)[0, -1] - stats_of(clean)[0, -1] <= 6  # frames on the edges


def test_a_clip_keeps_the_frames_that_its_transcript_needs():
    features = fbank(np.r_[SOME[0], hiss(4, 1e-4)], SETTINGS)
    trimmer = Trimmer(SETTINGS, Framing(100, 10, 30), reads_audio=False)
    assert len(trimmer.trim("a", features, 9)) < len(features) - 300
    assert len(trimmer.trim("b", features, len(features) - 3)) == len(features)


def test_a_model_that_knows_only_its_length_gets_words_without_the_pauses_between_them():
    word = SOME[0][np.argmax(np.abs(SOME[0]) > 0.05) :][: RATE // 4]
    samples = in_turn([word] * 4, 0.6)
    heard = Heard(fbank(samples + hiss(len(samples) / RATE, 3e-4), SETTINGS), SETTINGS)
    lengths = [end - first for first, end in heard.kept(Framing.guess(66, SETTINGS))]
    assert len(lengths) == 4 and max(lengths) < 40


def test_what_is_like_the_training_clips_is_never_left_out():
    steady = [fbank(hiss(1.5, 0.1, seed), SETTINGS) for seed in range(5)]
    framing = Framing.measure(steady, SETTINGS)
    assert framing.hear(steady[0], SETTINGS).kept(framing) == [(0, len(steady[0]))]
