import json

import pytest
from corpus_fixtures import asrtk_data, write_files, write_tone
from hypothesis import given, settings
from hypothesis import strategies as st

from asr_toolkit.corpus.datadir import read_data_dir
from asr_toolkit.corpus.importers.clips import safe_id
from asr_toolkit.corpus.importing import ImportSettings, import_corpus, read_corpus
from asr_toolkit.errors import UserError
from asr_toolkit.text.tables import read_table


@pytest.fixture
def folder(tmp_path):
    for name in "ab":
        write_tone(tmp_path / f"clips/{name}.wav", 2)
    return tmp_path


def read(folder, content, name="t.csv", **options):
    write_files(folder, {name: content})
    return read_corpus(folder / name, ImportSettings(**options))[""]


def contents(utterances):
    return [(each.audio.rpartition("/")[2], " ".join(each.text.split())) for each in utterances]


TABLES = {
    "clean": 'path,text\nclips/a.wav,"one, two"\nclips/b.wav,é\n',
    "semicolons": "Audio File;Transcript\nclips/a.wav;one, two\nclips/b.wav;é",
    "excel": '\ufeffsep=;\r\n"PATH";"Text";;\r\n"a.wav";"one, two";;\r\n;;;\r\n"b.wav";"é";;\r\n',
    "title": '12" tapes,,\n,,\n,sentence,file_name\n,"one,\ntwo",clips\\a.wav\n,é,./clips/b.wav\n',
    "padded": 'path , text\n a.wav , "one, two"\npath,text\nb.mp3,é\n',
    "tabs": 'wav\ttext\na\t"one,\ntwo"\nb\té\n',
    "no header": 'a.wav,"one, two"\nb.wav,é\n',
    "ljspeech": "a|one, 2|one, two\nb|é|\n",
    "ljspeech with a title": "sep=|\nMy clips||\na|one, 2|one, two|\nb|é|é|\n",
    "jsonl": '{"audio_filepath": "a.wav", "duration": 2, "text": "one, two"}\n\n'
    '{"TEXT": "\\u00e9", "audio": {"path": "b.wav"}}',
    "by id": '{\n"a": {"wav": "{data_root}/clips/a.wav", "length": 2.0, "words": "one, two"},\n'
    '"b": {"wav": "{data_root}/clips/b.wav", "length": 2.0, "words": "é"}\n}',
    "wrapped": '{"version": 1, "data": [{"path": "a.wav", "text": "one, two"},\n'
    '{"path": "b.wav", "text": "é"}]}',
    "harmless columns": "path,text,from,to,length,duration,down_votes,up_votes,channel,date\n"
    'a.wav,"one, two",Ann,Bob,8,2000,0,2,BBC,2020-01-05\nb.wav,é,Bob,Ann,1,2.04,0,1,1,\n',
    "json": '[{"path": "a.wav", "text": "one, two"},\n{"path": "b.wav", "text": "é"}]',
}


@pytest.mark.parametrize("variant", TABLES)
def test_tables_as_people_save_them(folder, variant):
    utterances = read(folder, TABLES[variant])
    assert contents(utterances) == [("a.wav", "one, two"), ("b.wav", "é")]
    assert (utterances[0].id, utterances[0].audio) == ("a", str(folder / "clips/a.wav"))
    assert not utterances[0].is_segment


