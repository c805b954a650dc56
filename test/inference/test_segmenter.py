"""Where recordings are cut."""

import tracemalloc
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from tone_models import FEATURES, FRAMING, RATE, say, sentences

from asr_toolkit.corpus.streams import AudioStream, open_array
from asr_toolkit.features.fbank import fbank
from asr_toolkit.inference.segmenter import Segmenter
from asr_toolkit.inference.settings import SegmentSettings

LINES = sentences(50)
OF_LONG_CLIPS = replace(FRAMING, length=2400, pause=100)


def spans(samples, block=400, framing=FRAMING, **settings):
    features = fbank(samples, FEATURES)
    blocks = np.split(features, range(block, len(features), block))
    pieces = list(Segmenter(FEATURES, SegmentSettings(**settings), framing).cut(blocks))
    for piece in pieces:
        own = features[piece.first :][: len(piece.sound)]
        np.testing.assert_array_equal(piece.features[piece.sound], own[piece.sound])
    return [(piece.first / 100, (piece.first + len(piece.features)) / 100) for piece in pieces]


def grouped(words, found):
    """The text that lies within each span."""
    return [
        " ".join(word for word, start, end in words if first <= start + 0.03 < end <= last + 0.03)
        for first, last in found
    ]


def noise(seconds, level, seed=1):
    return np.random.default_rng(seed).normal(0, level, round(seconds * RATE))


@pytest.mark.parametrize("background", ["digital", "low", "loud", "hum", "changing"])
def test_cuts_fall_in_the_pauses(background):
    samples, words = say(*LINES, noise={"digital": 0, "loud": 0.1}.get(background, 0.001))
    time = np.arange(len(samples)) / RATE
    if background == "hum":
        samples += 0.5 * np.sin(2 * np.pi * 120 * time)
    if background == "changing":
        samples += noise(len(time) / RATE, 0.03) * (time // 13 % 2)
    assert grouped(words, spans(samples)) == LINES


def test_a_breath_does_not_hide_a_pause():
    samples, words = say(*LINES, pause=0.6, noise=0.0001)
    for (_, _, end), (_, start, _) in pairwise(words):
        if start - end > 0.5:
            samples[round((end + 0.1) * RATE) :][: round(0.4 * RATE)] += noise(0.4, 0.003)
    assert grouped(words, spans(samples)) == LINES


def test_a_quiet_speaker_after_a_loud_one_is_heard():
    samples, words = say(*LINES, noise=0)
    samples[len(samples) // 2 :] /= 100
    assert grouped(words, spans(samples + noise(len(samples) / RATE, 0.0001))) == LINES


def test_the_blocks_change_nothing():
    samples, _ = say(*LINES, pause=0.7)
    assert spans(samples, 10**6, max_piece=3) == spans(samples, 57, max_piece=3)


def test_shorter_pauses_than_min_pause_are_not_cut_at():
    samples, words = say(*LINES, pause=0.6)
    assert grouped(words, spans(samples)) == LINES
    assert len(spans(samples, framing=OF_LONG_CLIPS, min_pause=1.0)) < 4


def test_without_a_pause_nothing_is_lost_and_cuts_fall_between_words():
    samples, words = say(" ".join(LINES))
    found = spans(samples, max_piece=5)
    assert all(before[1] == after[0] for before, after in pairwise(found))
    assert max(end - start for start, end in found) <= 5
    assert " ".join(grouped(words, found)) == " ".join(LINES)


def test_what_is_like_one_training_clip_is_whole():
    samples, _ = say(*LINES[:15], pause=0.5)
    assert spans(samples, framing=OF_LONG_CLIPS) == [(0, len(fbank(samples, FEATURES)) / 100)]
    assert len(spans(samples, framing=OF_LONG_CLIPS, max_piece=3)) == len(spans(samples)) == 15


def test_a_model_of_single_words_gets_the_words_of_a_short_file_one_by_one():
    samples, words = say(*(lines := ["a", "bc", "b", "ac"]), pause=0.6)
    assert grouped(words, spans(samples, framing=replace(FRAMING, length=70))) == lines


def test_a_long_pause_shows_that_a_short_recording_is_not_one_utterance():
    samples, words = say(*LINES[:8])
    assert grouped(words, spans(samples)) == LINES[:8]
    assert len(spans(samples, always_whole=30)) == 1
    assert len(spans(samples, framing=OF_LONG_CLIPS)) == 8
    assert len(spans(samples, framing=replace(OF_LONG_CLIPS, pause=150))) == 1


@pytest.mark.parametrize("seconds", [0.3, 2, 70])
@pytest.mark.parametrize("level", [0, 1e-5, 1e-3, 1e-2])
def test_silence_has_no_pieces(seconds, level):
    steady = noise(seconds, level)
    assert spans(steady) == spans(np.r_[np.zeros(3000), steady, np.zeros(5000)]) == []


def test_a_click_is_not_a_piece():
    samples = noise(5, 0.001)
    samples[30_390:30_410] = 0.9
    assert spans(samples) == []


def test_at_a_threshold_of_zero_steady_noise_is_sound():
    assert spans(noise(3, 0.001), sound_threshold=0) == [(0, 2.98)]


def test_memory_does_not_grow_with_the_recording():
    block = fbank(say(*LINES[:5])[0], FEATURES)

    def peak(repeats):
        tracemalloc.start()
        count = sum(
            1 for _ in Segmenter(FEATURES, SegmentSettings(), FRAMING).cut([block] * repeats)
        )
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert count >= 4 * repeats
        return most

    assert peak(400) < 1.2 * peak(40)


@pytest.mark.parametrize("shift", [10, 30])  # the second is longer than the window
def test_pieces_carry_the_samples_under_their_frames_if_asked_to(shift):
    features, settings = replace(FEATURES, frame_shift=shift), SegmentSettings(max_piece=3)
    samples = np.r_[say(*LINES)[0], np.zeros(90 * RATE, np.float32), say(*LINES, edge=0)[0]]
    plain, kept = (
        list(Segmenter(features, settings, FRAMING, None, on).cut_audio(open_array(samples, RATE)))
        for on in (False, True)
    )
    assert len(kept) > len(LINES)
    for without, piece in zip(plain, kept, strict=True):
        assert without.samples is None and without.span == piece.span
        first, last = features.shift_samples * (piece.first + np.r_[0, len(piece.sound) - 1])
        expected = samples[first : last + features.window_samples]
        np.testing.assert_array_equal(piece.samples, expected, strict=True)


@pytest.mark.parametrize("spoken", [True, False])
def test_samples_are_kept_in_bounded_memory(spoken):
    speech = say(*LINES[:5])[0][:, None]
    block, segmenter = spoken * speech, Segmenter(FEATURES, SegmentSettings(), FRAMING, None, True)

    def peak(repeats):
        stream = AudioStream("long", RATE, 1, lambda: map(np.copy, [block] * repeats + [speech]))
        tracemalloc.start()
        count = sum(len(piece.samples) > 0 for piece in segmenter.cut_audio(stream))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert count >= 4 * repeats if spoken else count == 5
        return most

    assert peak(500) < 1.2 * peak(50)  # an hour, and six minutes
