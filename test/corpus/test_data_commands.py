"""asrtk data check, fix, subset, combine, split and perturb."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest
from corpus_fixtures import asrtk_data, write_files, write_tone
from hypothesis import given, settings
from hypothesis import strategies as st

from asr_toolkit.corpus.datadir import Utterance, read_data_dir, write_data_dir
from asr_toolkit.corpus.settings import SplitSettings
from asr_toolkit.corpus.splitting import complete_sets
from asr_toolkit.corpus.summary import summarize
from asr_toolkit.text.tables import read_table


def ids(path):
    return [each.id for each in read_data_dir(path)]


@pytest.fixture
def data(tmp_path):
    """Ten speakers with four utterances each."""
    audio = str(write_tone(tmp_path / "a.wav"))
    utterances = [
        Utterance(f"s{s}-{n}", audio, "a b", f"s{s}") for s in range(10) for n in range(4)
    ]
    write_data_dir(tmp_path / "all", utterances)
    genders = "".join(f"s{s} f\n" for s in range(10))
    return write_files(tmp_path / "all", {"spk2gender": genders})


def faulty(tmp_path, name):
    good = write_tone(tmp_path / "good.wav", 1)
    silent = write_tone(tmp_path / "none.wav", 0)
    scp = f"b {good}\na {good}\nc {tmp_path}/gone.wav\nd {silent}\ne false |\nf {good}\nb {good}\n"
    return write_files(
        tmp_path / name, {"wav.scp": scp, "text": "a x\nb x\nc x\nd x\nf x\nf y\ng x"}
    )


def test_check_prints_figures(tmp_path, capsys):
    utterances = [
        Utterance("a", str(write_tone(tmp_path / "a.wav", 1.8, 8000)), "ab c", "s"),
        Utterance("b", str(write_tone(tmp_path / "b.flac", 5.4)), "c", "s"),
    ]
    write_data_dir(tmp_path, utterances)
    assert asrtk_data("check", tmp_path) == 0
    printed = " ".join(capsys.readouterr().out.split())
    assert "utterances 2 hours 0.002 speakers 1 sample rates 8000 Hz (1), 16000 Hz (1)" in printed
    assert (
        "1.80 to 5.40 s, median 3.60 s words 3 (2 distinct) characters 3 distinct: abc" in printed
    )
    assert summarize(utterances).uses_spaces
    assert not summarize([replace(utterances[0], text="我用这个 ok")]).uses_spaces


def test_check_prints_letters_that_the_locale_lacks(tmp_path):
    write_data_dir(tmp_path, [Utterance("a", str(write_tone(tmp_path / "a.wav")), "é")])
    command = [sys.executable, "-m", "asr_toolkit", "data", "check", tmp_path]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert rb"1 distinct: \xe9" in printed


def test_check_lists_faults_of_tables_and_audio_together(tmp_path, capsys):
    path = write_files(faulty(tmp_path, "train"), {"spk2utt": b"ren\xe9 a"})
    assert asrtk_data("check", path) == 1
    out = capsys.readouterr().out
    for part in (
        "wav.scp:7: duplicate key b, on lines 1 and 7",
        "spk2utt:1: not UTF-8",
        "text:6: duplicate key f",
        "wav.scp:5: e has no line in text",
        "text:7: g has no line in wav.scp",
        "gone.wav: no such audio file",
        "none.wav: the audio is empty",
        "wav.scp:5: e: `false |`: the command failed",
    ):
        assert part in out


def test_check_names_a_segments_line_and_a_stale_spk2utt(tmp_path, capsys):
    files = {
        "wav.scp": f"r {write_tone(tmp_path / 'r.wav', 1)}",
        "segments": "a r 0 1.005\nb r 0 3",
        "utt2spk": "a s\nb s",
        "spk2utt": "s a",
    }
    assert asrtk_data("check", write_files(tmp_path, files)) == 1
    out, err = capsys.readouterr()
    assert "segments:2: b: " in out and "utt2spk:2: b is not listed" in out and "2 faults" in err


def test_only_a_full_check_finds_damage_inside_a_file(tmp_path):
    flac = bytearray(write_tone(tmp_path / "a.flac", 20).read_bytes())
    flac[3000:3400] = bytes(400)
    write_files(tmp_path, {"a.flac": bytes(flac), "wav.scp": f"a {tmp_path}/a.flac"})
    assert asrtk_data("check", tmp_path, "--quick") == 0
    assert asrtk_data("check", tmp_path) == 1


def test_fix_keeps_every_backup_and_says_what_it_dropped(tmp_path, capsys):
    path = write_files(faulty(tmp_path, "train"), {"utt2dur": "a 1\nc 2\n"})
    original = (path / "text").read_bytes()
    assert asrtk_data("fix", path) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line[:10] for line in lines[:-1]] == [f"dropped {key}:" for key in "cdefg"]
    assert ids(path) == ["a", "b"] and read_table(path / "utt2dur") == {"a": "1"}
    assert asrtk_data("check", path) == asrtk_data("fix", path) == 0
    assert (path / ".backup/1/text").read_bytes() == original


def test_fix_keeps_unreadable_test_clips(tmp_path):
    assert asrtk_data("fix", faulty(tmp_path, "test_other")) == 0
    assert ids(tmp_path / "test_other") == ["a", "b", "c", "d"]


def test_fix_changes_nothing_when_all_audio_is_gone_or_a_file_is_unreadable(data, tmp_path):
    text = (data / "text").read_bytes()
    (data / "text").write_bytes(b"s0-0 caf\xe9")
    assert asrtk_data("fix", data) == 1
    (data / "text").write_bytes(text)
    (tmp_path / "a.wav").unlink()
    assert asrtk_data("fix", data) == 1
    assert len(ids(data)) == 40 and not (data / ".backup").exists()


def test_fix_drops_many_clips_only_when_told_to(data):
    scp = (data / "wav.scp").read_text()
    (data / "wav.scp").write_text(scp.replace("a.wav", "gone.wav", 5))
    assert asrtk_data("fix", data) == 1
    assert asrtk_data("fix", data, "--max-left-out", 0.2) == 0
    assert len(ids(data)) == 35


def test_subset(data, tmp_path, capsys):
    def subset(*options):
        assert asrtk_data("subset", data, tmp_path / "out", *options) == 0
        return ids(tmp_path / "out")

    write_files(tmp_path, {"utts": "s1-2\ns3-0 words\n", "spks": "s4\n"})
    assert subset("--first", 2) == ["s0-0", "s0-1"]
    assert len(chosen := subset("--count", 5)) == 5
    assert subset("--count", 5) == chosen != subset("--count", 5, "--seed", 1)
    assert subset("--utt-list", tmp_path / "utts") == ["s1-2", "s3-0"]
    assert subset("--spk-list", tmp_path / "spks") == ["s4-0", "s4-1", "s4-2", "s4-3"]
    assert read_table(tmp_path / "out/spk2gender") == {"s4": "f"}
    assert asrtk_data("subset", data, tmp_path / "out", "--utt-list", tmp_path / "spks") == 1
    assert asrtk_data("subset", data, tmp_path / "out", "--count", 41) == 1
    assert "can't take 41 of 40" in capsys.readouterr().err


def test_split_then_combine_gives_the_original(data, tmp_path):
    assert asrtk_data("split", data, tmp_path, "--dev-fraction", 0.2, "--test-fraction", 0.3) == 0
    sets = [tmp_path / name for name in ("train", "dev", "test")]
    assert [len(read_table(each / "spk2utt")) for each in sets] == [5, 2, 3]
    assert asrtk_data("combine", tmp_path / "again", *sets, sets[0]) == 0
    assert read_data_dir(tmp_path / "again") == read_data_dir(data)


def test_combine_joins_segments_with_whole_files_and_refuses_a_clash(data, tmp_path, capsys):
    write_data_dir(tmp_path / "b", [Utterance("x", "/x.wav", "c", "t", "r", 1.0, 2.0)])
    assert asrtk_data("combine", tmp_path / "out", data, tmp_path / "b") == 0
    assert [each.end for each in read_data_dir(tmp_path / "out")] == [None] * 40 + [2.0]
    write_data_dir(tmp_path / "b", [Utterance("s0-0", "/x.wav", "c")])
    assert asrtk_data("combine", tmp_path / "out", data, tmp_path / "b") == 1
    assert "s0-0 is another utterance" in capsys.readouterr().err


def test_more_parts_than_utterances(tmp_path):
    write_data_dir(tmp_path, [Utterance(key, "/a.wav", "x", "s") for key in "abc"])
    assert asrtk_data("split", tmp_path, "--parts", 32) == 0
    assert [ids(part) for part in sorted(tmp_path.glob("[0-9]*"))] == [["a"], ["b"], ["c"]]


def test_perturb_once_and_never_split_after(data, tmp_path, capsys):
    assert asrtk_data("perturb", data, tmp_path / "sp") == 0
    speeds = {each.id: each.speed for each in read_data_dir(tmp_path / "sp")}
    assert len(speeds) == 120
    assert [speeds[key] for key in ("sp0.9-s0-0", "s0-0", "sp1.1-s0-0")] == [0.9, 1, 1.1]
    assert asrtk_data("perturb", tmp_path / "sp", tmp_path / "twice") == 1
    assert "already perturbed" in capsys.readouterr().err
    assert asrtk_data("split", tmp_path / "sp") == 1


def spoken_by(sizes):
    return [
        Utterance(f"{s}-{n}", "", "", str(s)) for s, size in enumerate(sizes) for n in range(size)
    ]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(3, 12), min_size=1, max_size=30), st.integers(0, 9))
def test_a_split_uses_each_utterance_once_and_keeps_enough_speakers_apart(sizes, seed):
    utterances = spoken_by(sizes)
    sets = complete_sets({"": utterances}, SplitSettings(seed=seed))
    assert sets.keys() == {"train", "dev", "test"} and all(sets.values())
    members = [each.id for each_set in sets.values() for each in each_set]
    assert sorted(members) == sorted(each.id for each in utterances)
    assert sets == complete_sets({"": utterances[::-1]}, SplitSettings(seed=seed))
    if len(sizes) >= 8:
        assert sum(len({each.speaker for each in one}) for one in sets.values()) == len(sizes)


def test_without_speakers_a_recording_stays_in_one_set(tmp_path):
    write_data_dir(
        tmp_path, [Utterance(f"u{n}", "/a", "x", recording=f"r{n % 10}") for n in range(50)]
    )
    assert asrtk_data("split", tmp_path) == 0
    counts = [len(read_table(tmp_path / name / "wav.scp")) for name in ("train", "dev", "test")]
    assert counts == [8, 1, 1]


def test_split_settings_and_own_sets():
    utterances = spoken_by([1] * 100)
    first, other = (complete_sets({"": utterances}, SplitSettings(seed=seed)) for seed in (0, 1))
    assert first["test"] != other["test"]
    assert len(complete_sets({"": utterances}, SplitSettings(max_held_out=3))["dev"]) == 3
    sets = complete_sets({"train": utterances[:50], "test": utterances[50:]}, SplitSettings())
    assert sets["test"] == utterances[50:] and len(sets["dev"]) == 5
