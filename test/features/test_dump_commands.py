"""`asrtk features`, `cmvn`, `units` and `manifest`, as a recipe calls them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import h5py
import kaldiio
import numpy as np
import pytest
import soundfile

from asr_toolkit.cli import main
from asr_toolkit.corpus.datadir import Utterance
from asr_toolkit.features.cmvn import read_stats
from asr_toolkit.features.extract import read_durations, split_work
from asr_toolkit.features.fbank import fbank
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.features.stores import FeatureReader
from asr_toolkit.text.tables import read_table, write_table

MANIFEST = "manifest data dump data.json --dict units.txt"


@pytest.fixture(autouse=True)
def in_a_folder_with_a_space(tmp_path, monkeypatch):
    (tmp_path / "my work").mkdir()
    monkeypatch.chdir(tmp_path / "my work")


def succeeds(*commands):
    for command in commands:
        assert main(command.split()) == 0


@pytest.fixture
def error_of(capsys):
    def run(command):
        assert main(command.split()) == 1
        return capsys.readouterr().err

    return run


def make_data(lengths=(8000, 16000, 4000)):
    """The directory `data`, with noise. Returns each utterance's samples."""
    clips = {
        f"s/u{index}": np.random.default_rng(index).uniform(-0.5, 0.5, length).astype(np.float32)
        for index, length in enumerate(lengths)
    }
    for index, clip in enumerate(clips.values()):
        soundfile.write(f"{index}.wav", clip, 16000, "FLOAT")
    write_table(Path("data/wav.scp"), ((name, f"{i}.wav") for i, name in enumerate(clips)))
    write_table(Path("data/text"), ((name, "ab a") for name in clips))
    write_table(Path("data/utt2spk"), ((name, "s") for name in clips))
    return clips


def stored(folder="dump", filetype="mat"):
    index = read_table(Path(folder) / "feats.scp")
    return {name: FeatureReader().read(location, filetype) for name, location in index.items()}


def manifest():
    return json.loads(Path("data.json").read_text(encoding="utf-8"))


def test_defaults_store_plain_fbank_with_frame_counts_and_statistics():
    clips = make_data()
    succeeds("features data dump", "cmvn dump cmvn.ark")
    features = dict(kaldiio.load_scp("dump/feats.scp"))
    for name, clip in clips.items():
        assert np.array_equal(features[name], fbank(clip, FeatureSettings()))
    assert read_table(Path("dump/utt2num_frames")) == {"s/u0": "48", "s/u1": "98", "s/u2": "23"}
    frames = np.concatenate(list(features.values()), dtype=float)
    expected = [[*frames.sum(axis=0), 169], [*(frames**2).sum(axis=0), 0]]
    np.testing.assert_allclose(kaldiio.load_mat("cmvn.ark"), expected)


def test_flags_and_config_set_what_is_computed():
    clips = make_data()
    Path("f.yaml").write_text("num-mel-bins: 30\nframe_length: 20\nlow-freq: 99\nhigh-freq: 5000")
    succeeds("features data dump --config f.yaml --frame-shift 5", "features data low --fs 8000")
    settings = FeatureSettings(16000, 30, 20, 5, 99, 5000)
    assert np.array_equal(stored()["s/u0"], fbank(clips["s/u0"], settings))
    assert stored("low")["s/u0"].shape == (48, 80)
    assert json.loads(Path("low/features.json").read_text())["features"]["sample_rate"] == 8000


@pytest.mark.parametrize(("filetype", "suffix"), [("mat", "ark"), ("hdf5", "h5")])
def test_compression_shrinks_either_filetype(filetype, suffix):
    make_data([160000])
    command = f"features data --filetype {filetype}"
    succeeds(f"{command} dump", f"{command} small --compress true")
    plain, small = (Path(f"{name}/feats.1.{suffix}").stat().st_size for name in ("dump", "small"))
    assert small < 0.95 * plain
    expected = stored("dump", filetype)["s/u0"]
    np.testing.assert_allclose(stored("small", filetype)["s/u0"], expected, atol=0.1)


@pytest.mark.parametrize("filetype", ["mat", "hdf5"])
def test_more_parts_than_utterances_give_the_result_of_one(filetype):
    make_data()
    succeeds(*(f"features data dump --part {k}/32 --filetype {filetype}" for k in range(1, 33)))
    succeeds("features data dump --merge 32", "features data one")
    np.testing.assert_equal(stored("dump", filetype), stored("one"))
    succeeds("cmvn dump parts.ark", "cmvn one one.ark")
    np.testing.assert_allclose(read_stats(Path("parts.ark")), read_stats(Path("one.ark")))
    succeeds("features data dump")
    assert len(list(Path("dump").iterdir())) == len(list(Path("one").iterdir()))


def test_parts_are_balanced_by_seconds_and_keep_recordings_whole():
    segments = [Utterance(f"a{i}", "a", "", start=10 * i, end=10 * i + 10) for i in range(3)]
    clips = [Utterance(name, name, "") for name in "bcde"]
    Path("utt2dur").write_text("b 30.0\nc 10\nd 10\ne 10\nf n/a\n")
    parts = split_work(clips + segments, 3, read_durations(Path()))
    found = sorted(" ".join(each.id for each in part) for part in parts)
    assert found == ["a0 a1 a2", "b", "c d e"]


