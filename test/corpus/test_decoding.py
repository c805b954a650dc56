"""Every file gives the samples that it holds, whatever its header says, and nothing else."""

import io
import os
import select
import socket
import struct
from contextlib import suppress

import av
import numpy as np
import pytest
import soundfile
from audio_files import RATE, chirp, ffmpeg, shorten_sphere, sndfile, speech
from corpus_fixtures import asrtk_data, write_files

from asr_toolkit.cli import main
from asr_toolkit.corpus.audio import AudioError, iter_audio
from asr_toolkit.corpus.probing import probe
from asr_toolkit.corpus.samples import joined
from asr_toolkit.corpus.streams import open_audio
from asr_toolkit.corpus.utterance import Utterance
from asr_toolkit.features.fbank import fbank
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.text.tables import read_table

CLIP, LONGER = chirp(1.7), chirp(6)
VALUES = np.round(CLIP * 32768).astype(np.int16)
WRITERS = {
    "wav": sndfile,
    "flac": lambda samples, **more: sndfile(samples, "FLAC", **more),
    "mp3": lambda samples, **more: sndfile(samples, "MP3", **more),
    "ogg": lambda samples, **more: sndfile(samples, "OGG", "VORBIS", **more),
    "opus": lambda samples, **more: sndfile(samples, "OGG", "OPUS", **more),
    "sph": lambda samples: sndfile(samples, "NIST"),
    "aiff": lambda samples, **more: sndfile(samples, "AIFF", **more),
    "m4a": lambda samples: ffmpeg(
        samples, "mp4", "aac", piped=True, movflags="empty_moov", frag_duration="500000"
    ),
    "mka": lambda samples: ffmpeg(samples, "matroska", "flac"),
    "webm": lambda samples: ffmpeg(samples, "webm", "libopus"),
}


def heard(source, channel=None):
    with open_audio(source) as audio:
        return joined(audio.blocks(RATE, channel))


def assert_like(samples, expected):
    """The same sound at the same time, after a lossy codec."""
    assert np.corrcoef(samples[: len(expected)], expected)[0, 1] > 0.98


def frames_of(folder, files):
    """What a user gets from `data import` and `features`."""
    texts = {name.partition(".")[0] + ".txt": "a b" for name in files}
    assert asrtk_data("import", write_files(folder / "in", files | texts), folder / "data") == 0
    assert main(["features", str(folder / "data"), str(folder / "dump")]) == 0
    return [int(count) for count in read_table(folder / "dump/utt2num_frames").values()]


def probed(folder, content, decode=False, **fields):
    (folder / "clip").write_bytes(content)
    [result] = probe([Utterance("u", str(folder / "clip"), "", **fields)], decode=decode)
    return result


def test_files_from_browsers_phones_and_cameras(tmp_path, caplog):
    files = {
        "browser.webm": ffmpeg(CLIP, "webm", "libopus", piped=True),
        "phone.m4a": ffmpeg(CLIP, "ipod", "aac"),
        "video.mp4": ffmpeg(CLIP, "mp4", "aac", video=True),
        "lossless.m4a": ffmpeg(CLIP, "ipod", "alac"),
    }
    for content in files.values():
        assert_like(heard(content), CLIP)
    assert not caplog.text
    assert frames_of(tmp_path, files) == pytest.approx([168] * 4, abs=2)


@pytest.mark.parametrize(
    ("form", "subtype", "endian"),
    [
        *(("WAV", each, "BIG") for each in ("PCM_U8", "PCM_16", "PCM_24", "FLOAT", "DOUBLE")),
        *(("WAV", each, "FILE") for each in ("PCM_32", "ULAW", "ALAW", "GSM610", "IMA_ADPCM")),
        *((each, "PCM_24", "FILE") for each in ("WAVEX", "RF64", "W64", "AIFF", "AU", "FLAC")),
        ("NIST", "PCM_16", "BIG"),
        ("NIST", "ULAW", "FILE"),
        ("CAF", "ALAC_16", "FILE"),
    ],
)
def test_samples_equal_those_of_libsndfile(form, subtype, endian, caplog):
    content = sndfile(CLIP, form, subtype, endian=endian)
    expected, _ = soundfile.read(io.BytesIO(content), len(CLIP))  # without a codec's padding
    np.testing.assert_allclose(heard(content)[: len(CLIP)], expected, atol=1e-6)
    assert not caplog.text


