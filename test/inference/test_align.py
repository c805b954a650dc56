"""`asrtk align`, with models that have learned a language of tones."""

import json

import numpy as np
import pytest
import soundfile
from praatio import textgrid
from timed_files import srt, vtt
from tone_models import RATE, assert_timed, say, sentences, tone_model

from asr_toolkit import Recognizer
from asr_toolkit.cli import main
from asr_toolkit.corpus.datadir import read_data_dir
from asr_toolkit.errors import UserError
from asr_toolkit.inference.results import Word
from asr_toolkit.inference.transcript import Transcript
from asr_toolkit.text.tokenizer import Tokenizer

LINES = sentences(16, seed=3)


@pytest.fixture
def recognizer(tmp_path):
    return Recognizer.load(tone_model(tmp_path))


@pytest.fixture
def align(tmp_path, capsys):
    model, audio, text = tone_model(tmp_path), tmp_path / "my talk.wav", tmp_path / "talk.txt"
    soundfile.write(audio, say(*LINES)[0], RATE)

    def run(content, *flags, status=0):
        text.write_bytes(content if isinstance(content, bytes) else content.encode())
        assert main(["align", str(model), str(audio), str(text), *flags]) == status
        return capsys.readouterr()[status]

    return run


@pytest.mark.parametrize("kind", ["hybrid", "ctc", "attention", "transducer"])
def test_every_kind_of_model_aligns_a_long_recording(tmp_path, kind):
    samples, truth = say(*LINES)
    lines = [" ".join(LINES[:3]), *LINES[3:]]  # the first spans two pauses
    result = Recognizer.load(tone_model(tmp_path, kind)).align(samples, "\n".join(lines), RATE)
    assert [segment.text for segment in result.segments] == lines
    assert_timed(result.words, truth)


def test_the_data_directory_holds_each_line_with_its_audio(align, recognizer, tmp_path):
    rows = align("\n".join(LINES), f"--data-dir={tmp_path}/data").splitlines()
    assert [row.split()[::4] for row in rows] == [["my_talk", w] for w in " ".join(LINES).split()]
    assert main(["data", "check", f"{tmp_path}/data"]) == 0
    utterances, (samples, _) = read_data_dir(tmp_path / "data"), say(*LINES)
    clips = [samples[round(each.start * RATE) : round(each.end * RATE)] for each in utterances]
    assert [each.text for each in utterances] == LINES
    assert [result.text for result in recognizer.transcribe(clips, RATE)] == LINES
    assert "not empty" in align("a", f"--data-dir={tmp_path}/data", status=1)


def test_lines_without_a_pause_between_them_do_not_overlap(recognizer):
    first, second = recognizer.align(say("ac b a")[0], "ac\nb a", RATE).segments
    assert first.words[-1].end <= first.end == second.start <= second.words[0].start


def test_a_file_as_users_save_it_gives_the_clean_result(align):
    messy = "\ufeff" + "\r\n\r\n".join(line.replace(" ", "\t\u00a0") + " " for line in LINES)
    assert align(messy, "--format=json") == align("\n".join(LINES), "--format=json")
    assert "talk.txt:1: not UTF-8" in align("a b".encode("utf-16"), status=1)


def test_case_and_punctuation_are_kept_and_change_no_time(align):
    plain = json.loads(align("\n".join(LINES), "--format=json"))["words"]
    lines = [f"— {line.title()}!" for line in LINES]
    found = json.loads(align("\n* * *\n".join(lines), "--format=json"))
    assert found["text"] == " ".join(word["word"] for word in found["words"]) == " ".join(lines)
    spoken = [word for word in found["words"] if word["word"] != "—"]
    assert [word | {"word": word["word"].lower().strip("!")} for word in spoken] == plain


def test_a_word_that_the_dictionary_lacks_keeps_its_spelling_and_place(recognizer, caplog):
    samples, truth = say("ac b ac")
    words = recognizer.align(samples, "ac é ac", RATE).words
    assert_timed(words, [truth[0], ("é", *truth[1][1:]), truth[2]], slack=0.2)
    assert [word.confidence > 0 for word in words] == [True, False, True]
    assert "can't spell 1 words of the text" in caplog.text


