import os
import shutil
import subprocess
import tracemalloc
from pathlib import Path

import kaldiio
import numpy as np
import pytest
import soundfile

from asr_toolkit.errors import UserError
from asr_toolkit.features.fbank import fbank
from asr_toolkit.features.settings import FeatureSettings

needs_kaldi = pytest.mark.skipif(
    not shutil.which("compute-fbank-feats"), reason="Kaldi's programs are not on PATH"
)
SETTINGS = [
    {},
    {"n_mels": 40},
    {"n_mels": 23, "sample_rate": 8000},
    {"sample_rate": 8000},
    {"sample_rate": 22050},
    {"sample_rate": 44100, "n_mels": 128},
    {"frame_length": 32.0},
    {"frame_length": 12.5, "n_mels": 40},
    {"frame_shift": 7.3},
    {"frame_shift": 40.0},
    {"low_freq": 0.0},
    {"low_freq": 300.0, "high_freq": 3400.0, "n_mels": 40},
    {"high_freq": -400.0},
]


def differences_from_kaldi(folder, clips, settings):
    """For 16-bit clips: how far each value is from Kaldi's, and Kaldi's values."""
    for index, clip in enumerate(clips):
        soundfile.write(folder / f"{index}.wav", clip, settings.sample_rate)
    (folder / "wav.scp").write_text("".join(f"{i} {i}.wav\n" for i in range(len(clips))))
    flags = {
        "dither": 0,
        "sample-frequency": settings.sample_rate,
        "num-mel-bins": settings.n_mels,
        "frame-length": settings.frame_length,
        "frame-shift": settings.frame_shift,
        "low-freq": settings.low_freq,
        "high-freq": settings.high_freq,
    }
    command = ["compute-fbank-feats", *(f"--{name}={value}" for name, value in flags.items())]
    subprocess.run([*command, "scp:wav.scp", "ark:k.ark"], cwd=folder, check=True)
    theirs = [matrix for _, matrix in kaldiio.load_ark(str(folder / "k.ark"))]
    ours = [fbank(clip / np.float32(32768), settings) for clip in clips]
    assert [matrix.shape for matrix in ours] == [matrix.shape for matrix in theirs]
    return np.abs(np.concatenate(ours) - np.concatenate(theirs)), np.concatenate(theirs)


def assert_equal_but_for_nulls(differences, theirs):
    """In a rare, deep null of a spectrum, Kaldi's own float32 result is off by more than 0.01."""
    apart = differences >= 0.01
    decibels_down = 10 * np.log10(np.e) * (theirs.max(axis=1, keepdims=True) - theirs)
    assert apart.sum() <= 1 and (decibels_down[apart] > 75).all() and differences.max() < 0.1


def real_speech(pattern, count):
    if not os.environ.get("ASRTK_TEST_DATA"):
        pytest.skip("ASRTK_TEST_DATA doesn't name a folder of real speech")
    paths = sorted(Path(os.environ["ASRTK_TEST_DATA"]).glob(pattern))[:count]
    assert len(paths) == count
    return [soundfile.read(path, dtype="int16")[0] for path in paths]


@needs_kaldi
@pytest.mark.parametrize("values", SETTINGS, ids=str)
def test_equals_kaldi_on_synthetic_signals(tmp_path, values):
    settings = FeatureSettings(**values)
    time = np.arange(3 * settings.sample_rate) / settings.sample_rate
    noise = np.random.default_rng(0).normal(size=len(time))
    signals = [
        3000 * noise,
        2 * noise,
        20000 + 30 * noise,
        np.clip(40000 * noise, -32768, 32767),
        8000 * np.sin(2 * np.pi * 440 * time) + 100 * noise,
        8000 * np.sin(2 * np.pi * 500 * time**2) + 100 * noise,
        np.where(time < 1, 0, np.where(time < 2, 1000 * noise, 1234)),  # silence, noise, constant
        1000 * noise[: settings.window_samples],
    ]
    clips = [signal.astype(np.int16) for signal in signals]
    assert_equal_but_for_nulls(*differences_from_kaldi(tmp_path, clips, settings))


@needs_kaldi
@pytest.mark.parametrize("values", SETTINGS, ids=str)
def test_equals_kaldi_on_real_speech(tmp_path, values):
    clips = real_speech("an4/wav/an4test_clstk/*/*", 30)
    assert differences_from_kaldi(tmp_path, clips, FeatureSettings(**values))[0].max() < 0.01


@needs_kaldi
def test_equals_kaldi_on_ten_minutes_of_speech(tmp_path):
    clips = real_speech("LibriSpeech/dev-local/*/*/*.flac", 50)
    assert_equal_but_for_nulls(*differences_from_kaldi(tmp_path, clips, FeatureSettings()))


def test_equals_the_definition_a_frame_at_a_time():
    samples = np.random.default_rng(1).uniform(-0.4, 0.6, 50000).astype(np.float32)
    mels = 1127 * np.log(1 + np.arange(257) * 31.25 / 700)
    edges = np.linspace(1127 * np.log(1 + 20 / 700), mels[-1], 82)
    filters = np.array([np.interp(mels, edges[i : i + 3], [0, 1, 0]) for i in range(80)])
    window = (0.5 - 0.5 * np.cos(2 * np.pi * np.arange(400) / 399)) ** 0.85
    expected = []
    for start in range(0, len(samples) - 399, 160):
        frame = 32768 * samples[start : start + 400].astype(float)
        frame -= frame.mean()
        frame -= 0.97 * np.concatenate([frame[:1], frame[:-1]])
        expected.append(np.log(filters @ np.abs(np.fft.rfft(frame * window, 512)) ** 2))
    np.testing.assert_allclose(fbank(samples, FeatureSettings()), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("samples", "frames"), [(0, 0), (1, 0), (399, 0), (400, 1), (559, 1), (560, 2), (640, 2)]
)
def test_only_whole_windows_give_frames(samples, frames):
    features = fbank(np.ones(samples, np.float32), FeatureSettings())
    assert (features.shape, features.dtype) == ((frames, 80), np.float32)


def test_digital_silence_gives_kaldis_floor():
    np.testing.assert_allclose(fbank(np.zeros(4000), FeatureSettings()), -15.942385, rtol=1e-6)


def test_takes_any_float_array_and_leaves_it_and_numpy_as_they_were():
    stereo = np.random.default_rng(2).uniform(-1, 1, (4000, 2))
    mono, buffer_size = stereo[:, 0].astype(np.float32), np.getbufsize()
    assert np.array_equal(fbank(stereo[:, 0], FeatureSettings()), fbank(mono, FeatureSettings()))
    assert np.array_equal(mono, stereo[:, 0].astype(np.float32))
    assert np.getbufsize() == buffer_size


def test_long_audio_needs_little_memory_beyond_its_features():
    samples = np.zeros(16000 * 600, np.float32)
    tracemalloc.start()
    features = fbank(samples, FeatureSettings())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - features.nbytes < 4e6


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"n_mels": 128}, "Lower --n-mels"),
        ({"high_freq": 9000}, "at most 8000"),
        ({"low_freq": 4000, "high_freq": -5000}, "from 4000 to 3000 Hz"),
    ],
)
def test_impossible_bins_are_refused(values, message):
    with pytest.raises(UserError, match=message):
        FeatureSettings(**values)
