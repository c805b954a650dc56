"""Lines without ids, and what `asrtk transcribe` writes."""

import random
from pathlib import Path

import jiwer
import pytest
import soundfile
from decode_folders import errors
from tone_models import RATE, say, tone_model

from asr_toolkit.cli import main

SAID = "the oven is hot\nwe ate at one\nsnow fell all night\n"
HEARD = "the oven is hot\nwe ate at none\nsnow fell night\n"


def test_plain_lines_are_counted_as_by_jiwer(figures):
    draw = random.Random(0)
    said, heard = (
        [
            " ".join(draw.choices(["a", "b", "cd", "e1", "Fé"], k=draw.randrange(least, 14)))
            for _ in range(500)
        ]
        for least in (1, 0)
    )
    found = figures({"ref.txt": "\n".join(said) + "\n", "hyp.txt": "\n".join(heard) + "\n"})
    words = jiwer.process_words(said, heard)
    assert errors(found) == (words.substitutions, words.deletions, words.insertions)
    assert (found["wer"], found["cer"]) == pytest.approx(
        (100 * words.wer, 100 * jiwer.cer(said, heard))
    )


@pytest.mark.parametrize(
    ("said", "heard", "expected"),
    [
        (SAID, HEARD, (12, 1, 1, 0)),
        (SAID.replace("\n", "\r\n\r\n"), "\ufeff" + HEARD + "\n\n", (12, 1, 1, 0)),
        (SAID, HEARD.replace("we ate at none", ""), (12, 0, 5, 0)),
        (SAID, HEARD.replace("snow fell night", ""), (12, 1, 4, 0)),
        (SAID, HEARD.replace("the", "a"), (12, 2, 1, 0)),
        (SAID, " ".join(HEARD.split()), (12, 1, 1, 0)),
        ("yes\nno\n", "yes\ngo\n", (2, 1, 0, 0)),
        ("1984 was long", "1984 was wrong", (3, 1, 0, 0)),
        ("1 2 3\n3 1 2\n", "1 2 3\n3 1 1\n", (6, 1, 0, 0)),
        ("u1 a b\nu2 c\n", "u1 a\nu2 c\n", (3, 0, 1, 0)),
        ("1 a b\n2 c\n", "1 a\n2 c\n", (3, 0, 1, 0)),
        ("ann a b\nbob c\n", "bob c\nann a\n", (3, 0, 1, 0)),
        ("ann a b\nbob c\n", "bob c\n", (3, 0, 2, 0)),
        ("a b (u-1)\nc (u-2)\n", "c (u-2)\na (u-1)\n", (3, 0, 1, 0)),
    ],
)
def test_a_first_word_is_an_id_only_if_it_looks_like_one(figures, said, heard, expected):
    found = figures({"ref.txt": said, "hyp.txt": heard})
    assert (found["words"], *errors(found)) == expected


def test_a_doubtful_reading_is_stated_and_can_be_overruled(figures, caplog):
    files = {"ref.txt": SAID, "hyp.txt": HEARD}
    assert figures(files)["words"] == 12 and "pass --ids true" in caplog.text
    assert figures(files, "--ids true")["words"] == 9
    assert figures({"ref": "u1 a", "hyp": "u1 a"}, "--ids false")["words"] == 2


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"r.txt": SAID, "h.txt": HEARD + "the end\n"}, "r.txt has 3 lines and h.txt has 4"),
        ({"r.txt": "u1 a\nu2 b\n", "h.txt": "a\nb\n"}, "both have ids or neither"),
        ({"r": "a/x.wav\ta\nb/x.wav\tb\n", "h": "x.flac\ta\n"}, "several files are named x"),
        ({"r": "u1 a", "h.jsonl": '{"audio": "u1.wav"}'}, "h.jsonl:1: not a result"),
    ],
)
def test_files_that_do_not_pair_up_are_refused(run, files, message):
    status, output = run(files)
    assert status == 1 and message in output.err


@pytest.fixture
def transcribe(run, tmp_path, capsys):
    """The second recording's reference has one word more than was said."""
    Path("audio").mkdir()
    for name, lines in (("my call", ["bc a", "b"]), ("u2", ["a b"])):
        soundfile.write(f"audio/{name}.wav", say(*lines)[0], RATE)
    model = tone_model(tmp_path, "ctc")

    def transcribe(*arguments):
        assert main(["transcribe", str(model), *arguments]) == 0
        return capsys.readouterr().out

    return transcribe


BOTH = ("audio/my call.wav", "audio/u2.wav")
TEXTS = "my_call bc a b\nu2 a b ac\n"


@pytest.mark.parametrize("kind", ["txt", "json", "ctm"])
def test_transcribed_files_are_scored_against_any_references(figures, transcribe, kind):
    heard = {f"hyp.{kind}": transcribe(*BOTH, "--format", kind)}
    Path("data").mkdir()
    Path("data/wav.scp").write_text(f"ann-1 {Path(BOTH[0]).resolve()}\nbob-1 {BOTH[1]}\n")
    Path("data/text").write_text("ann-1 bc a b\nbob-1 a b ac\n")
    Path("audio/my call.txt").write_text("bc a\nb\n")
    Path("audio/u2.txt").write_text("a b ac")
    stm = "my_call A s 0 1.5 bc a\nmy_call A s 1.5 3 b\nu2 A s 0 2 a b ac\n"
    for references in ({"r.txt": TEXTS}, {"r.stm": stm}, {"audio": None}, {"data": None}):
        found = figures(references | heard)
        assert (found["words"], *errors(found)) == (6, 0, 1, 0), references
    Path("data/segments").write_text("s1 ann-1 0 1.5\ns2 ann-1 1.5 -1\ns3 bob-1 0 2\n")
    found = figures({"data/text": "s1 bc a\ns2 b\ns3 a b ac\n"} | heard)
    assert (found["utterances"], *errors(found)) == (2 if kind == "txt" else 3, 0, 1, 0)


@pytest.mark.parametrize("kind", ["txt", "json", "ctm", "srt", "vtt"])
def test_one_file_and_a_folder_of_them_are_scored(figures, transcribe, kind):
    transcribe(*BOTH, "--format", kind, "--output-dir", "out")
    files = {f"out/{name}.{kind}": None for name in ("my call", "u2")}
    for heard in ({"out": None}, files):
        assert errors(figures({"text": TEXTS} | heard)) == (0, 1, 0)
    heard = {f"hyp.{kind}": transcribe(BOTH[0], "--format", kind)}
    for said in ("bc a b ac\n", "bc a\nb ac\n", "my_call bc a b ac\n"):
        found = figures({"said.txt": said} | heard)
        assert (found["words"], *errors(found)) == (4, 0, 1, 0), said