def test_opus_gives_the_features_of_libopus_up_to_the_top_bin():
    content = WRITERS["opus"](np.concatenate([speech(0), speech(1), speech(2)]))
    expected = fbank(soundfile.read(io.BytesIO(content))[0], FeatureSettings())
    difference = fbank(heard(content), FeatureSettings()) - expected
    assert np.abs(difference.mean(axis=0)).max() < 0.1


def test_sound_that_starts_after_the_picture_keeps_its_time():
    samples = heard(ffmpeg(CLIP, "matroska", "flac", video=True, delay=1))
    np.testing.assert_allclose(samples, np.r_[np.zeros(RATE), CLIP], atol=1e-4)


@pytest.mark.parametrize("loud_first", [True, False])
def test_an_mp3_whose_bit_rate_misleads_is_read_to_its_end(tmp_path, loud_first, caplog):
    parts = [np.random.default_rng(0).uniform(-0.5, 0.5, 44100), np.zeros(4 * 44100)]
    samples = np.concatenate(parts if loud_first else parts[::-1])
    mp3 = sndfile(samples, "MP3", rate=44100, bitrate_mode="VARIABLE", compression_level=0.3)
    without_xing_frame = mp3[mp3.index(b"\xff\xfb", 100) :]
    assert 5 <= probed(tmp_path, without_xing_frame).seconds < 5.11
    assert 498 <= frames_of(tmp_path, {"a.mp3": without_xing_frame})[0] < 509
    assert "cut short" not in caplog.text


@pytest.mark.parametrize("size", [0, 1000, 0x7FFFF000, 0xFFFFFFFF])
def test_a_wav_header_that_was_never_completed(tmp_path, size, caplog):
    wav = bytearray(sndfile(VALUES))
    wav[4:8], wav[40:44] = struct.pack("<I", min(size + 36, 2**32 - 1)), struct.pack("<I", size)
    assert np.array_equal(heard(wav), VALUES / 32768)
    assert not caplog.text
    assert frames_of(tmp_path, {"a.wav": bytes(wav)}) == [168]


def test_an_rf64_header_that_was_never_completed(tmp_path):
    wav = ffmpeg(CLIP, "wav", "pcm_s16le", piped=True, rf64="always")
    assert frames_of(tmp_path, {"a.wav": wav}) == [168]


@pytest.mark.parametrize(("kind", "codec"), [("aiff", "pcm_s16be"), ("w64", "pcm_s16le")])
def test_another_header_that_was_never_completed_is_named(tmp_path, kind, codec):
    assert "header gives no length" in probed(tmp_path, ffmpeg(CLIP, kind, codec, piped=True)).fault


@pytest.mark.parametrize("kind", ["wav", "flac", "ogg", "opus", "aiff"])
@pytest.mark.parametrize(("rate", "channels"), [(16000, 1), (48000, 2)])
def test_files_joined_with_cat_are_read_whole(tmp_path, kind, rate, channels, caplog):
    second = np.tile(chirp(1.5, rate)[:, None], channels)
    content = WRITERS[kind](CLIP) + WRITERS[kind](second, rate=rate)
    assert_like(heard(content), np.r_[CLIP, chirp(1.5)])
    assert not caplog.text
    assert frames_of(tmp_path, {f"a.{kind}": content}) == [318]
    assert probed(tmp_path, content).seconds == pytest.approx(3.2)


def test_joined_m4a_files_are_read_whole(caplog):
    samples = heard(ffmpeg(CLIP, "ipod", "alac") + ffmpeg(LONGER, "ipod", "alac"))
    np.testing.assert_allclose(samples, np.r_[CLIP, LONGER], atol=1e-4)
    assert not caplog.text


def test_joined_mp3_files_with_tags_are_read_whole(tmp_path, caplog):
    mp3 = ffmpeg(CLIP, "mp3", "mp3", write_id3v1="1")
    assert 3.4 <= len(heard(mp3 + mp3)) / RATE < 3.7
    assert 3.4 <= probed(tmp_path, mp3 + mp3).seconds < 3.7
    assert not caplog.text


