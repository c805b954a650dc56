"""Corpora that are folders of audio and transcripts."""

import pytest
from corpus_fixtures import asrtk_data, script_of, write_files, write_tone
from timed_files import eaf, elan_export, srt, textgrid, vtt

from asr_toolkit.corpus.datadir import read_data_dir
from asr_toolkit.corpus.importing import ImportSettings, import_corpus, read_corpus
from asr_toolkit.errors import UserError

CUES = [(0.0, 0.7, "one two"), (1.2, 1.9, "six")]
TIMED = {
    "talk.TextGrid": textgrid({"speech": [CUES[0], (0.7, 1.2, ""), CUES[1]]}),
    "talk.eaf": eaf({"default": CUES}),
    "talk.txt": elan_export(CUES),
    "talk.srt": srt(CUES),
    "talk.en.vtt": vtt(CUES),
}


def spans(utterances):
    return [(each.start, each.end, each.text) for each in utterances]


def ids(sets):
    return {name: sorted(each.id for each in members) for name, members in sets.items()}


@pytest.mark.parametrize("name", TIMED)
def test_a_transcript_with_times_gives_segments(tmp_path, name):
    write_tone(tmp_path / "in/talk.flac", 2)
    write_files(tmp_path / "in", {name: TIMED[name]})
    for source in (tmp_path / "in", tmp_path / "in" / name):
        assert asrtk_data("import", source, tmp_path / "out") == 0
        assert spans(read_data_dir(tmp_path / "out")) == CUES


def test_it_says_which_tiers_it_read_and_takes_others(tmp_path, caplog):
    write_tone(tmp_path / "in/talk.wav", 2)
    write_files(tmp_path, {"in/talk.eaf": eaf({"tx": CUES, "translation": [(0, 1, "eins")]})})
    assert asrtk_data("import", tmp_path / "in", tmp_path / "out") == 0
    assert "Tiers read: tx. Others, which --tier can name: translation." in caplog.text
    assert asrtk_data("import", tmp_path / "in", tmp_path / "out", "--tier", "trans*") == 0
    assert spans(read_data_dir(tmp_path / "out")) == [(0, 1, "eins")]


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ("0 32000 one two", "one two"),
        ("0.0 2.0 one two", "one two"),
        ("0 32000 one\ntwo", "one\ntwo"),
        ("S1 one two", "one two"),
        ("<s> one two </s> (S1)", "one two"),
        ("Text:  ONE TWO\nConf:  4\n\nWORD START END\nONE 0.1 0.5", "ONE TWO"),
        ("10:30 is late", "10:30 is late"),
        ("0 2 one two", "0 2 one two"),
        ("1984 1985 were hot", "1984 1985 were hot"),
    ],
)
def test_timits_samples_are_no_words(tmp_path, line, text):
    write_tone(tmp_path / "S1.WAV", 2)
    write_files(tmp_path, {"S1.TXT": line})
    assert spans(read_corpus(tmp_path)[""]) == [(0, None, text)]


@pytest.mark.parametrize(
    "text",
    [
        *("0 64000 one", "[00:00.000 --> 00:01.000] one", "0:01 a\n0:02 b"),
        *("[00:00:01] one", "speech 00:00:00.000 00:00:01.700 one", "0.5 1.5 one"),
        *("[0.5 - 1.0] a\n[1.0 - 1.5] b", "[0.000]\na\n[1.345]\nb", "0.5,1.0,a\n1.0,1.5,b"),
    ],
)
def test_other_times_are_no_words_either(tmp_path, text):
    write_tone(tmp_path / "a.wav", 2)
    with pytest.raises(UserError, match=r"a\.txt: .*times"):
        read_corpus(write_files(tmp_path, {"a.txt": text}))


def test_no_file_is_passed_over_without_a_word(tmp_path, caplog):
    for name in ("a.wav", "a.flac"):
        write_tone(tmp_path / name)
    write_files(tmp_path, {"a.txt": "x", "a.lab": "y", "b.txt": "z", "b.xyz": ""})
    assert ids(read_corpus(tmp_path)) == {"": ["a"]}
    assert set(caplog.messages[-1].split("\n  ")[1:]) == {"a.flac", "a.lab", "b.txt", "b.xyz"}
    read_corpus(write_files(tmp_path, {"metadata.csv": "file,text\na.flac,x\n"}))
    assert "a.wav" in caplog.messages[-1] and "metadata" not in caplog.messages[-1]


def test_transcripts_in_a_folder_of_their_own(tmp_path):
    write_tone(tmp_path / "wav/a.wav")
    assert spans(read_corpus(write_files(tmp_path, {"txt/a.txt": "x"}))[""]) == [(0, None, "x")]


