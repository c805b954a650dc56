"""What a table's columns are taken for, on the path that users get."""

import gzip
import json

import numpy as np
import pytest
import soundfile
from corpus_fixtures import asrtk_data, tone, write_files, write_tone
from timed_files import srt

from asr_toolkit.corpus.audio import iter_audio
from asr_toolkit.corpus.datadir import read_data_dir
from asr_toolkit.text.tables import read_table

LEFT, RIGHT = tone(2, hertz=300), tone(2, hertz=700)


@pytest.fixture
def run(tmp_path, capsys):
    """Imports a table, and gives its utterances, or else the error."""
    write_tone(tmp_path / "a.wav", 2)
    soundfile.write(tmp_path / "call.wav", np.stack([LEFT, RIGHT], axis=1), 16000)

    def imported(table, *flags, name="t.csv"):
        write_files(tmp_path, {name: table})
        if asrtk_data("import", tmp_path / name, tmp_path / "out", *flags):
            return capsys.readouterr().err
        return read_data_dir(tmp_path / "out")

    return imported


def test_it_says_which_column_was_taken_for_what(run, caplog):
    run("File,Sentence,transcript,age\na.wav,x,y,30\n")
    assert "audio = 'File', text = 'Sentence'. Not used: transcript, age." in caplog.text


@pytest.mark.parametrize("sides", [("0", "1"), ("1", "2"), ("A", "B"), ("Left", "r")])
def test_each_side_of_a_call_gets_its_own_channel(run, sides):
    utterances = run("id,audio,channel,text\na,call.wav,{},x\nb,call.wav,{},y\n".format(*sides))
    heard = {each.id: samples for each, samples in iter_audio(utterances, 16000)}
    np.testing.assert_allclose([heard["a"], heard["b"]], [LEFT, RIGHT], atol=1e-4)


def test_a_channel_is_never_guessed_or_passed_over(run):
    table = "audio,channel,text\ncall.wav,1,x\n"
    assert "--first-channel" in run(table)
    assert [run(table, "--first-channel", n)[0].channel for n in (0, 1)] == [1, 0]
    assert "t.csv:2: 'agent' is none of" in run("audio,channel,text\ncall.wav,agent,x\n")
    table = "audio,Kanal,text\ncall.wav,0,x\ncall.wav,1,y\n"
    assert "Kanal may give the channel" in run(table)
    assert [each.channel for each in run(table, "--channel-column", "Kanal")] == [0, 1]


def test_a_duration_cuts_its_file(run):
    rows = [{"id": n, "audio_filepath": "a.wav", "duration": n, "text": "x"} for n in (1.2, 1.97)]
    assert [each.end for each in run("\n".join(map(json.dumps, rows)))] == [1.2, None]
    table = "audio,text,duration\na.wav,x,1.2\n"
    assert run(table, "--duration-column", "duration")[0].end == 1.2
    assert run(table, "--duration-column", "none")[0].end is None


def test_a_suspect_column_can_be_waived(run):
    assert run("audio,text,a,b\na.wav,x,0.1,0.9\n", "--start-column", "none")[0].end is None


def test_a_column_of_paths_gives_the_files_texts(run, tmp_path):
    write_files(tmp_path, {"txt/1.txt": "yes\n", "txt/2.srt": srt([(0.5, 1, "go")])})
    table = "id,audio,transcript\na,a.wav,txt/1.txt\nb,a.wav,txt\\2.srt\nc,a.wav,txt/gone.txt\n"
    assert [(each.text, each.end) for each in run(table)] == [("yes", None), ("go", 1)]
    assert list(read_table(tmp_path / "out/left_out")) == ["c"]


def test_lhotses_cuts(run):
    supervision = {"id": "u", "start": 0.25, "duration": 0.5, "channel": 1, "text": "x"}
    source = {"type": "file", "channels": [0, 1], "source": "call.wav"}
    cut = {"id": "c", "start": 1, "duration": 1, "channel": 1, "type": "MonoCut"}
    cut |= {"supervisions": [supervision | {"speaker": "s"}], "recording": {"sources": [source]}}
    packed = gzip.compress(json.dumps(cut).encode())
    [each] = run(packed, name="cuts.jsonl.gz")
    assert (each.id, each.speaker, each.start, each.end, each.channel) == ("u", "s", 1.25, 1.75, 1)
    assert "not a whole gzip file" in run(packed[:-9], name="cuts.jsonl.gz")


@pytest.mark.parametrize(
    "cell", ["NaN", "null", "NA", "#NAME?", "#N/A", "None", "<NA>", "#WERT!", "#ИМЯ?", "#Н/Д"]
)
def test_a_placeholder_is_a_missing_transcript(run, tmp_path, cell):
    kept = run(f"id,audio,text\na,a.wav,na\nb,a.wav,nan\nc,a.wav,{cell}\n")
    assert [each.text for each in kept] == ["na", "nan"]
    assert "has no transcript" in read_table(tmp_path / "out/left_out")["c"]