def test_parts_that_do_not_belong_together_are_refused(error_of):
    make_data()
    succeeds("features data dump", "features data dump --part 1/2")
    assert not Path("dump/feats.scp").exists()
    assert "--part 2/2" in error_of("features data dump --merge 2")
    assert "one of 2 parts" in error_of("features data dump --merge 1")
    succeeds("features data dump --part 2/2 --n-mels 40")
    assert "different settings" in error_of("features data dump --merge 2")
    succeeds("features data dump --part 2/2")
    make_data([800] * 4)
    assert "Run every part again" in error_of("features data dump --merge 2")


@pytest.mark.parametrize("flags", ["--part 0/2", "--part 3/2", "--part 2", "--merge 0"])
def test_impossible_parts_are_refused(error_of, flags):
    assert flags.split()[0] in error_of(f"features data dump {flags}")


@pytest.mark.parametrize("flags", ["", "--compress", "--filetype hdf5 --compress"])
def test_clips_shorter_than_a_window_keep_their_ids(flags):
    make_data([0, 1, 399, 640])
    succeeds(f"features data dump {flags}", "units data units.txt", MANIFEST)
    shapes = [each["input"][0]["shape"] for each in manifest()["utts"].values()]
    assert shapes == [[0, 80], [0, 80], [0, 80], [2, 80]]


def test_statistics_of_no_frames_are_refused(error_of):
    make_data([10])
    succeeds("features data dump")
    assert "no frames" in error_of("cmvn dump cmvn.ark")


def test_unreadable_clips_are_all_named_and_the_old_dump_is_kept(error_of):
    make_data()
    succeeds("features data dump")
    Path("0.wav").unlink()
    Path("2.wav").write_text("words")
    message = error_of("features data dump")
    assert "s/u0: 0.wav" in message and "s/u2: 2.wav" in message and "--skip-unreadable" in message
    assert len(stored()) == 3


def test_a_few_unreadable_clips_can_be_left_out_but_not_many(error_of):
    make_data([800] * 6)
    Path("1.wav").unlink()
    succeeds("features data dump --skip-unreadable", "units data units.txt", MANIFEST)
    assert list(read_table(Path("dump/unreadable.txt"))) == ["s/u1"]
    assert list(manifest()["utts"]) == ["s/u0", "s/u2", "s/u3", "s/u4", "s/u5"]
    make_data([800] * 6)
    succeeds("features data dump")
    assert not Path("dump/unreadable.txt").exists()
    for index in range(4):
        Path(f"{index}.wav").unlink()
    assert "4 of 6 clips" in error_of("features data dump --skip-unreadable")


def test_a_part_with_most_clips_unreadable_fails_and_a_smaller_share_fails_the_merge(error_of):
    make_data([800] * 20)
    for index in range(4):
        Path(f"{index}.wav").unlink()
    succeeds("features data dump --skip-unreadable --part 1/1")
    assert "4 of 20 clips" in error_of("features data dump --merge 1")
    for index in range(4, 20):
        Path(f"{index}.wav").unlink()
    assert "10 of 10 clips" in error_of("features data dump --skip-unreadable --part 1/2")


def test_a_linked_index_keeps_its_settings():
    make_data()
    succeeds("features data dump/fbank --n-mels 40", "units data units.txt")
    Path("dump/feats.scp").symlink_to("fbank/feats.scp")
    succeeds(MANIFEST)
    assert manifest()["asr_toolkit"]["features"]["n_mels"] == 40


def test_the_manifest_is_espnets_with_a_header_and_one_utterance_a_line(caplog):
    make_data()
    succeeds("features data dump", "cmvn dump cmvn.ark", "units data units.txt")
    Path("data/text").write_text('s/u2\ns/u1 b\ns/u0 a  "b\n')
    succeeds(f"{MANIFEST} --cmvn cmvn.ark")
    assert "1 (20.00%) are <unk>" in caplog.text
    assert list(manifest()) == ["asr_toolkit", "utts"]
    header, utterances = manifest().values()
    assert FeatureSettings(**header["features"]) == FeatureSettings()
    assert header["tokenizer"]["tokens"] == ["<unk>", "<space>", "a", "b"]
    frames = np.concatenate(list(stored().values()), dtype=float)
    np.testing.assert_allclose(header["cmvn"]["mean"], frames.mean(axis=0))
    np.testing.assert_allclose(header["cmvn"]["std"], frames.std(axis=0))
    target = {"text": 'a "b', "token": "a <space> <unk> b", "tokenid": "3 2 1 4"}
    assert utterances["s/u0"] == {
        "input": [
            {"feat": f"{Path.cwd()}/dump/feats.1.ark:5", "name": "input1", "shape": [48, 80]}
        ],
        "output": [{"name": "target1", "shape": [4, 6], **target}],
        "utt2spk": "s",
    }
    assert utterances["s/u2"]["output"][0]["shape"] == [0, 6]
    lines = Path("data.json").read_text().splitlines()
    assert json.loads("{" + lines[2].rstrip(",") + "}") == {"s/u0": utterances["s/u0"]}


