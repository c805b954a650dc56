"""A clip that is too long to train on is found at stage 0."""

import tracemalloc

import numpy as np
import pytest
import soundfile
from corpus_fixtures import asrtk_data, write_files, write_tone

from asr_toolkit.cli import main
from asr_toolkit.corpus.datadir import read_data_dir
from asr_toolkit.text.tables import read_table

SCRIPT = """
from asr_toolkit.corpus.datadir import Utterance

def prepare(datadir):
    for name in ("train", "test"):
        yield name, Utterance(f"{name}-short", datadir / "short.wav", "a")
        yield name, Utterance(f"{name}-part", datadir / "long.flac", "a", start=100, end=200)
        yield name, Utterance(f"{name}-long", datadir / "long.flac", "a")
        yield name, Utterance(f"{name}-piped", "false |", "a", start=0, end=130)
"""


@pytest.fixture
def corpus(tmp_path):
    write_tone(tmp_path / "in/short.wav")
    soundfile.write(tmp_path / "in/long.flac", np.zeros(312 * 16000, np.int16), 16000)
    return write_files(tmp_path / "in", {"short.txt": "a", "long.txt": "a"})


def test_long_clips_leave_training_and_stay_in_the_test_set(tmp_path, corpus, caplog):
    script = write_files(tmp_path, {"corpus.py": SCRIPT}) / "corpus.py"
    assert asrtk_data("prepare", script, tmp_path, "--datadir", corpus) == 0
    assert [each.id for each in read_data_dir(tmp_path / "train")] == ["train-part", "train-short"]
    left_out = read_table(tmp_path / "train/left_out")
    assert list(left_out) == ["train-long", "train-piped"]
    assert "312 s long" in left_out["train-long"] and "asrtk align" in left_out["train-long"]
    assert len(read_data_dir(tmp_path / "test")) == 4
    assert "test-long" in caplog.text


def test_import_and_check_list_a_long_clip_and_keep_it(tmp_path, corpus, caplog):
    for command in (["import", corpus], ["check"]):
        caplog.clear()
        assert asrtk_data(*command, tmp_path / "all") == 0
        assert "312 s long" in caplog.text and "asrtk align" in caplog.text
        assert len(read_data_dir(tmp_path / "all")) == 2


def test_features_never_hold_a_long_clips_samples(tmp_path):
    soundfile.write(tmp_path / "a.flac", np.zeros(3600 * 8000, np.int16), 8000)
    write_files(tmp_path, {"wav.scp": f"a {tmp_path}/a.flac\n"})
    flags = ["--sample-rate=8000", "--n-mels=3", "--frame-shift=200"]
    tracemalloc.start()
    assert main(["features", str(tmp_path), str(tmp_path / "dump"), *flags]) == 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # the samples are 115 MB as float32
