import os
import select
import struct
import tracemalloc

import numpy as np
import pytest
import soundfile
from corpus_fixtures import tone, write_tone

from asr_toolkit.corpus.audio import AudioError, iter_audio, read_audio, read_plain_clip
from asr_toolkit.corpus.datadir import Utterance
from asr_toolkit.corpus.probing import probe
from asr_toolkit.errors import UserError


def read_one(source, **fields):
    [(_, result)] = iter_audio([Utterance("u1", str(source), "", **fields)], 16000)
    return result


@pytest.mark.parametrize(
    ("name", "rate", "options", "tolerance"),
    [
        ("a.wav", 8000, {"subtype": "PCM_U8"}, 0.02),
        ("a.wav", 8000, {"subtype": "ULAW"}, 0.02),
        ("with space.wav", 16000, {"subtype": "PCM_16"}, 1e-4),
        ("a.wav", 44100, {"subtype": "PCM_24"}, 1e-3),
        ("a.wav", 48000, {"subtype": "PCM_32"}, 1e-3),
        ("a.wav", 48000, {"subtype": "FLOAT"}, 1e-3),
        ("a.flac", 44100, {}, 1e-3),
        ("a.mp3", 44100, {}, 0.05),
        ("a.opus", 48000, {"format": "OGG", "subtype": "OPUS"}, 0.05),
        ("a.sph", 16000, {"format": "NIST"}, 1e-4),
        ("SPHERE.WAV", 16000, {"format": "NIST"}, 1e-4),
        ("misnamed.raw", 16000, {"format": "WAV", "subtype": "PCM_16"}, 1e-4),
    ],
)
def test_every_format_gives_one_scale_and_rate(tmp_path, name, rate, options, tolerance):
    samples = read_audio(write_tone(tmp_path / name, 0.5, rate, **options), 16000)
    assert (samples.dtype, samples.shape) == (np.float32, (8000,))
    np.testing.assert_allclose(samples[1000:-1000], tone()[1000:-1000], atol=tolerance)


@pytest.mark.parametrize("value", [np.nan, np.inf, 20000.0])
def test_floats_on_another_scale_are_refused(tmp_path, value):
    soundfile.write(tmp_path / "a.wav", np.full(100, value), 16000, subtype="FLOAT")
    assert "-1 to 1" in str(read_one(tmp_path / "a.wav"))


def test_bad_files_are_named_and_leave_nothing_open(tmp_path):
    contents = {"empty": b"", "not readable": b"words" * 99}
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    for cause, content in contents.items():
        (path := tmp_path / "bad").write_bytes(content)
        assert str(read_one(path)).startswith(f"u1: {path}: ")
        assert cause in str(read_one(path))
        assert cause in next(probe([Utterance("u", str(path), "")])).fault
    assert "no such audio file" in str(read_one(tmp_path))
    assert len(os.listdir("/dev/fd")) == before  # noqa: PTH208


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("no_such_program x |", "not found"),
        ("(head -c 900 {wav}; echo broke$((1+1)) >&2; exit 3) |", "status 3. Its stderr: broke2"),
        ("(head -c 900 {wav}; exit 3) | cat |", "status 3"),
        ("true |", "wrote nothing"),
        ("echo words |", "not readable as audio"),
    ],
)
def test_a_failing_command_is_an_error_with_id_command_and_stderr(tmp_path, command, expected):
    command = command.format(wav=write_tone(tmp_path / "a.wav"))
    error = read_one(command)
    assert isinstance(error, AudioError)
    assert all(part in str(error) for part in ("u1", command, expected))


def test_a_hanging_pipeline_is_stopped_whole(tmp_path, monkeypatch):
    monkeypatch.setenv("ASRTK_COMMAND_TIMEOUT", "1")
    os.mkfifo(tmp_path / "alive")
    alive = os.open(tmp_path / "alive", os.O_RDONLY | os.O_NONBLOCK)
    error = read_one(f"echo stuck$((1+1)) >&2; sleep 600 3>{tmp_path}/alive | cat |")
    assert "timed out" in str(error) and "stuck2" in str(error)
    assert select.select([alive], [], [], 30)[0], "sleep still holds the other end"
    os.close(alive)


def test_a_bad_timeout_is_named(monkeypatch):
    monkeypatch.setenv("ASRTK_COMMAND_TIMEOUT", "soon")
    with pytest.raises(UserError, match="ASRTK_COMMAND_TIMEOUT"):
        read_audio("true |", 16000)


@pytest.mark.parametrize("length", [0, 2, 1000, 0x7FFFF000, 0xFFFFFFFF])
def test_a_false_length_in_a_commands_header_is_ignored(tmp_path, length):
    path = write_tone(tmp_path / "a.wav")
    wav = bytearray(path.read_bytes())
    wav[4:8], wav[40:44] = struct.pack("<I", (length + 36) % 2**32), struct.pack("<I", length)
    (tmp_path / "b").write_bytes(wav)
    np.testing.assert_array_equal(read_one(f"cat {tmp_path}/b |"), read_audio(path, 16000))


def test_a_wav_file_that_lacks_its_end_is_a_fault_but_one_saved_from_a_pipe_is_not(tmp_path):
    wav = write_tone(tmp_path / "a.wav").read_bytes()
    (tmp_path / "a.wav").write_bytes(wav[:2044])
    (tmp_path / "b.wav").write_bytes(wav[:40] + struct.pack("<I", 0x7FFFF000) + wav[44:])
    cut, piped = probe(Utterance(name, str(tmp_path / f"{name}.wav"), "") for name in "ab")
    assert "cut short at 0.06 s" in cut.fault
    assert (piped.fault, piped.seconds) == ("", 0.1)