def test_jsons_own_nan_is_missing(run):
    rows = [{"path": "a.wav", "text": text} for text in ("x", float("nan"))]
    assert [each.text for each in run(json.dumps(rows))] == ["x"]


@pytest.mark.parametrize("texts", [("NA", "CHAI NA MKATE"), ("null", "eins")])
def test_a_word_that_looks_like_a_placeholder_stays(run, texts):
    assert tuple(u.text for u in run("audio,text\na.wav,{}\na.wav,{}\n".format(*texts))) == texts


def test_a_very_long_cell(run):
    assert len(run(f"audio,text\na.wav,{'word ' * 40_000}\n")[0].text.split()) == 40_000


def test_a_split_column_is_told_by_its_cells(run, tmp_path):
    run("id,audio,text,usage\na,a.wav,x,Train\nb,a.wav,y,Test\n")
    assert read_table(tmp_path / "out/test/text") == {"b": "y"}


@pytest.mark.parametrize("cells", [("300,1500", "200,1900"), ("4800,24000", "3200,30000")])
def test_milliseconds_or_samples_under_unknown_names_are_not_passed_over(run, tmp_path, cells):
    write_tone(tmp_path / "b.wav", 2)
    table = "audio,text,von,bis\na.wav,x,{}\nb.wav,y,{}\n"
    assert "von, bis may give times" in run(table.format(*cells))
    for counts in (("30,1990", "45,1975"), ("16000,32000",) * 2, ("120,198", "130,198")):
        assert [each.end for each in run(table.format(*counts))] == [None, None]


def test_nested_times(run):
    row = {"audio": "a.wav", "text": "x"}
    [each] = run(json.dumps(row | {"segment": {"start": 0.5, "end": 1}}))
    assert (each.start, each.end) == (0.5, 1)
    assert "meta.start, meta.end may give" in run(
        json.dumps(row | {"meta": {"start": 0, "end": 1}})
    )


def test_a_lost_start_is_not_zero(run):
    assert "t.csv:3: it has no start" in run("audio,start,end,text\na.wav,0,1,x\na.wav,,2,y\n")


@pytest.mark.parametrize(
    "column", [("side", "agent", "caller"), ("speaker", "ann", "bob"), ("mic", "left", "left")]
)
def test_the_sides_of_a_call_are_not_mixed_unasked(run, tmp_path, column):
    first = np.arange(len(LEFT)) < len(LEFT) // 2  # in turn, which the audio's reader would mix
    soundfile.write(tmp_path / "call.wav", np.stack([LEFT * first, RIGHT * ~first], axis=1), 16000)
    table = "audio,{},text\ncall.wav,{},x\ncall.wav,{},y\n".format(*column)
    assert f"{column[0]} may give the channel" in run(table)
    assert [each.channel for each in run(table, "--channel-column", "none")] == [None, None]


@pytest.mark.parametrize("cell", ["NA", "nan", "#N/A", "unknown"])
def test_a_placeholder_is_no_speaker(run, cell):
    kept = run(f"id,audio,reader,text\na,a.wav,Nan,x\nb,a.wav,{cell},y\n")
    assert [each.has_speaker for each in kept] == [True, False]


@pytest.mark.parametrize(("word", "count"), [("house", 1), ("nan", 2)])
def test_a_large_corpus_shows_whether_nan_is_a_word(run, word, count):
    assert len(run(f"audio,text\na.wav,{'the ' * 1000}{word}\na.wav,nan\n")) == count


def test_an_over_long_name_gets_a_short_message(run):
    message = run(f"audio,text\n{'UklGR' * 40_000},x\n")
    assert "t.csv:2: its audio has 200,000 characters" in message and len(message) < 500


def test_a_path_of_any_kind_is_no_transcript(run, tmp_path):
    write_files(tmp_path, {"txt/1.trn": "yes\n"})
    for cell in ("txt/1.trn", "a.wav"):
        assert "t.csv:2: the text is the path of a file" in run(f"audio,text\na.wav,{cell}\n")
    texts = ["and/or", "example.com"]
    assert [u.text for u in run("audio,text\na.wav,{}\na.wav,{}\n".format(*texts))] == texts


def test_jsons_false_is_no_word(run):
    assert "the text is false" in run(json.dumps({"audio": "a.wav", "text": False}))


def test_json_lists_named_for_sets(run, tmp_path):
    run(json.dumps({key: [{"id": key, "wav": "a.wav", "text": "x"}] for key in ("train", "test")}))
    assert read_table(tmp_path / "out/test/text") == {"test": "x"}


def test_a_row_of_totals_is_left_out_of_a_table_with_sets(run, tmp_path):
    kept = run("id,audio,text,split\na,a.wav,x,train\nb,a.wav,y,test\nc,Total,,\n")
    assert [each.id for each in kept] == ["a", "b"]
    assert list(read_table(tmp_path / "out/left_out")) == ["c"]


@pytest.mark.parametrize("cell", ["NA", "NaN", "inf"])
def test_a_duration_that_is_no_number_leaves_the_file_whole(run, cell):
    assert [each.end for each in run(f"audio,text,duration\na.wav,x,{cell}\n")] == [None]