@pytest.mark.parametrize("table", ['path\ttext\na.wav\t"one\nb.wav\ttwo"\n', 'a|"one\nb|two"\n'])
def test_a_stray_quote_never_swallows_rows(folder, table):
    assert contents(read(folder, table)) == [("a.wav", '"one'), ("b.wav", 'two"')]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("path,text\na.wav,one, two\n", r"t.csv:2: 3 cells, not 2"),
        ('path,text\na.wav,"one\nb.wav,two"\n', r"t.csv:2: a quoted cell"),
        ('path,text\na.wav,x\nb.wav,"two\n', r"t.csv:3: a quoted cell"),
        ("Title\nfichier;phrase\na.wav;x\n", r"t.csv:2: .*fichier, phrase.*--audio-column"),
        ("a|hello there|anna\nb|good day|bob\n", "--text-column"),
        ("path,text,Text\na.wav,x,y\n", "several columns"),
        ("path,text\n", "no rows"),
        ("path,text,speaker\na.wav,,s\n", "the text column is empty"),
        ('{"path": "a.wav", "label": "x"}', "found no text column among: path, label"),
        ("\n", "is empty"),
        ("path,text\n,x\n", "t.csv:2: this row names no audio"),
        ("id,path,text\nu,a.wav,x\nu,b.wav,y\n", r"t.csv:3: the id u is also at .*t.csv:2"),
        ("path,text,split\na.wav,x,other\n", "t.csv:2: the split 'other'"),
        ("path;text;start\na.wav;x;1,250\n", "1.250 or 1250"),
        ("path,text,start_frame\na.wav,x,100\n", "start_frame may give times"),
        ("path;text;début;fin\na.wav;x;0,5;1,5\n", "début, fin may give times"),
        ("path,text,t,u\na.wav,x,0,900\na.wav,y,900,1800\n", "t, u may give times"),
        ("path,text,time\na.wav,x,0.5-1.5\n", "time may give times"),
        ('{"path": "a.wav", "text": "x", "timestamp": [0.5, 1.5]}', "timestamp may give times"),
        ("path,text,start,bis\na.wav,x,0.5,1\n", "bis may give the end"),
        ("path,text,offset,start,end\na.wav,x,1,0,0.5\n", "offset may give a start or an end"),
        ("path,text,start\na.wav,x,0\na.wav,y,1\n", "t.csv:2: it has a start but no end"),
        ("path,text,duration\na.wav,x,1.2\n", "its file lasts 2.00 s.*--duration-column"),
        ("path,text,duration\na.wav,x,1200\n", "that the unit is seconds"),
        ("path,text\na.wav,txt/a.txt\n", "holds paths, but none of those files exists"),
        ('{"path": "a.wav", "text": "x\\ud83d"}', r"t.csv:1: the text holds .*lone surrogate"),
        ('{\n "a": {\n  "wav": "a.wav",\n }\n}', r"t.csv:[34]: not valid JSON"),
        ('{"id": "a", "type": "MixedCut", "tracks": []}', "of Lhotse's manifests"),
        ("path,text,start,end\na.wav,x,2,1\nb.wav,x,soon,1\n", r"(?s):2: it ends.*:3: expected"),
        ('{"path": "a.wav", "text": "x"}\n{"path"\n3', r"(?s):2: not valid JSON.*:3: expected"),
        (b"path,text\na.wav,caf\xe9\n", "t.csv:2: not UTF-8"),
    ],
)
def test_an_unclear_table_gets_a_message_that_names_the_cause(folder, table, message):
    with pytest.raises(UserError, match=message):
        read(folder, table)


@pytest.mark.parametrize(
    "table",
    [
        "path,text,start,end\na.wav,x,0.5,1.25\n",
        "path;text;Start (s);End (s)\na.wav;x;0,500;1,250\n",
        "path,text,start,end\na.wav,x,0:00.5,00:00:01.250\n",
        '{"audio_filepath": "a.wav", "text": "x", "offset": 0.5, "duration": 0.75}',
        "path,text,start_time,stop_time\na.wav,x,0.5,1.25\n",
        "path,text,start,dur\na.wav,x,0.5,0.75\n",
        "path,text,offset,onset\na.wav,x,1.25,0.5\n",
        "path,text,tmin,tmax\na.wav,x,0.5,1.25\n",
        "path,text,from,to\na.wav,x,0.5,1.25\n",
        "path,text,segmentStart,t_end\na.wav,x,0.5,1.25\n",
        "path,text,start_ms,Duration (ms)\na.wav,x,500,750\n",
        "path,text,start_sample,end_sample\na.wav,x,8000,20000\n",
        "path,text,Begin Time - hh:mm:ss.ms,Begin Time - msec,End Time - ss.msec\n"
        "a.wav,x,00:00:00.500,500,1.25\n",
        '[{"wav": {"file": "a.wav", "start": 8000, "stop": 20000}, "words": "x"}]',
    ],
)
def test_times(folder, table):
    [each] = read(folder, table)
    assert (each.id, each.recording, each.start, each.end) == ("a-00000500", "a", 0.5, 1.25)