def test_a_chunk_after_the_samples_is_not_audio(tmp_path):
    path = write_tone(tmp_path / "a.wav")
    (tmp_path / "b").write_bytes(path.read_bytes() + b"LIST\4\0\0\0INFO")
    assert len(read_one(f"cat {tmp_path}/b |")) == 1600


def test_flac_of_unknown_length_from_a_command(tmp_path):
    flac = bytearray(write_tone(tmp_path / "a.flac").read_bytes())
    flac[22:26] = bytes(4)  # the low 32 bits of STREAMINFO's sample count
    (tmp_path / "b").write_bytes(flac)
    assert len(read_one(f"cat {tmp_path}/b |")) == 1600


@pytest.mark.parametrize("suffix", ["wav", "ogg"])
@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        (0.5, 1.005, 8000),
        (0.25, None, 12000),
        (0.5, 3.0, "ends at 3 s"),
        (0.5, 0.25, "can't run from"),
        (1.1, 1.2, "starts at 1.1 s"),
    ],
)
def test_segment_ends(tmp_path, suffix, start, end, expected):
    path = write_tone(tmp_path / f"a.{suffix}", 1)
    result = read_one(path, start=start, end=end)
    [probed] = probe([Utterance("u", str(path), "", start=start, end=end)])
    if isinstance(expected, int):
        assert len(result) == expected == probed.seconds * 16000
    else:
        assert expected in str(result) and expected in probed.fault


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "ogg"])
def test_segments_equal_slices_of_the_whole(tmp_path, suffix):
    rng = np.random.default_rng(0)
    soundfile.write(path := tmp_path / f"a.{suffix}", rng.uniform(-0.3, 0.3, 320000), 16000)
    whole = read_audio(path, 16000)
    with soundfile.SoundFile(path) as file:  # two lossy decoders round differently
        np.testing.assert_allclose(whole, file.read(dtype="float32"), atol=1e-5)
    spans = [(int(a), int(a + rng.integers(1, 30000))) for a in rng.integers(0, 280000, 25)]
    utterances = [
        Utterance(str(n), str(path), "", start=a / 16000, end=b / 16000)
        for n, (a, b) in enumerate(spans)
    ]
    results = {int(each.id): samples for each, samples in iter_audio(utterances, 16000)}
    for n, (a, b) in enumerate(spans):
        np.testing.assert_array_equal(results[n], whole[a:b])


def test_speed_changes_length_and_pitch(tmp_path):
    samples = read_one(write_tone(tmp_path / "a.wav", 1.1), speed=1.1)
    np.testing.assert_allclose(samples[500:-500], tone(1, hertz=484)[500:-500], atol=1e-3)


def test_a_long_recording_is_read_once_and_never_held(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(600 * 16000, np.int16), 16000)
    command = f"echo run >> {tmp_path}/runs; cat {tmp_path}/a.wav |"
    utterances = [Utterance(str(n), command, "", start=3 * n, end=3 * n + 2) for n in range(200)]
    tracemalloc.start()
    lengths = [len(samples) for _, samples in iter_audio(reversed(utterances), 16000)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert lengths == [32000] * 200
    assert (tmp_path / "runs").read_text() == "run\n"
    assert peak < 3e6  # the recording is 38 MB as float32


def wav_bytes(samples, rate=16000, before=b"", after=b"", size=None):
    data = struct.pack("<4sI", b"data", 2 * len(samples) if size is None else size)
    body = struct.pack("<8sIHHIIHH", b"WAVEfmt ", 16, 1, 1, rate, 2 * rate, 2, 16)
    body += before + data + samples.astype("<i2").tobytes() + after
    return struct.pack("<4sI", b"RIFF", len(body)) + body


@pytest.mark.parametrize(
    ("fields", "is_plain"),
    [
        ({}, True),
        ({"rate": 8000}, True),
        ({"before": b"LIST\x0e\0\0\0INFOISFT\2\0\0\0x\0"}, True),
        ({"before": b"JUNK\2\0\0\0xx"}, True),
        ({"after": b"LIST\4\0\0\0INFO"}, False),
        ({"size": 0}, False),
        ({"size": 1000}, False),
        ({"size": 0xFFFFFFFF}, False),
    ],
)
def test_a_wav_clip_gives_its_samples_whichever_way_it_is_read(tmp_path, fields, is_plain):
    values = np.r_[-32768, 32767, np.random.default_rng(0).integers(-32768, 32768, 4000)]
    rate = fields.get("rate", 16000)
    for name in ("a.wav", "decoded"):
        (tmp_path / name).write_bytes(wav_bytes(values, **fields))
        assert np.array_equal(read_audio(tmp_path / name, rate), values / 32768)
        for decode in (False, True):
            [probed] = probe([Utterance("u1", str(tmp_path / name), "")], decode=decode)
            assert (probed.seconds, probed.rate) == (pytest.approx(len(values) / rate), rate)
    assert (read_plain_clip(str(tmp_path / "a.wav"), []) is not None) == is_plain
    for speed in (1.0, 1.1):
        plain, decoded = (read_one(tmp_path / name, speed=speed) for name in ("a.wav", "decoded"))
        assert np.array_equal(plain, decoded)


def test_a_wav_file_that_is_cut_anywhere_or_has_no_rate_is_not_plain(tmp_path):
    whole = wav_bytes(np.arange(4), before=b"LIST\4\0\0\0INFO")
    for content in (*(whole[:end] for end in range(len(whole))), wav_bytes(np.arange(4), rate=0)):
        (tmp_path / "a.wav").write_bytes(content)
        assert read_plain_clip(str(tmp_path / "a.wav"), []) is None
