"""Sets are kept apart by what the paths show, and it is said when they can't be."""

from itertools import product

import pytest
from corpus_fixtures import asrtk_data, write_files, write_tone

from asr_toolkit.corpus.datadir import Utterance, read_data_dir, write_data_dir
from asr_toolkit.corpus.importing import import_corpus
from asr_toolkit.corpus.speakers import voices_note

NAMES = ("ann", "bob", "cy", "di", "ed", "flo")
WORDS = ("zero", "one", "two", "three")
MOODS = ("angry", "happy", "sad")


def split(tmp_path, pattern, *flags, names=NAMES):
    """Who really speaks in train, dev and test."""
    utterances = []
    for n, (name, word, take) in enumerate(product(names, WORDS, range(3))):
        numbers = {"who": names.index(name), "digit": WORDS.index(word), "take": take, "n": n}
        path = pattern.format(name=name, word=word, mood=MOODS[take], **numbers)
        utterances.append(Utterance(f"{name}.{n}", f"/corpus/{path}.wav", word))
    write_data_dir(tmp_path, utterances)
    assert asrtk_data("split", tmp_path, *flags) == 0
    sets = (read_data_dir(tmp_path / name) for name in ("train", "dev", "test"))
    return [{each.id.partition(".")[0] for each in members} for members in sets]


@pytest.mark.parametrize(
    "pattern",
    [
        "{digit}_{name}_{take}",
        "{name}/{n}",
        "{name}/day{take}/{word}",
        "{word}/{name}_nohash_{take}",
        "batch{take}/{name}-{n}",
        "{take}_{word}_{name}",
        "{digit}_{who:02}_{take}",
        "spk{who}utt{n}",
        "{name}{n}",
        "talk{who}_{n:04}",
        "{mood}/{who}_{n}",
    ],
)
def test_speakers_that_the_paths_show_stay_in_one_set(tmp_path, pattern):
    assert list(map(len, split(tmp_path, pattern))) == [4, 1, 1]
    assert "guessed from the paths" in voices_note(tmp_path / "test", tmp_path / "train")


@pytest.mark.parametrize(
    ("pattern", "flags"),
    [("clip_{n}", []), ("{word}/{n}", []), ("{name}/{n}", ["--guess-speakers", "false"])],
)
def test_unknown_speakers_are_said_to_be_so(tmp_path, caplog, pattern, flags):
    assert len(split(tmp_path, pattern, *flags)[0]) == 6
    assert "test: 7 utterances, speakers unknown" in caplog.text
    assert "score of test will be on voices heard in training" in caplog.text
    assert "voices heard in training" in voices_note(tmp_path / "test", tmp_path / "train")


def test_of_three_speakers_one_is_kept_for_the_test(tmp_path):
    train, dev, test = split(tmp_path, "{name}/{n}", names=NAMES[:3])
    assert len(test) == 1 and not test & (train | dev)
    note = voices_note(tmp_path / "dev", tmp_path / "train")
    assert note.startswith("4 of its 4 utterances are by voices heard in training")


def test_new_voices_need_no_note(tmp_path):
    for name in ("train", "test"):
        write_data_dir(tmp_path / name, [Utterance("u", "/a.wav", "x", speaker=name)])
    assert voices_note(tmp_path / "test", tmp_path / "train") == ""


def test_a_folder_for_each_word_is_no_speaker(tmp_path):
    for word, name in product(WORDS, NAMES):
        write_tone(tmp_path / f"{word}/{name}_0.wav")
        write_files(tmp_path, {f"{word}/{name}_0.txt": word})
    test = import_corpus(tmp_path)["test"]
    assert {each.text for each in test} == set(WORDS)
    assert len({each.speaker for each in test}) == 1 and test[0].speaker in NAMES


def test_a_large_held_out_share_still_gets_voices_of_its_own(tmp_path):
    flags = ("--test-fraction", "0.4", "--dev-fraction", "0.1")
    assert list(map(len, split(tmp_path, "{name}/{n}", *flags))) == [3, 1, 2]