def test_audio_without_transcripts_gets_a_manifest_with_no_outputs():
    make_data()
    succeeds("features data dump", "units data units.txt")
    Path("data/text").unlink()
    succeeds(MANIFEST)
    assert [each["output"] for each in manifest()["utts"].values()] == [[], [], []]


def test_skipped_and_mismatched_steps_are_named(error_of):
    make_data()
    assert "stage 0" in error_of("units nowhere units.txt")
    assert "asrtk features" in error_of(MANIFEST)
    succeeds("features data dump", "units data units.txt")
    succeeds("features data other --n-mels 40", "cmvn other cmvn.ark")
    assert "40 values a frame" in error_of(f"{MANIFEST} --cmvn cmvn.ark")
    make_data([800] * 4)
    assert "no features for s/u3" in error_of(MANIFEST)
    shutil.copy("other/feats.scp", "dump")
    assert "delete features.json" in error_of(MANIFEST)
    Path("dump/features.json").write_text('{"version": 2}')
    assert "format version 1" in error_of(MANIFEST)
    assert not Path("data.json").exists()


def test_statistics_follow_an_index_that_was_cut():
    make_data()
    succeeds("features data dump")
    write_table(Path("dump/feats.scp"), list(read_table(Path("dump/feats.scp")).items())[:1])
    succeeds("cmvn dump cmvn.ark")
    assert read_stats(Path("cmvn.ark"))[0, -1] == 48


@pytest.mark.parametrize("filetype", ["mat", "hdf5"])
def test_features_made_elsewhere_need_no_audio(filetype):
    write_table(Path("data/text"), [("a", "x"), ("b", "y")])
    matrices = {"a": np.full((10, 83), 1, np.float32), "b": np.full((30, 83), 5, np.float32)}
    if filetype == "mat":
        kaldiio.save_ark("raw.ark", matrices, scp="data/feats.scp")
    else:
        with h5py.File("raw.h5", "w") as file:
            file.update(matrices)
        write_table(Path("data/feats.scp"), ((name, f"raw.h5:{name}") for name in matrices))
    succeeds("units data units.txt --unit word", "cmvn data cmvn.ark")
    succeeds("manifest data data data.json --dict units.txt --cmvn cmvn.ark")
    header, (entry,) = manifest()["asr_toolkit"], manifest()["utts"]["b"]["input"]
    assert header["features"] is None and header["cmvn"]["mean"] == [4] * 83
    assert entry["shape"] == [30, 83] and entry["feat"].startswith(str(Path.cwd()))
    read = FeatureReader().read(entry["feat"], entry.get("filetype", "mat"))
    assert np.array_equal(read, matrices["b"])


@pytest.mark.skipif(not shutil.which("apply-cmvn"), reason="Kaldi's programs are not on PATH")
def test_statistics_are_interchangeable_with_kaldis():
    make_data()
    succeeds("features data dump", "cmvn dump ours.ark")
    subprocess.run(["compute-cmvn-stats", "scp:dump/feats.scp", "theirs.ark"], check=True)
    np.testing.assert_allclose(read_stats(Path("ours.ark")), read_stats(Path("theirs.ark")), 1e-5)
    command = ["apply-cmvn", "--norm-vars=true", "ours.ark", "scp:dump/feats.scp", "ark:n.ark"]
    subprocess.run(command, check=True)
    frames = np.concatenate([matrix for _, matrix in kaldiio.load_ark("n.ark")])
    np.testing.assert_allclose([frames.mean(axis=0), frames.std(axis=0) - 1], 0, atol=1e-4)


ESPNET_LOADER = """
import json, numpy
from espnet.utils.io_utils import LoadInputsAndTargets
batch = list(json.load(open("data.json"))["utts"].items())
features, labels = LoadInputsAndTargets(sort_in_input_length=False)(batch)
numpy.savez("loaded.npz", features=numpy.concatenate(features), labels=labels)
"""


@pytest.mark.slow
@pytest.mark.skipif(
    not os.environ.get("ASRTK_TEST_PEER"), reason="ASRTK_TEST_PEER names no ESPnet environment"
)
@pytest.mark.parametrize(
    ("filetype", "compress"), [("mat", "false"), ("mat", "true"), ("hdf5", "true")]
)
def test_espnet_loads_our_manifest_and_features(filetype, compress):
    make_data()
    succeeds(f"features data dump --filetype {filetype} --compress {compress}")
    succeeds("units data units.txt", MANIFEST)
    python = f"{os.environ['ASRTK_TEST_PEER']}/bin/python"
    subprocess.run([python, "-Wignore", "-c", ESPNET_LOADER], check=True)
    with np.load("loaded.npz") as loaded:
        expected = np.concatenate(list(stored("dump", filetype).values()))
        np.testing.assert_allclose(loaded["features"], expected, atol=1e-5)
        assert loaded["labels"].tolist() == [[3, 4, 2, 3]] * 3