@pytest.mark.parametrize("kind", ["wav", "flac", "mp3", "ogg"])
@pytest.mark.parametrize(
    "tag", [b"TAG" + bytes(125), b"APETAGEX" + bytes(500)], ids=["ID3v1", "APE"]
)
def test_a_tag_at_the_end_is_neither_audio_nor_damage(tmp_path, kind, tag, caplog):
    content = WRITERS[kind](LONGER)
    samples = heard(content + tag)
    assert np.array_equal(samples[: len(LONGER)], heard(content))
    assert len(samples) - len(LONGER) <= (576 if kind == "mp3" else 0)  # the encoder's padding
    assert not caplog.text
    assert not probed(tmp_path, content + tag).fault


@pytest.mark.parametrize("channels", [1, 2])
def test_sphere_compressed_with_shorten(tmp_path, channels):
    values = np.stack([VALUES, VALUES // 2][:channels], axis=1)
    for channel in range(channels):
        assert np.array_equal(heard(shorten_sphere(values), channel), values[:, channel] / 32768)
    assert frames_of(tmp_path, {"a.sph": shorten_sphere(values)}) == [168]


def test_mu_law_compressed_with_shorten_gives_the_sph2pipe_line(tmp_path):
    content = shorten_sphere(VALUES[:, None] // 256, "ulaw", kind=8)
    assert f"sph2pipe -f wav -p {tmp_path}/clip |" in probed(tmp_path, content).fault


def test_opus_reports_the_rate_that_it_was_made_from(tmp_path):
    assert probed(tmp_path, WRITERS["opus"](chirp(1, 8000), rate=8000)).rate == 8000


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_that_is_cut_short_gives_what_is_there_and_a_warning(tmp_path, kind, caplog):
    content = WRITERS[kind](LONGER + np.random.default_rng(0).normal(0, 0.02, len(LONGER)))
    whole = heard(content)
    assert not caplog.text
    samples = heard(cut := content[: len(content) * 7 // 10 | 1])
    assert 2 * RATE < len(samples) < 5 * RATE
    np.testing.assert_allclose(samples[:-2000], whole[: len(samples) - 2000], atol=1e-6)
    assert caplog.text.count("cut short") == 1
    assert "cut short" in probed(tmp_path, cut).fault
    assert not probed(tmp_path, cut, start=0.5, end=1.5).fault


def test_a_cut_file_of_which_nothing_is_usable_names_the_cause():
    for content in (ffmpeg(LONGER, "ipod", "aac"), WRITERS["ogg"](CLIP)):
        with pytest.raises(AudioError, match="cut short"):
            heard(content[: len(content) * 7 // 10])


def test_an_ogg_file_that_is_cut_between_pages_gets_a_warning(caplog):
    content = WRITERS["opus"](LONGER)
    assert len(heard(content[: content.rindex(b"OggS")])) < len(LONGER)
    assert "cut short" in caplog.text


def test_a_cut_clip_is_scored_with_a_warning_but_not_trained_on(tmp_path, caplog):
    content = WRITERS["opus"](LONGER)
    scp = f"cut {tmp_path}/cut\nwhole {tmp_path}/whole\n"
    write_files(tmp_path, {"cut": content[:-100], "whole": content, "wav.scp": scp})
    assert main(["features", str(tmp_path), str(tmp_path / "test")]) == 0
    assert list(read_table(tmp_path / "test/feats.scp")) == ["cut", "whole"]
    assert f"cut: {tmp_path}/cut: cut short" in caplog.text
    assert main(["features", str(tmp_path), str(tmp_path / "train"), "--skip-unreadable"]) == 0
    assert "cut short" in read_table(tmp_path / "train/unreadable.txt")["cut"]


@pytest.mark.parametrize("kind", ["flac", "ogg", "opus"])
def test_after_damage_the_sound_keeps_its_time(tmp_path, kind, caplog):
    content = WRITERS[kind](LONGER + np.random.default_rng(0).normal(0, 0.02, len(LONGER)))
    middle = len(content) // 2
    samples = heard(damaged := content[:middle] + bytes(300) + content[middle + 300 :])
    assert len(samples) == pytest.approx(len(LONGER), abs=600)
    if kind != "ogg":  # Vorbis takes a frame to start again
        assert_like(samples[-RATE // 2 :], LONGER[-RATE // 2 :])
    assert "damaged at" in caplog.text
    assert "damaged at" in probed(tmp_path, damaged, decode=True).fault


@pytest.mark.parametrize("form", ["ogg", "webm"])
def test_a_pause_in_recording_is_silence_and_no_damage(form, caplog):
    with av.open(file := io.BytesIO(), "w", form) as output:
        stream = output.add_stream("libopus", RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(LONGER[None].astype(np.float32), "fltp", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        packets = [*stream.encode(frame), *stream.encode(None)]
        output.mux(packets[:100] + packets[200:])
    samples = heard(file.getvalue())
    assert len(samples) == pytest.approx(len(LONGER), abs=320)
    assert not caplog.text


def test_a_wav_file_that_lacks_only_a_closing_chunk_is_whole(tmp_path):
    wav = bytearray(sndfile(VALUES))
    wav[4:8] = struct.pack("<I", len(wav) + 5000)
    assert probed(tmp_path, wav)[1:4] == (1.7, RATE, "")


@pytest.mark.parametrize("kind", ["wav", "flac", "sph", "aiff"])
def test_far_segments_are_found_to_the_sample(tmp_path, kind):
    values = np.random.default_rng(0).integers(-9000, 9000, 100 * RATE, np.int16)
    (path := tmp_path / "long").write_bytes(WRITERS[kind](values))
    spans = [(400_001, 410_000), (405_000, 406_000), (1_000_003, 1_100_000), (1_599_000, 1_600_000)]
    utterances = [Utterance("u", str(path), "", start=a / RATE, end=b / RATE) for a, b in spans]
    for (a, b), (_, samples) in zip(spans, iter_audio(utterances, RATE), strict=True):
        assert np.array_equal(samples, values[a:b] / 32768)
    [(_, error)] = iter_audio([Utterance("u", str(path), "", start=150, end=151)], RATE)
    assert "the audio is 100.000 s long" in str(error)


@pytest.mark.parametrize("kind", WRITERS)
def test_any_damage_gives_samples_or_a_message(tmp_path, kind):
    rng, content = np.random.default_rng(0), WRITERS[kind](CLIP[:4000])
    for _ in range(25):
        changed = np.frombuffer(content, np.uint8).copy()
        changed[rng.integers(0, rng.choice([60, len(content)]), 3)] = rng.integers(0, 256, 3)
        changed = changed[: rng.choice([len(content), rng.integers(len(content))])].tobytes()
        with suppress(AudioError):
            assert np.abs(heard(changed)).max(initial=0) <= 1
        result = probed(tmp_path, changed)
        assert result.fault or result.seconds > 0


def test_paths_bytes_files_and_pipes_give_the_same(tmp_path):
    (path := tmp_path / "http:a.m4a").write_bytes(content := ffmpeg(CLIP[:8000], "ipod", "aac"))
    expected, (reading, writing) = heard(str(path)), os.pipe()
    os.write(writing, content)
    os.close(writing)
    (inside := io.BytesIO(b"head" + content)).seek(4)
    with path.open("rb") as file, os.fdopen(reading, "rb") as pipe:
        for source in (path, content, memoryview(content), file, inside, pipe):
            assert np.array_equal(heard(source), expected)
        assert not file.closed
    with path.open() as text, pytest.raises(AudioError, match="binary mode"):
        heard(text)


def test_a_second_audio_track_is_never_passed_over_in_silence(caplog):
    assert len(heard(ffmpeg(CLIP, "matroska", "flac", tracks=2))) == len(CLIP)
    assert "2 audio tracks" in caplog.text


def test_a_video_without_sound_says_so():
    with pytest.raises(AudioError, match="no audio track"):
        heard(ffmpeg(CLIP, "mp4", "aac", video=True, tracks=0))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.ffconcat", "ffconcat version 1.0\nfile {}\n"),
        ("a.wav", "ffconcat version 1.0\nfile {}\n"),
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_playlist_opens_no_other_file_or_address(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(write_files(tmp_path, {"other.mp3": WRITERS["mp3"](CLIP)}))
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/other.mp3"
        for target in ("other.mp3", tmp_path / "other.mp3", address):
            (tmp_path / name).write_text(text.format(target))
            with pytest.raises(AudioError, match="not readable as audio"):
                heard(name)
        for source in (address, "concat:other.mp3|other.mp3", "file:other.mp3"):
            with pytest.raises(AudioError, match="no such audio file"):
                heard(source)
        assert not select.select([server], [], [], 0)[0]
