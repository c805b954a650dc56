"""Reading transcripts that have times."""

import pytest
from corpus_fixtures import write_files
from hypothesis import given, settings
from hypothesis import strategies as st
from timed_files import clock, eaf, elan_export, srt, textgrid, vtt

from asr_toolkit.corpus.timed import read_timed
from asr_toolkit.errors import UserError

CUES = [(0.0, 1.7, 'say "é" & go'), (2.2, 3.7, "5")]
ANSWERS = [(1.6, 2.3, "yes"), (3.7, 4.0, "no")]


def milliseconds(seconds):
    return round(seconds * 1000)


WRITERS = {
    "a.srt": srt,
    "a.vtt": vtt,
    "subtitles.txt": srt,
    "long.TextGrid": lambda cues: textgrid({"speech": cues}),
    "short.textgrid": lambda cues: textgrid({"speech": cues}, short=True),
    "a.eaf": lambda cues: eaf({"default": cues}),
    "elan.txt": elan_export,
    "three forms.txt": lambda cues: elan_export(cues, (clock, float, milliseconds)),
    "three forms, no duration.txt": lambda cues: elan_export(
        cues, (clock, float, milliseconds), duration=False
    ),
    "milliseconds.txt": lambda cues: elan_export(cues, [milliseconds], head="speech\t"),
    "audacity.txt": lambda cues: elan_export(cues, ["{:f}".format], head="", duration=False),
    "header.txt": lambda cues: (
        '"#file:///a.wav -- offset: 0"\n\nBegin Time - ss.msec\tEnd Time - ss.msec\tdefault\n'
        + elan_export(cues, [float], head="", duration=False)
    ),
}


def read(folder, name, content, tiers="", fields=3):
    write_files(folder, {name: content})
    return [each[:fields] for each in read_timed(folder / name, tiers)]


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_however_it_is_saved(tmp_path, name):
    text = WRITERS[name](CUES)
    for content in (text, "\ufeff" + text.replace("\n", "\r\n"), text.rstrip(), text + "\n\n"):
        assert read(tmp_path, name, content) == CUES


@settings(derandomize=True, deadline=None, max_examples=20)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 4_000_000),
            st.integers(200, 9000),
            st.lists(st.text("aé字ß'\"=;,19", min_size=1), min_size=1).map(" ".join),
        ),
        min_size=1,
        max_size=5,
    )
)
def test_what_is_written_is_read(tmp_path_factory, parts):
    cues, now = [], 0
    for pause, length, text in parts:
        cues.append(((now + pause) / 1000, (now := now + pause + length) / 1000, text))
    folder = tmp_path_factory.mktemp("timed")
    for name, write in WRITERS.items():
        assert read(folder, name, write(cues)) == cues, name


@pytest.mark.parametrize("encoding", ["utf-16-be", "utf-16-le"])
def test_praats_utf_16(tmp_path, encoding):
    content = ("\ufeff" + textgrid({"speech": [*CUES, (3.7, 5, " ")]})).encode(encoding)
    assert read(tmp_path, "a.TextGrid", content) == CUES


def test_elans_export_saved_by_a_spreadsheet(tmp_path):
    text = '"tx"\t"0.5"\t"1.5"\t"one, ""two"""\n"tx"\t"2.5"\t"3.5"\t"six"\n'
    assert read(tmp_path, "a.txt", text) == [(0.5, 1.5, 'one, "two"'), (2.5, 3.5, "six")]
    assert read(tmp_path, "a.txt", 'tx\t0.5\t1.5\t"go" on\n') == [(0.5, 1.5, '"go" on')]


def test_plain_text_has_no_times(tmp_path):
    write_files(tmp_path, {"a.txt": "1\n2 3 go\tnow\n"})
    assert read_timed(tmp_path / "a.txt") is None


def test_the_markup_of_subtitles_is_no_speech(tmp_path):
    text = srt([(0, 1, "{\\an8}- <i>one</i>\n- <unk>"), (1, 2, "")])
    assert read(tmp_path, "a.srt", text) == [(0, 1, "one <unk>")]
    text = "WEBVTT\n\nNOTE x\n\nintro\n00:00.500 --> 00:01.000 align:start\n<v Ann>a &amp; b\n"
    assert read(tmp_path, "a.vtt", text, fields=4) == [(0.5, 1, "a & b", "Ann")]


