"""sclite's markup, STM and CTM."""

import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from decode_folders import errors

from asr_toolkit.scoring import networks

needs_sclite = pytest.mark.skipif(not shutil.which("sctk"), reason="sctk is not on PATH")

STM = """\
;; two speakers
talk 1 ann 0.00 2.00 <o,f0,female> pass the red pen
talk 1 gap 2.00 3.00 <o,f0,unknown> ignore_time_segment_in_scoring
talk 1 bob 3.00 5.00 there you go
"""
HEARD = {0.1: "pass", 0.5: "the", 0.9: "bread", 1.4: "pen", 2.3: "hmm", 3.2: "there", 4.0: "go"}
CTM = "".join(f"talk 1 {start:.2f} 0.30 {word} 0.9\n" for start, word in HEARD.items())


def marked_text(draw, least=0, most=8, depth=0):
    def part():
        if (chance := draw.random()) < 0.25 and depth < 2:
            choices = (marked_text(draw, 1, 2, depth + 1) for _ in range(draw.randint(1, 3)))
            return draw.choice(["{ %s }", "{%s}"]) % " / ".join(choices)
        return "@" if chance < 0.33 else draw.choice(["(%s)", *["%s"] * 4]) % draw.choice("abc")

    return " ".join(part() for _ in range(draw.randint(least, most)))


def counts_by_id(report):
    return dict(re.findall(r"id: \((.*)\)\n(?:[^S\n].*\n)*Scores: (.*)", report))


def assert_sclite_agrees(figures, files, ours="", theirs="-D"):
    found = figures(files, f"--outdir out {ours}")
    reference, hypothesis = (f"{name} {name[-3:]}" for name in files)
    command = f"sctk sclite -r {reference} -h {hypothesis} -i rm -s {theirs} -o pralign stdout"
    expected = counts_by_id(subprocess.check_output(command.split(), text=True))
    assert counts_by_id(Path("out/result.txt").read_text()) == expected
    assert len(expected) == found["utterances"] > 100


@needs_sclite
@pytest.mark.parametrize(
    ("ours", "theirs", "is_compiled"),
    [
        ("", "-D", False),
        ("--markup alternatives", "", False),
        pytest.param("", "-D", True, marks=pytest.mark.slow),
    ],
)
def test_random_markup_is_counted_as_by_sclite(figures, monkeypatch, ours, theirs, is_compiled):
    monkeypatch.setattr(networks, "_WORTH_COMPILING", 0 if is_compiled else 1e9)
    draw = random.Random(0)
    files = {
        name: "".join(f"{marked_text(draw)} (s-{number})\n" for number in range(600))
        for name in ("ref.trn", "hyp.trn")
    }
    assert_sclite_agrees(figures, files, ours, theirs)


@needs_sclite
def test_random_segments_and_words_are_counted_as_by_sclite(figures):
    """Times are on a coarse grid, so that many words are right on a segment's end."""
    draw, stm, ctm = random.Random(1), [], []
    for track in (f"call{number:02} {side}" for number in range(30) for side in "AB"):
        for start in sorted(draw.sample(range(100), 10)):
            text = "IGNORE_TIME_SEGMENT_IN_SCORING" if draw.random() < 0.1 else marked_text(draw)
            times = f"{start / 10:.2f} {(start + draw.randint(1, 15)) / 10:.2f}"
            stm.append(f"{track} s{draw.randrange(4)} {times} {draw.choice(['', '<o> '])}{text}")
        for start in sorted(draw.sample(range(120), 40)):
            first, second = (f"{track} {start / 10:.2f} 0.20 {w}" for w in draw.sample("abc", 2))
            begin, other, end = (f"{track} * * <ALT{kind}>" for kind in ("_BEGIN", "", "_END"))
            ctm += [begin, first, other, second, end] if draw.random() < 0.1 else [first]
    assert_sclite_agrees(figures, {"r.stm": "\n".join(stm) + "\n", "h.ctm": "\n".join(ctm) + "\n"})


