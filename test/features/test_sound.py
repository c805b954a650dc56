"""`--filetype sound` against an uncompressed dump of the same audio."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from audio_files import chirp, ffmpeg, sndfile, speech
from recipe_runs import Recipe, made, make_corpus, replace_in
from training_runs import TOKENS, Dump, distance

from asr_toolkit.batching.loader import Loader
from asr_toolkit.batching.manifest import read_entries
from asr_toolkit.cli import main
from asr_toolkit.corpus.containers import Slice
from asr_toolkit.corpus.datadir import Utterance, write_data_dir
from asr_toolkit.errors import UserError
from asr_toolkit.features.fbank import fbank, stream_fbank
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.text.tokenizer import Tokenizer

FLAGS = ["--n-mels=12", "--high-freq=-400", "--frame-length=24.5"]
SETTINGS = FeatureSettings(n_mels=12, high_freq=-400, frame_length=24.5)


def talk(seconds, rate=16000):
    return np.resize(np.concatenate([speech(number) for number in range(7)]), seconds * rate)


def dump(folder, utterances, filetype):
    """The entries of `filetype/train.json`, which was made in two parts."""
    data, out = folder / "data", folder / filetype
    write_data_dir(data, utterances)
    for step in ("--part=1/2", "--part=2/2", "--merge=2"):
        assert main(["features", str(data), str(out), f"--filetype={filetype}", step, *FLAGS]) == 0
    assert main(["cmvn", str(out), f"{out}/cmvn.ark"]) == 0
    Tokenizer(TOKENS).save(out / "units.txt")
    flags = [f"--dict={out}/units.txt", f"--cmvn={out}/cmvn.ark"]
    assert main(["manifest", str(data), str(out), f"{out}/train.json", *flags]) == 0
    return {entry.id: entry for entry in read_entries(out / "train.json")}


def features_of(entry):
    return Loader().read(entry.id, entry.filetype, entry.location, (entry.frames, entry.bins))


def samples_of(entry):
    return Loader().read_samples(entry.id, entry.filetype, entry.location)


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    """Utterances whose ids start with `copied` can't be read again quickly."""
    folder = tmp_path_factory.mktemp("a b:c&d=é")
    files = {
        "clip.wav": sndfile(speech(0)),
        "narrow.wav": sndfile(speech(1), rate=8000),
        "long.flac": sndfile(talk(60), "FLAC"),
        "wide.flac": sndfile(talk(40, 44100), "FLAC", rate=44100),
        "call.wav": sndfile(np.stack([talk(30), chirp(30)], axis=1)),
        "stereo.wav": sndfile(np.stack([talk(30), talk(30) / 3], axis=1)),
        "long.mp3": ffmpeg(talk(30), "mp3", "mp3"),
        "clip.ogg": sndfile(speech(2), "OGG", "OPUS"),
        "joined.flac": sndfile(speech(3), "FLAC") + sndfile(talk(4), "FLAC"),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
    spans = {
        "clip": ("clip.wav", 0, None),
        "narrow": ("narrow.wav", 0, None),
        "opus": ("clip.ogg", 0, None),
        "joined": ("joined.flac", 0, None),
        "whole": ("long.flac", 0, None),
        "first": ("long.flac", 0, 1.5),
        "late": ("long.flac", 50.123, 52),
        "last": ("long.flac", 58, None),
        "empty": ("long.flac", 30, 30.01),
        "wide": ("wide.flac", 25.2, 29.7),
        "left": ("call.wav", 22, 24, 0),
        "right": ("call.wav", 22, 24, 1),
        "mixed": ("stereo.wav", 25, 27),
        "copied-mp3": ("long.mp3", 25, 27),
        "copied-joined": ("joined.flac", 3, 4),
        "copied-command": (f"cat '{folder}/clip.wav' |", 0, None),
    }
    utterances = []
    for name, (file, start, end, *channel) in spans.items():
        audio, recording = (file, "piped") if "|" in file else (str(folder / file), file)
        for speed in (1.0, 0.9):
            span = start, end, speed, *channel
            utterances.append(Utterance(f"{name}-{speed}", audio, "ab", "s", recording, *span))
    return folder, dump(folder, utterances, "mat"), dump(folder, utterances, "sound")


def test_features_and_statistics_are_the_dumps_to_the_bit(stores):
    folder, stored, sounds = stores
    assert stored.keys() == sounds.keys()
    for name, entry in sounds.items():
        assert ("/sound/feats." in entry.location) == name.startswith("copied"), name
        np.testing.assert_array_equal(features_of(entry), features_of(stored[name]), strict=True)
        samples = samples_of(entry)
        assert samples.dtype == np.float32
        np.testing.assert_array_equal(fbank(samples, SETTINGS), features_of(entry), strict=True)
    assert (folder / "mat/cmvn.ark").read_bytes() == (folder / "sound/cmvn.ark").read_bytes()
    np.testing.assert_array_equal(samples_of(sounds["copied-command-1.0"]), speech(0))
    assert sounds["copied-command-1.0"].location.endswith("bits=16")


@pytest.mark.parametrize("shift", [10, 25, 40])
@pytest.mark.parametrize("block", [999, 65536, 250000])
def test_streamed_features_are_the_same_bits(shift, block):
    samples, settings = talk(45), FeatureSettings(frame_shift=shift)
    blocks = np.split(samples, range(block, len(samples), block))
    streamed = np.concatenate(list(stream_fbank(blocks, settings)))
    np.testing.assert_array_equal(streamed, fbank(samples, settings))


def test_training_and_decoding_give_the_same(stores):
    folder, results = stores[0], []
    for out in (folder / "mat", folder / "sound"):
        shutil.copy(out / "train.json", out / "valid.json")
        assert Dump(out).train_here(out / "exp", "--tempo-change=0.3", "--time-masks=1") == 0
        paths = [f"--model={out}/exp/model.last", f"--recog-json={out}/train.json"]
        assert main(["recog", *paths, f"--result-label={out}/r.json", "--maxlenratio=0.02"]) == 0
        utterances = json.loads((out / "r.json").read_text())["utts"]
        results.append({name: each["output"] for name, each in utterances.items()})
    assert distance(folder / "mat/exp", folder / "sound/exp") == 0
    assert results[0] == results[1]


@pytest.mark.parametrize("form", ["WAV", "FLAC"])
def test_a_segment_reads_little_of_its_recording(tmp_path, monkeypatch, form):
    (path := tmp_path / "long").write_bytes(sndfile(talk(900), form))
    entries = dump(tmp_path, [Utterance("u", str(path), "a", "s", "r", 700, 702)], "sound")
    at, counts = Slice.at, []

    def counted(self, position, count):
        data = at(self, position, count)
        counts.append(0 if isinstance(self._file, Slice) else len(data))
        return data

    monkeypatch.setattr(Slice, "at", counted)
    np.testing.assert_array_equal(samples_of(entries["u"]), talk(900)[700 * 16000 : 702 * 16000])
    assert 0 < sum(counts) < path.stat().st_size / 10


def test_audio_that_moved_or_changed_names_the_utterance(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("a.wav", clip := speech(0), 16000)
    entry = dump(tmp_path, [Utterance("u7", "a.wav", "a")], "sound")["u7"]
    monkeypatch.chdir("data")
    np.testing.assert_array_equal(samples_of(entry), clip)
    for changed in (clip[:-1], clip / 2, np.where(np.arange(len(clip)) // 160 == 50, 0.1, clip)):
        soundfile.write("../a.wav", changed, 16000)
        with pytest.raises(UserError, match=r"utterance u7: .*a\.wav.* has changed"):
            features_of(entry)
    Path("../a.wav").unlink()
    with pytest.raises(UserError, match=r"utterance u7: .*a\.wav.*: no such audio file\. If"):
        samples_of(entry)


def test_a_manifest_runs_no_command(stores, tmp_path):
    location = stores[2]["clip-1.0"].location
    command = f"touch {tmp_path}/ran | {location[location.rindex(':') :]}"
    with pytest.raises(UserError, match=r"never read from a .*command"):
        Loader().read_samples("u", "sound", command)
    assert not (tmp_path / "ran").exists()


def test_stored_features_have_no_samples(stores):
    with pytest.raises(UserError, match=r"utterance clip-1\.0: .*--filetype sound"):
        samples_of(stores[1]["clip-1.0"])


@pytest.mark.slow
def test_a_recipe_follows_its_audio_and_keeps_its_model(tmp_path):
    recipe = Recipe.for_corpus(tmp_path / "recipe", make_corpus(tmp_path / "corpus"))
    recipe.run("--filetype", "sound")
    assert [file.stat().st_size for file in recipe.path.glob("dump/*/*/feats.1.*m")] == [0] * 3
    again = ("--filetype", "sound", "--stage", 1, "--stop-stage", 4)
    assert not made(recipe.run(*again))
    (tmp_path / "corpus").rename(tmp_path / "moved")
    assert "names files that aren't there" in recipe.refuses(*again)
    for table in recipe.path.glob("data/*/wav.scp"):
        while "/corpus/" in table.read_text():
            replace_in(table, "/corpus/", "/moved/")
    assert all(path.startswith("dump/") for path in made(recipe.run(*again)))
    assert all("/moved/" in u["input"][0]["feat"] for u in recipe.utterances("train").values())