def test_speech_without_text_is_passed_over(recognizer):
    samples, truth = say("b b b", "b b", "a a a", *LINES, "a a a", "b b b")
    text = "\n".join(["a a a", *LINES, "a a a"])
    assert_timed(recognizer.align(samples, text, RATE).words, truth[5:-3])


def test_a_line_that_is_not_spoken_is_named_and_left_out(align, caplog, tmp_path):
    expected = align("\n".join(LINES))
    assert not caplog.text
    assert (
        align("\n".join([*LINES[:8], "accc", *LINES[8:]]), f"--data-dir={tmp_path}/data")
        == expected
    )
    assert "spoken there: line 9." in caplog.text
    assert [each.text for each in read_data_dir(tmp_path / "data")] == LINES


@pytest.mark.parametrize("kind", ["hybrid", "ctc", "attention", "transducer"])
@pytest.mark.parametrize("pause", [0.12, 1.2])
def test_whole_passages_may_be_unspoken(tmp_path, kind, pause):
    (samples, truth), never = say("a", "b", pause=pause), ["accc", "bccc"]
    text = "\n".join([*never, "a", *never, "b", *never])
    recognizer = Recognizer.load(tone_model(tmp_path, kind))
    assert_timed(recognizer.align(samples, text, RATE).words, truth)


def test_subtitles_are_aligned_by_their_text_alone(align):
    cues = [(number, number + 1, line) for number, line in enumerate(LINES)]
    assert align(srt(cues)) == align(vtt(cues)) == align("\n".join(LINES))


def test_a_textgrid_has_the_lines_and_words_and_is_as_long_as_the_audio(align, tmp_path):
    (samples, truth), lines = say(*LINES), [f'"{line}" —' for line in LINES]
    (path := tmp_path / "a.TextGrid").write_text(align("\n".join(lines), "--format=textgrid"))
    grid = textgrid.openTextgrid(str(path), includeEmptyIntervals=False)
    assert grid.maxTimestamp == pytest.approx(len(samples) / RATE)
    assert [each.label for each in grid.getTier("utterances").entries] == lines
    words = grid.getTier("words").entries
    assert_timed([Word(label.strip('"'), start, end, 1) for start, end, label in words], truth)


@pytest.mark.parametrize("kind", ["hybrid", "attention"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a b " * 12, "too long"),
        ("a " * 9000, "too long"),
        (" \n", "no words"),
        ("zz 7", "no word"),
    ],
    ids=["long", "very long", "empty", "unknown"],
)
def test_a_text_that_cannot_be_aligned_is_refused(tmp_path, kind, text, cause):
    with pytest.raises(UserError, match=cause):
        Recognizer.load(tone_model(tmp_path, kind)).align(say("ac")[0], text, RATE)


def test_silence_is_refused(recognizer):
    with pytest.raises(UserError, match="is silent"):
        recognizer.align(np.zeros(RATE), "a", RATE)


@pytest.mark.parametrize(
    ("units", "unit", "text", "expected"),
    [
        ("GO ON", "word", "Go, on gone", {"Go,": "GO", "on": "ON", "gone": "<unk>"}),
        ("<space> a b", "char", "A-b b", {"A-b": "a <space> b", "b": "b"}),
        ("▁ab ▁ c", "bare", "abc c", {"abc": "▁ab c", "c": "▁ c"}),
        ("我 用 p", "char", "「我。用P龍」", {"「我。": "我", "用": "用", "P龍」": "p <unk>"}),
    ],
)
def test_each_written_word_has_its_tokens(units, unit, text, expected):
    tokenizer = Tokenizer(["<unk>", *units.split()], unit)
    transcript = Transcript("text", text, tokenizer)
    names = [tokenizer.tokens[token] for token in transcript.tokens]
    assert {w.word: " ".join(names[w.first : w.end]) for w in transcript.spoken} == expected


def test_a_dictionary_without_unk_names_the_line():
    with pytest.raises(UserError, match="text:2: x can't be aligned"):
        Transcript("text", "A\nx", Tokenizer(["a"], "char"))
