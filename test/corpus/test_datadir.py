import unicodedata

import pytest
from corpus_fixtures import write_files
from hypothesis import given, settings
from hypothesis import strategies as st

from asr_toolkit.corpus.datadir import Utterance, read_data_dir, write_data_dir
from asr_toolkit.errors import UserError

FILES = {
    "wav.scp": "r2 /b c.wav\nr1 cat /a.wav |\n",
    "segments": "1_2 r1 0 1.5\n13_1 r2 0.5 -1\n1_4 r1 2 3\n",
    "text": "1_4\n1_2 café crème\n13_1 می\u200cروم\n",
    "utt2spk": "13_1 13\n1_4 rené\n1_2 rené\n",
}
EXPECTED = [
    Utterance("13_1", "/b c.wav", "می\u200cروم", "13", "r2", 0.5, None),
    Utterance("1_2", "cat /a.wav |", "café crème", "rené", "r1", 0.0, 1.5),
    Utterance("1_4", "cat /a.wav |", "", "rené", "r1", 2.0, 3.0),
]
SAVED_AS = {
    "clean": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "joined with cat": lambda text: "\ufeff" + text.replace("\n", "\n\ufeff"),
    "tabs": lambda text: "\n".join(line.replace(" ", "\t", 1) for line in text.split("\n")),
    "blank lines": lambda text: text.replace("\n", " \n\n"),
    "no final newline": str.rstrip,
    "wide spaces": lambda text: text.replace("é c", "é\u00a0c").replace("1_2 ", "1_2\u3000"),
    "nfd": lambda text: unicodedata.normalize("NFD", text),
}


@pytest.mark.parametrize("variant", SAVED_AS)
def test_unsorted_files_join_by_key_however_they_were_saved(tmp_path, variant):
    write_files(tmp_path, {name: SAVED_AS[variant](text) for name, text in FILES.items()})
    assert read_data_dir(tmp_path) == EXPECTED


def test_only_wav_scp_is_needed(tmp_path):
    write_files(tmp_path, {"wav.scp": "a /a.wav\n"})
    assert read_data_dir(tmp_path) == [Utterance("a", "/a.wav", None, "a")]
    write_files(tmp_path, {"spk2utt": "s a\n"})
    assert read_data_dir(tmp_path)[0].speaker == "s"


def test_a_duplicate_key_names_both_lines(tmp_path):
    write_files(tmp_path, {"wav.scp": "a a.wav\nb b.wav\n", "text": "a x\nb y\n\na z\n"})
    with pytest.raises(UserError, match="duplicate key a, on lines 1 and 4"):
        read_data_dir(tmp_path)


def test_all_faults_come_at_once(tmp_path):
    files = {
        "segments": "1_2 r1 2 1\n13_1 r9 0 1\n1_4 r1 0 nan\nx r1 0 1\ny r1 0\n",
        "text": "1_4 a\n1_2 café\n".encode("latin-1"),
    }
    with pytest.raises(UserError) as raised:
        read_data_dir(write_files(tmp_path, FILES | files))
    for part in (
        "text:2: not UTF-8",
        "segments:1: 1_2: it ends at 1 s",
        "segments:2: 13_1: its recording r9",
        "segments:3: 1_4: times must be",
        "segments:4: x has no line in utt2spk",
        "segments:5: y: expected a recording, a start and an end",
    ):
        assert part in str(raised.value)


def test_writing_sorts_as_kaldi_does_and_removes_stale_tables(tmp_path):
    write_data_dir(tmp_path, reversed(EXPECTED))
    assert (tmp_path / "spk2utt").read_text(encoding="utf-8") == "13 13_1\nrené 1_2 1_4\n"
    assert (tmp_path / "segments").read_text().startswith("13_1 r2 0.5 -1\n1_2 r1 0.0 1.5\n")
    write_data_dir(tmp_path, [Utterance("a", "/a.wav", None)])
    assert {file.name for file in tmp_path.iterdir()} == {"wav.scp", "utt2spk", "spk2utt"}


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (Utterance("a", "/b", "x"), "repeat: a"),
        (Utterance("b c", "/b", "x"), "holds a space"),
        (Utterance("b", "/b\nc touch x |", "x"), "line break"),
        (Utterance("b", "/b\udce9", "x"), "not UTF-8"),
        (Utterance("b", "/b", None), "but not b"),
        (Utterance("b", "/b", "x", recording="a"), "the recording a is both"),
    ],
)
def test_what_would_not_be_read_back_is_refused(tmp_path, second, message):
    with pytest.raises(UserError, match=message):
        write_data_dir(tmp_path, [Utterance("a", "/a", "x"), second])


WORDS = st.text("aZé_-1語", min_size=1, max_size=4)
TIMES = st.floats(0.001, 1e5)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    st.dictionaries(WORDS, st.tuples(st.lists(WORDS), WORDS, TIMES, st.none() | TIMES), min_size=1)
)
def test_what_is_written_is_read_back(tmp_path_factory, rows):
    utterances = [
        Utterance(key, f"/{name} x", " ".join(words), name, name, start, span and start + span, 0.9)
        for key, (words, name, start, span) in sorted(rows.items())
    ]
    write_data_dir(folder := tmp_path_factory.mktemp("data"), utterances)
    assert read_data_dir(folder) == utterances