@pytest.mark.parametrize("names", ["ABCDEFG", "1234567"])
def test_column_flags(folder, names):
    write_files(folder, {"tables/t.csv": "A,B,C,D,E,F,G\na.wav,hi,Ann Lee,u1,0.5,1,Validation\n"})
    roles = ("audio", "text", "speaker", "id", "start", "end", "split")
    flags = [f"--{role}-column={name}" for role, name in zip(roles, names, strict=True)]
    flags.append(f"--audio-dir={folder}/clips")
    assert asrtk_data("import", folder / "tables/t.csv", folder / "out", *flags) == 0
    [each] = read_data_dir(folder / "out/dev")
    assert (each.id, each.text, each.speaker, each.start, each.end) == (
        "u1",
        "hi",
        "Ann_Lee",
        0.5,
        1,
    )
    assert each.audio == str(folder / "clips/a.wav")


def test_none_passes_over_a_column_with_a_usual_name(folder):
    table = "id,set,path,text\n1,red,a.wav,x\n1,blue,b.wav,y\n"
    assert [each.id for each in read(folder, table, id_column="none", split_column="none")] == [
        "a",
        "b",
    ]


@pytest.mark.parametrize(("name", "message"), [("t.xlsx", "as CSV"), ("a.wav", "Give its folder")])
def test_files_that_are_no_table(folder, name, message):
    with pytest.raises(UserError, match=message):
        read(folder, b"\xff", name)


def test_a_mistyped_column_is_not_passed_over(folder):
    with pytest.raises(UserError, match="Did you mean talker"):
        read(folder, "path,text,talker\na.wav,x,s\n", speaker_column="talkr")


@pytest.mark.parametrize(
    "cell", ["touch ran |", "x; touch ran | ", "x; touch ran |/.", "a\nb touch ran |\nc"]
)
def test_a_table_never_gives_a_command(folder, monkeypatch, cell):
    monkeypatch.chdir(folder)
    write_files(folder, {"t.jsonl": json.dumps({"path": cell, "text": "x", "split": "test"})})
    assert asrtk_data("import", "t.jsonl", "out") == 1
    assert not (folder / "ran").exists() and not (folder / "out").exists()


@settings(derandomize=True, deadline=None)
@given(st.text(min_size=1) | st.text("./\\ a-", min_size=1))
def test_an_id_is_one_word_and_no_path(name):
    key = safe_id(name)
    assert key.split() == [key] and key[0] not in ".-"
    assert not any(part in key for part in ("/", "\\", "..", "\0", "|", "$"))


def test_ids_differ_when_stems_repeat(tmp_path):
    table = "path,text\nx/1.wav,a\ny/1.wav,b\ny/1.wav,c\nनमस्ते 2.wav,d\n"
    assert [each.id for each in read(tmp_path, table)] == ["x-1", "y-1", "y-1-2", "नमस्ते_2"]


def test_a_folder_of_audio_and_text(tmp_path):
    for name in ("train/ann/1.WAV", "train/bob/1.flac", "train/bob/2.wav", "test/val/1.wav"):
        write_tone(tmp_path / "in" / name)
    texts = {
        "train/ann/1.txt": "\ufeffone\r\ntwo",
        "train/bob/1.lab": "three",
        "test/val/1.wav.txt": "4",
    }
    write_files(tmp_path / "in", texts | {"train/ann/._1.wav": "a Mac's resource fork"})
    assert asrtk_data("import", tmp_path / "in", out := tmp_path / "out") == 0
    assert read_table(out / "text") == {"ann-1": "one two", "bob-1": "three", "val-1": "4"}
    assert read_table(out / "test/utt2spk") == {"val-1": "val"}
    assert "2.wav has no transcript" in read_table(out / "left_out")["bob-2"]


