"""Each recipe's local/corpus.py, through `asrtk data prepare`."""

import os
from pathlib import Path

import pytest
from corpus_fixtures import EGS, asrtk_data, script_of, write_files, write_tone

from asr_toolkit.corpus.datadir import read_data_dir
from asr_toolkit.text.tables import read_table


@pytest.fixture(autouse=True)
def in_a_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def prepare(script, datadir, *options):
    assert asrtk_data("prepare", script, "data", "--datadir", datadir, *options) == 0
    return {path.name: read_data_dir(path) for path in Path("data").iterdir()}


def sizes(sets):
    return {name: len(utterances) for name, utterances in sets.items()}


def real(name):
    root = Path(os.environ.get("ASRTK_TEST_DATA", "unset"))
    if not (root / name).is_dir():
        pytest.skip(f"needs {name}/ under ASRTK_TEST_DATA")
    return root


def test_an4_has_its_published_sizes():
    sets = prepare(script_of("an4"), real("an4"))
    figures = {
        name: (
            len(each),
            len({one.speaker for one in each}),
            sum(len(one.text.split()) for one in each),
            sum(len(one.text) for one in each),
        )
        for name, each in sets.items()
    }
    assert figures == {
        "train_nodev": (848, 66, 4851, 15939),
        "train_dev": (100, 8, 591, 1915),
        "test": (130, 10, 773, 2565),
    }


def test_real_sphere_files():
    sets = prepare(script_of("an4"), real("an4_sphere") / "an4_sphere")
    assert sizes(sets) == {"train_nodev": 4, "train_dev": 1, "test": 2}
    assert asrtk_data("check", "data/train_nodev") == 0


@pytest.mark.parametrize("datadir", ["corpus", "corpus/an4"])
def test_a_small_an4_with_any_extension(tmp_path, datadir, capsys):
    root = tmp_path / "corpus/an4"
    for name in ("an1-fa-b.sph", "an2-fa-b.WAV", "an3-mb-b.flac", "an4-mb-b.wav"):
        write_tone(root / "wav/x/y" / name, format="NIST" if name.endswith("sph") else None)
    files = {
        "an4_train.transcription": "<s> GO </s> (an2-fa-b)\n<s> YES NO </s> (an1-fa-b)\n",
        "an4_test.transcription": "STOP (an3-mb-b)\n",
    }
    write_files(root / "etc", files)
    before = sorted(root.parent.rglob("*"))
    assert asrtk_data("download", script_of("an4"), "--datadir", datadir) == 0
    sets = prepare(script_of("an4"), datadir)
    assert sizes(sets) == {"train_nodev": 1, "train_dev": 1, "test": 1}
    assert read_table(Path("data/train_dev/text")) == {"fa-an1-b": "YES NO"}
    assert sorted(root.parent.rglob("*")) == before and not Path("downloads").exists()
    (root / "wav/x/y/an3-mb-b.flac").unlink()
    assert asrtk_data("prepare", script_of("an4"), "data", "--datadir", datadir) == 1
    assert "transcription:1: an3-mb-b has no audio" in capsys.readouterr().err


@pytest.mark.parametrize("recipe", ["an4", "mini_librispeech", "librispeech", "commonvoice"])
def test_a_missing_corpus_says_what_to_do(recipe, capsys):
    assert asrtk_data("prepare", script_of(recipe), "data", "--datadir", "nowhere") == 1
    message = capsys.readouterr().err
    assert "not under nowhere" in message and "--datadir" in message and message.count("\n") == 1


def librispeech(root, *parts):
    for speaker, part in enumerate(parts):
        chapter = root / "LibriSpeech" / part / f"{speaker}/7"
        write_tone(chapter / f"{speaker}-7-0000.flac")
        write_files(chapter, {f"{speaker}-7.trans.txt": f"{speaker}-7-0000 A WORD\n"})
    return root