def test_a_speakers_name_is_no_speech(tmp_path):
    cues = [(0, 1, "Ann Lee: one"), (1, 2, "Bob: note: two"), (2, 3, "Ann Lee: six")]
    expected = [(0, 1, "one", "Ann Lee"), (1, 2, "note: two", "Bob"), (2, 3, "six", "Ann Lee")]
    assert read(tmp_path, "a.vtt", vtt(cues), fields=4) == expected
    cues = [(0, 1, "- ANN: one\n- MAN 2: two"), (1, 2, "Listen: six")]
    assert read(tmp_path, "a.srt", srt(cues)) == [(0, 1, "one two"), (1, 2, "Listen: six")]
    assert read(tmp_path, "a.srt", srt([(0, 1, "LISTEN: SIX")])) == [(0, 1, "LISTEN: SIX")]


def test_a_words_reading_is_not_said_twice(tmp_path):
    text = "WEBVTT\n\n00:00.000 --> 00:01.000\n<ruby>漢<rt>かん</rt>字<rt>じ</ruby>です\n"
    assert read(tmp_path, "a.vtt", text) == [(0, 1, "漢字です")]


def test_rolling_captions_give_each_word_once(tmp_path):
    text = (
        "WEBVTT\n\n00:00.000 --> 00:01.000\n \none<00:00.500><c> two</c>\n\n"
        "00:01.000 --> 00:01.010\none two\n \n\n"
        "00:01.010 --> 00:02.000\none two\nsix<00:01.500><c> ten</c>\n"
    )
    assert read(tmp_path, "a.vtt", text) == [(0, 1, "one two"), (1.01, 2, "six ten")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.srt", srt(CUES).replace("2,200 -->", "2,200 ->"), "after the one at 00:00:00.000"),
        ("a.srt", "words alone", "not valid SRT"),
        ("a.vtt", vtt(CUES).replace("02.200", "2"), "a.vtt:6: this is no whole cue"),
        ("a.TextGrid", textgrid({"a": CUES}, short=True)[:-6], "only 1 of its 2 intervals"),
        ("a.TextGrid", textgrid({"a": CUES})[:-20], "not a whole TextGrid"),
        ("a.TextGrid", "", "not a whole TextGrid"),
        ("a.eaf", eaf({"a": CUES})[:-9], "not a whole ELAN file"),
        ("a.txt", "speech\t\t5.0\t1.2\tgo\n", "not a start and a later end"),
        ("a.txt", "0\t2\tgo\n", "not a start and a later end"),
        ("a.eaf", eaf({"Komi": CUES, "English": CUES}), "tiers hold the speech: English, Komi"),
        ("a.eaf", eaf({"speech": CUES, "Bob": ANSWERS}), "--tier"),
        ("a.TextGrid", textgrid({"phones": CUES}), "--tier"),
    ],
)
def test_what_is_damaged_or_unclear_is_refused(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, name, content)


def test_tiers_that_take_turns_are_speakers(tmp_path):
    text = textgrid({"Ann": CUES, "B": ANSWERS, "notes": CUES})
    speakers = [each[3] for each in read(tmp_path, "talk.TextGrid", text, fields=4)]
    assert speakers == ["Ann", "talk-B", "Ann", "talk-B"]
    assert read(tmp_path, "talk.TextGrid", text, "b") == ANSWERS
    with pytest.raises(UserError, match="none of its tiers: Ann, notes, B"):
        read(tmp_path, "talk.TextGrid", text, "Bob")


def test_an_aligners_words_become_utterances(tmp_path):
    words = [(0, 0.4, "one"), (0.4, 0.5, "sp"), (0.5, 1, "two"), (1, 2, ""), (2, 3, "six")]
    text = textgrid({"words": words, "phones": [(0, 0.1, "W")]})
    assert read(tmp_path, "a.TextGrid", text) == [(0, 1, "one two"), (2, 3, "six")]


def test_elans_dependent_tiers(tmp_path):
    def dependent(name, parent, *values):
        annotations = "".join(
            f'<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="{name}{n}" ANNOTATION_REF="{parent}0">'
            f"<ANNOTATION_VALUE>{value}</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>"
            for n, value in enumerate(values)
        )
        return f'<TIER TIER_ID="{name}" PARENT_REF="{parent}">{annotations}</TIER>'

    translated = eaf(
        {"Komi": CUES}, dependent("English", "Komi", "x"), {"Komi": 'PARTICIPANT="Ann"'}
    )
    assert read(tmp_path, "a.eaf", translated, fields=4) == [(*cue, "Ann") for cue in CUES]
    numbered = eaf({"ref": CUES}, dependent("tx", "ref", "a", "b") + dependent("ft", "tx", "x"))
    assert read(tmp_path, "a.eaf", numbered) == [(0, 1.7, "a b")]
    unaligned = eaf({"tx": [(1, None, "a"), (None, 2, "b")]})
    assert read(tmp_path, "a.eaf", unaligned) == [(1, 2, "a b")]
