"""Streamed audio and features are those that training makes."""

import numpy as np
import pytest
import soundfile

from asr_toolkit.corpus.audio import AudioError, read_audio
from asr_toolkit.corpus.streams import open_array, open_audio
from asr_toolkit.features.fbank import fbank, stream_fbank
from asr_toolkit.features.settings import FeatureSettings

NOISE = np.random.default_rng(0).uniform(-0.5, 0.5, (150_000, 2))


def joined(blocks):
    return np.concatenate(list(blocks))


def stream_file(path, sample_rate):
    with open_audio(path) as audio:
        yield from audio.blocks(sample_rate)


def stream_array(samples, rate, sample_rate):
    return open_array(samples, rate).blocks(sample_rate)


@pytest.mark.parametrize(
    ("name", "rate"), [("a.wav", 8000), ("a.wav", 16000), ("a.flac", 44100), ("a.mp3", 48000)]
)
def test_a_streamed_file_is_the_file_read_whole(tmp_path, name, rate):
    soundfile.write(path := tmp_path / name, NOISE, rate)
    streamed = joined(stream_file(str(path), 16000))
    np.testing.assert_allclose(streamed, read_audio(path, 16000), atol=1e-6)


@pytest.mark.parametrize("dtype", ["int16", "int32", "float32", "float64"])
def test_an_array_is_the_file_that_it_came_from(tmp_path, dtype):
    soundfile.write(path := tmp_path / "a.wav", NOISE, 22050)
    samples, rate = soundfile.read(path, dtype=dtype)
    for layout in (samples, samples.T):
        streamed = joined(stream_array(layout, rate, 16000))
        np.testing.assert_allclose(streamed, read_audio(path, 16000), atol=1e-6)


def test_unsigned_samples_have_their_zero_in_the_middle():
    samples = np.array([0, 128, 192], np.uint8)
    assert joined(stream_array(samples, 8000, 8000)).tolist() == [-1, 0, 0.5]


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        (np.zeros(9, np.int64), 16000, "int64 has no known scale"),
        (np.full(9, 3000.0), 16000, "-1 to 1"),
        (np.full(9, np.nan), 16000, "nan"),
        (np.zeros((2, 2, 9)), 16000, "not one recording"),
        (np.zeros((80, 900)), 16000, "not one recording"),
        (np.zeros(9), 16, "sample_rate must be"),
    ],
)
def test_an_array_that_is_not_audio_is_refused(samples, rate, cause):
    with pytest.raises(AudioError, match=cause):
        joined(stream_array(samples, rate, 16000))


def test_a_wav_file_that_was_cut_short_is_used_with_a_warning(tmp_path, caplog):
    soundfile.write(path := tmp_path / "a.wav", NOISE[:, 0], 16000)
    path.write_bytes(path.read_bytes()[:20_044])
    assert len(joined(stream_file(str(path), 16000))) == 10_000
    assert "cut short" in caplog.text


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("shift", [10, 40])
def test_streamed_features_do_not_depend_on_the_blocks(seed, shift):
    rng, settings = np.random.default_rng(seed), FeatureSettings(n_mels=20, frame_shift=shift)
    samples = NOISE[: rng.integers(0, 6000), 0].astype(np.float32)
    blocks = np.split(samples, np.sort(rng.integers(0, 6000, 12)))
    expected = fbank(samples, settings)
    np.testing.assert_allclose(joined(stream_fbank(blocks, settings)), expected, atol=1e-4)