@pytest.mark.parametrize("recipe", ["mini_librispeech", "librispeech"])
def test_other_librispeech_folders_stand_in_with_no_download(tmp_path, recipe):
    root = librispeech(tmp_path / "corpus", "train-clean-5", "dev-local")
    assert asrtk_data("download", script_of(recipe), "--datadir", root) == 0
    sets = prepare(script_of(recipe), root)
    assert sizes(sets) == {"train_clean_5": 1, "dev_local": 1}
    assert (sets["dev_local"][0].id, sets["dev_local"][0].speaker) == ("1-7-0000", "1")


def test_mini_librispeech_leaves_the_large_parts_alone(tmp_path):
    librispeech(tmp_path, "train-clean-5", "dev-clean-2", "train-other-500")
    assert prepare(script_of("mini_librispeech"), tmp_path).keys() == {
        "train_clean_5",
        "dev_clean_2",
    }


def test_librispeechs_unions(tmp_path):
    librispeech(tmp_path, "train-clean-100", "train-clean-360", "train-other-500", "dev-clean")
    counts = sizes(prepare(script_of("librispeech"), tmp_path))
    assert counts["train_960"] == 3 and "dev" not in counts


def test_common_voice_keeps_its_sets(tmp_path):
    root = tmp_path / "cv-corpus-17.0/eo"
    for number, name in enumerate(("train", "dev", "test", "validated", "invalidated")):
        write_tone(root / f"clips/cv_{name}.mp3", rate=48000)
        row = f'{str(number) * 128}\tcv_{name}.mp3\t9f\t"Jes," li diris.\t2\t\t'
        header = "client_id\tpath\tsentence_id\tsentence\tup_votes\tage\tsegment"
        write_files(root, {f"{name}.tsv": f"{header}\n{row}\n"})
    sets = prepare(script_of("commonvoice"), tmp_path, "--case=lower", "--punctuation=remove")
    assert sizes(sets) == {"train": 1, "dev": 1, "test": 1}
    assert read_table(Path("data/dev/text")) == {"1" * 16 + "-cv_dev": "jes li diris"}


def test_the_demo_is_small_and_its_test_voices_are_unseen():
    sets = prepare(script_of("demo"), "ignored")
    assert sizes(sets) == {"train": 720, "dev": 60, "test": 100}
    voices = [{each.speaker for each in utterances} for utterances in sets.values()]
    assert sum(map(len, voices)) == len(set.union(*voices))
    assert sum(file.stat().st_size for file in (EGS / "demo/asr1/corpus").iterdir()) < 4e6
    assert asrtk_data("check", "data/test") == 0


def test_the_template_says_what_to_write_and_its_example_works(tmp_path, capsys):
    assert asrtk_data("prepare", script_of("template"), "data") == 1
    assert "Write prepare()" in capsys.readouterr().err
    for speaker in range(10):
        write_tone(tmp_path / f"corpus/s{speaker}/1.wav")
        write_files(tmp_path, {f"corpus/s{speaker}/1.txt": "Hello!\n"})
    write_files(tmp_path, {"corpus/s0/2.wav": "", "corpus/s0/2.txt": "empty"})
    head, _, rest = script_of("template").read_text().partition('"""Yield each')
    example = rest.split("\n\n")[1]
    write_files(tmp_path, {"corpus.py": f"{head.rstrip()}\n{example}\n"})
    sets = prepare("corpus.py", "corpus", "--case", "upper", "--test-fraction", 0.2)
    assert sizes(sets) == {"train": 7, "dev": 1, "test": 2}
    assert sets["dev"][0].text == "HELLO!" and Path(sets["dev"][0].audio).is_absolute()
    assert list(read_table(Path("data/train/left_out"))) == ["s0-2"]


@pytest.mark.parametrize(("name", "status"), [("callhome", 0), ("../out", 1)])
def test_a_set_of_another_name_loses_no_clip_and_is_no_path(tmp_path, name, status):
    script = (
        "from asr_toolkit.corpus.datadir import Utterance\n"
        f"def prepare(datadir): yield {name!r}, Utterance('a', datadir / 'gone.wav', 'x')\n"
    )
    write_files(tmp_path, {"corpus.py": script})
    assert asrtk_data("prepare", "corpus.py", "data") == status
    assert Path("data", name, "text").exists() == (status == 0)