def test_timed_labels_are_not_taken_for_words(folder):
    write_files(folder, {"clips/a.lab": "0 1200 sil\n1200 3000 one\n"})
    with pytest.raises(UserError, match=r"a\.lab: its lines start with times"):
        read_corpus(folder)


def test_ljspeechs_folder(tmp_path):
    write_tone(tmp_path / "LJSpeech-1.1/wavs/LJ001-0001.wav")
    write_files(tmp_path, {"LJSpeech-1.1/metadata.csv": 'LJ001-0001|"In 9," he|"In nine," he\n'})
    assert contents(read_corpus(tmp_path)[""]) == [("LJ001-0001.wav", '"In nine," he')]


def test_kaldi_directories_keep_their_sets_and_commands_unrun(folder):
    files = {
        "train/wav.scp": f"a clips/a.wav\nb touch {folder}/ran |\n",
        "train/text": "a x\nb y\n",
        "train_sp/wav.scp": "a clips/a.wav\n",
        "eval92/wav.scp": "c clips/b.wav\n",
        "eval92/text": "c z\n",
    }
    assert asrtk_data("import", write_files(folder / "data", files), folder / "out") == 0
    scp = read_table(folder / "out/train/wav.scp")
    assert scp == {"a": f"{folder}/clips/a.wav", "b": f"touch {folder}/ran |"}
    assert read_table(folder / "out/test/text") == {"c": "z"} and not (folder / "ran").exists()


def test_only_an_earlier_imports_sets_are_replaced(folder):
    files = {"one.csv": "path,text\na.wav,x", "two.csv": "path,text,split\na.wav,x,dev"}
    write_files(folder, files | {"data/train/wav.scp": "mine /a.wav"})
    assert asrtk_data("import", folder / "one.csv", folder / "data") == 0
    assert (folder / "data/train/wav.scp").exists()
    for table, has_dev in (("two.csv", True), ("one.csv", False)):
        assert asrtk_data("import", folder / table, folder / "out") == 0
        assert (folder / "out/dev/wav.scp").exists() == has_dev


def test_normalisation_is_applied_and_stored(folder):
    write_files(folder, {"t.csv": "path,text\na.wav,Hi ４!\n", "text.yaml": "case: lower\n"})
    options = ["--config", folder / "text.yaml", "--punctuation=remove", "--unicode-form=NFKC"]
    assert asrtk_data("import", folder / "t.csv", folder / "out", *options) == 0
    assert read_table(folder / "out/text") == {"a": "hi 4"}
    stored = json.loads((folder / "out/normalization.json").read_text())
    assert stored == {
        "version": 1,
        "case": "lower",
        "punctuation": "remove",
        "unicode_form": "NFKC",
    }
    assert asrtk_data("import", folder / "t.csv", folder / "out") == 0
    assert read_table(folder / "out/.backup/1/text") == {"a": "hi 4"}


def test_faulty_clips_leave_training_unless_many_and_never_leave_test(folder, caplog):
    def table(bad):
        rows = [f"g{n},a.wav,x,s{n % 10}," for n in range(20)] + ["t,gone.wav,x,t,test"]
        rows += [f"bad{n},empty.wav,x,s0," for n in range(bad)]
        write_files(folder, {"t.csv": "\n".join(["id,path,text,speaker,split", *rows])})
        return folder / "t.csv"

    (folder / "empty.wav").touch()
    sets = import_corpus(table(bad=3))
    assert {name: len(each) for name, each in sets.items()} == {"train": 18, "dev": 2, "test": 1}
    assert "Left out bad2" in caplog.text
    with pytest.raises(UserError, match="4 of 24 clips are faulty, too many"):
        import_corpus(table(bad=4))
    assert asrtk_data("import", table(bad=4), folder / "out", "--max-left-out", 0.2) == 0
    assert len(read_table(folder / "out/left_out")) == 4
    assert asrtk_data("import", table(bad=4), folder / "test") == 0
    assert len(read_data_dir(folder / "test")) == 25