@pytest.mark.parametrize("path", ["data/{}/{}.wav", "{}-set/x/{}.wav", "{0}_{1}.wav"])
def test_the_sets_that_a_tables_paths_show_are_kept(tmp_path, path):
    roles = ["train"] * 6 + ["test"] * 2
    rows = [f"u{n},{path.format(role, n)},word{n}" for n, role in enumerate(roles)]
    for row in rows:
        write_tone(tmp_path / row.split(",")[1])
    write_files(tmp_path, {"metadata.csv": "\n".join(["id,file_name,transcription", *rows])})
    sets = ids(import_corpus(tmp_path))
    assert sets["test"] == ["u6", "u7"] and (len(sets["train"]), len(sets["dev"])) == (5, 1)
    assert read_corpus(tmp_path, ImportSettings(split_column="none")).keys() == {""}


@pytest.mark.parametrize("source", ["", "LibriSpeech"])
def test_librispeechs_layout(tmp_path, source):
    for part, speaker in (("train-clean-5", 19), ("dev-clean", 84), ("test-other", 7)):
        chapter = tmp_path / f"LibriSpeech/{part}/{speaker}/3"
        write_tone(chapter / f"{speaker}-3-0000.flac")
        write_files(chapter, {f"{speaker}-3.trans.txt": f"{speaker}-3-0000 A WORD\n"})
    sets = import_corpus(tmp_path / source)
    assert ids(sets) == {"train": ["19-3-0000"], "dev": ["84-3-0000"], "test": ["7-3-0000"]}
    assert (sets["dev"][0].speaker, sets["dev"][0].text) == ("84", "A WORD")


@pytest.mark.parametrize("empty", ["client_id\tpath\tsentence\n", ""])
def test_common_voice_with_an_empty_dev_table(tmp_path, empty):
    write_tone(tmp_path / "xx/clips/a.wav")
    tables = {
        f"xx/{name}.tsv": "client_id\tpath\tsentence\n"
        + "".join(f"{name}{n}\ta.wav\tword\n" for n in range(count))
        for name, count in (("train", 10), ("test", 1))
    }
    write_files(tmp_path, tables | {"xx/dev.tsv": empty})
    flags = ("--datadir", tmp_path / "xx", "--dev-fraction", 0.3)
    assert asrtk_data("prepare", script_of("commonvoice"), tmp_path / "data", *flags) == 0
    sizes = [len(read_data_dir(tmp_path / "data" / name)) for name in ("train", "dev", "test")]
    assert sizes == [7, 3, 1]


def test_subtitles_give_only_their_words(tmp_path):
    write_tone(tmp_path / "a.wav", 3)
    cues = [(0, 1, "-It&#39;s R&D.\n-No."), (1, 2, "♪ ♪"), (2, 3, "-5")]
    write_files(tmp_path, {"a.srt": srt(cues)})
    assert spans(read_corpus(tmp_path)[""]) == [(0, 1, "It's R&D. No."), (2, 3, "-5")]
    with pytest.raises(UserError, match=r"a\.srt holds no text"):
        read_corpus(write_files(tmp_path, {"a.srt": ""}) / "a.srt")


@pytest.mark.parametrize(
    "lists",
    [
        {"testing_list.txt": "no/a.wav\n", "validation_list.txt": "go/a.wav\n"},
        {"test.csv": "text,audio\nno,no/a.wav\n", "dev.fileids": "go/a\n"},
    ],
)
def test_the_sets_that_lists_give_are_kept(tmp_path, lists):
    for word in ("go", "no", "up"):
        write_tone(tmp_path / f"{word}/a.wav")
        write_files(tmp_path, {f"{word}/a.txt": word})
    sets = read_corpus(write_files(tmp_path, lists | {"test_notes.txt": "a\nnoisy room\n"}))
    texts = {name: [each.text for each in members] for name, members in sets.items()}
    assert texts == {"dev": ["go"], "test": ["no"], "train": ["up"]}
    with pytest.raises(UserError, match="another list puts in test"):
        read_corpus(write_files(tmp_path, {"train.txt": "no/a.wav"}))


def test_a_files_name_may_be_its_first_word(tmp_path):
    write_tone(tmp_path / "go.wav")
    write_files(tmp_path, {"go.normalized.txt": "go on", "go.original.txt": "Go on!"})
    assert spans(read_corpus(tmp_path)[""]) == [(0, None, "go on")]


def test_a_transcripts_fault_names_its_line(tmp_path):
    write_tone(tmp_path / "a.wav")
    with pytest.raises(UserError, match=r"a\.txt:2: not UTF-8"):
        read_corpus(write_files(tmp_path, {"a.txt": b"one\ncaf\xe9"}))