@pytest.mark.parametrize(
    ("reference", "hypothesis", "flags", "expected"),
    [
        ("the { grey / gray } cat { now / @ }", "the gray hat", "", (3, 1, 0, 0)),
        ("(uh) shut (um) it now", "shut um it", "", (5, 0, 1, 0)),
        ("(uh) shut (um) it now", "shut um it", "--markup alternatives", (5, 1, 2, 0)),
        ("{ a / b }", "b", "--markup none", (5, 0, 4, 0)),
        ("(Uh,) {OK / okay}, go!", "ok go", "--case lower --punctuation remove", (3, 0, 0, 0)),
        ("and/or / x}", "and/or / x}", "", (3, 0, 0, 0)),
    ],
)
def test_markup(figures, reference, hypothesis, flags, expected):
    found = figures({"r.trn": f"{reference} (u)", "h.trn": f"{hypothesis} (u)"}, flags)
    assert (found["words"], *errors(found)) == expected


def test_characters_are_those_of_the_chosen_words(figures):
    found = figures({"r.trn": "(uh) { colour / color } x (u)", "h.trn": "color y (u)"})
    assert (found["characters"], found["cer"]) == (10, 10)


def test_kaldi_text_has_markup_only_if_it_offers_alternatives(figures):
    assert figures({"ref": "u1 me @ (home) {laugh}", "hyp": "u1 me"})["deletions"] == 3
    assert figures({"ref": "u1 me { at / @ } home", "hyp": "u1 me home"})["wer"] == 0


@pytest.mark.parametrize(
    "files",
    [
        {"ref.stm": STM, "hyp.ctm": CTM},
        {"stm": STM, "hyp.txt": CTM},
        {
            "r.STM": STM.replace(" 1 ", "\tA\t"),
            "h.ctm": "\ufeff" + CTM.replace(" 0.9\n", "\r\n\r\n"),
        },
        {
            "ref.stm": STM,
            "hyp.ctm": "\n".join(CTM.splitlines()[::-1]).replace("talk", "a/talk.wav"),
        },
    ],
)
def test_words_go_to_their_segments(figures, files):
    found = figures(files)
    assert (found["utterances"], found["words"], *errors(found)) == (2, 7, 1, 1, 0)
    assert list(found["speakers"]) == ["ann", "bob"]


def test_a_recording_with_no_words_is_deleted_and_named(figures, caplog):
    assert figures({"r.stm": STM + "more 1 cy 0 1 a b", "h.ctm": CTM})["deletions"] == 3
    assert "deletions: cy-000." in caplog.text


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"r.trn": "a { b / c (u1)", "h.trn": "a (u1)"}, "u1: a { is never closed"),
        ({"r.stm": "talk 1 ann 0:01 0:02 a", "h.ctm": CTM}, "r.stm:1: expected a recording"),
        ({"r.stm": "talk 1 ann 2 1 a", "h.ctm": CTM}, "r.stm:1: this segment ends before"),
        ({"r.stm": STM, "h.ctm": "talk 1 nan 1 a"}, "h.ctm:1: expected a recording"),
        ({"r.stm": STM, "h.ctm": "talk 1 0 1 new york"}, "h.ctm:1: expected a recording"),
        ({"r.stm": STM, "h.ctm": "talk 1 * * <ALT_BEGIN>"}, "has no <ALT_END>"),
        (
            {"r.stm": STM, "h.ctm": CTM + "talk 2 0 1 a"},
            "talk: the hypothesis has words in channel 2",
        ),
        ({"r.stm": STM, "h.ctm": "walk 1 0 1 a"}, "no reference: walk"),
        ({"r.stm": STM, "hyp": "talk pass the pen"}, "talk: a stretch is to be ignored"),
    ],
)
def test_mistakes_are_named(run, files, message):
    status, output = run(files)
    assert status == 1 and message in output.err
