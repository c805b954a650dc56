import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from decode_folders import errors
from hypothesis import given, settings
from hypothesis import strategies as st

from asr_toolkit.scoring.pairs import MAX_CHARACTERS
from asr_toolkit.scoring.transcripts import read_trn, write_trn
from asr_toolkit.text.tables import read_table


def results(texts):
    return json.dumps({"utts": {key: {"output": [{"rec_text": texts[key]}]} for key in texts}})


@pytest.mark.skipif(not shutil.which("sctk"), reason="sctk is not on PATH")
@pytest.mark.parametrize(("ours", "theirs"), [("", "-s"), ("--case lower", "")])
def test_counts_alignments_and_tables_equal_sclites(figures, ours, theirs):
    draw = random.Random(0)
    vocabularies = [["a", "b"], ["a", "A", "bb"], ["a", "b", "c", "dog", "Dog", "e"]] * 700
    files = {
        name: "".join(
            f"s{index % 7}-{index:04} {' '.join(draw.choices(words, k=draw.randrange(16)))}\n"
            for index, words in enumerate(vocabularies)
        )
        for name in ("ref", "hyp")
    }
    found = figures(files, f"--outdir . {ours}")
    result = Path("result.txt").read_text()
    for name in files:
        write_trn(Path(f"{name}.trn"), read_table(Path(name)))
    command = f"sctk sclite -r ref.trn trn -h hyp.trn trn -i rm {theirs} -o all stdout"
    expected = subprocess.check_output(command.split(), text=True)

    def utterances(text):
        text = re.sub(r"Attributes:.*\n", "", text)
        blocks = re.findall(r"id: \((.*)\)\n(Scores.*\n(?:[REH].*\n)*)", text)
        # sclite prints no REF, HYP and Eval lines for a pair with no words.
        return {name: re.sub(r"\w+: *\n| +(?=\n)", "", block).lower() for name, block in blocks}

    def rows(text):
        labelled = re.findall(r"\| *(s\d|Sum\S*|Mean|S\.D\.|Median) *(\|.*)", text)
        return sorted((label, re.findall(r"[\d.]+", cells)) for label, cells in labelled)

    assert len(utterances(expected)) == len(vocabularies)
    assert utterances(result) == utterances(expected)
    assert len(rows(expected)) == 22 and rows(result) == rows(expected)
    assert errors(found) == tuple(map(int, dict(rows(expected))["Sum"][3:6]))


def test_equally_cheap_alignments_are_chosen_as_in_sclite(figures):
    assert errors(figures({"ref": "u a b c", "hyp": "u c d e"})) == (3, 0, 0)


def test_the_three_rates_are_labelled(run, figures):
    files = {"ref": "u 我用 python", "hyp": "u 我用 pyton"}
    found = figures(files)
    assert (found["wer"], found["cer"], found["mer"]) == (50, 100 / 9, 100 / 3)
    lines = run(files)[1].out.splitlines()
    assert [line[:10] for line in lines[:3]] == ["WER 50.00%", "CER 11.11%", "MER 33.33%"]
    assert figures({"ref": "u 我用python", "hyp": "u 我 用 python"})["mer"] == 0


def test_a_tag_is_one_character(figures):
    assert figures({"ref": "u ab c", "hyp": "u a<unk> c"})["cer"] == 25


def test_missing_hypotheses_are_deletions_and_are_named(figures, caplog):
    found = figures({"ref": "u1 a b\nu2 c d e\nu3 f", "hyp": "u1 a b\nu3"})
    assert (errors(found), found["utterances"], found["missing_hypotheses"]) == ((0, 4, 0), 3, 1)
    assert "count as deletions: u2." in caplog.text
    assert figures({"ref": "u1 a b", "hyp": ""})["wer"] == 100


def test_speakers_come_from_ids_or_utt2spk_and_may_have_no_words(run, figures):
    files = {"ref": "ann-1 a b\nbob_1\nx c", "hyp": "ann-1 a\nbob_1 uh\nx c"}
    speakers = figures(files, "--outdir out")["speakers"]
    assert {name: speakers[name]["wer"] for name in speakers} == {"all": 0, "ann": 50, "bob": None}
    assert re.search(r"\| bob +\| +1 +0 \| +- +- ", Path("out/result.txt").read_text())
    Path("utt2spk").write_text("ann-1 p\nbob_1 p\nx q\n")
    assert figures(files, "--utt2spk utt2spk")["speakers"]["p"]["wer"] == 100
    Path("utt2spk").write_text("ann-1 p\nx q\n")
    assert "no speaker for bob_1" in run(files, "--utt2spk utt2spk")[1].err


def test_case_and_punctuation_count_unless_normalised(figures, caplog):
    files = {"ref": "u Élan, Vital １", "hyp": "u élan vital 1"}
    assert figures(files)["substitutions"] == 3
    assert "letter case: 1. To ignore case: --case lower" in caplog.text
    assert figures(files, "--case lower")["substitutions"] == 2
    assert figures(files, "--case lower --punctuation remove --unicode-form NFKC")["wer"] == 0


@pytest.mark.parametrize(
    "hypotheses",
    [
        {"hyp": "\ufeffu2\tcafe\u0301\r\n\r\n\ufeffu(1)  a\u00a0(b)\u3000x "},
        {"hyp.trn": ";; a comment\r\na (b) x (u(1))\r\ncafé(u2)"},
        {"HYP.TRN": "\ufeff\ta (b) x\t(u(1)) \n\ncafé (u2)\n"},
        {"1.json": results({"u(1)": "▁a▁(b)▁x<eos>"}), "2.json": results({"u2": "café"})},
    ],
)
def test_every_form_of_a_file_gives_the_same_figures(figures, hypotheses):
    reference = {"ref": "u(1) a (b) c\nu2 café\n"}
    expected = figures(reference | {"clean": "u(1) a (b) x\nu2 café\n"}, "--outdir out")
    assert expected["wer"] == 25
    assert figures(reference | hypotheses) == expected
    assert json.loads(Path("out/score.json").read_text()) == expected
    written = {name: Path("out", name).read_bytes() for name in ("ref.trn", "hyp.trn")}
    assert figures(written, "--markup none") == expected


words = st.text("ab();é", min_size=1, max_size=5)


@settings(derandomize=True, deadline=None)
@given(st.dictionaries(words, st.lists(words, max_size=4)))
def test_any_trn_is_read_back(tmp_path_factory, transcripts):
    path = tmp_path_factory.getbasetemp() / "any.trn"
    write_trn(path, {name: " ".join(text) for name, text in transcripts.items()})
    assert {name: text.split() for name, text in read_trn(path).items()} == transcripts


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"ref": "u1 a", "hyp": "u1 a\nu9 b"}, "no reference: u9"),
        ({"ref": "u1 a\n\nu1 b", "hyp": ""}, "ref:3: u1 is already on line 1"),
        ({"ref": "u1 a", "h.trn": "a (u1)\na (u1)"}, "h.trn:2: u1 is already on line 1"),
        ({"ref": "u1 a", "h1": "u1 a", "h2": "u1 b"}, "h2 repeats u1"),
        ({"ref": "u1 a", "h.trn": "u1 a"}, "h.trn:1: expected words and then an id"),
        ({"ref": "u1 a", "hyp": "a (u1)\nb (u2)"}, "named *.trn"),
        ({"ref": "u1 a", "h.json": '{"utts": {"u1": {"output": [{}]}}}'}, "h.json: not a result"),
        ({"ref": "u1 a", "h.json": "[]"}, "h.json: not a result"),
        ({"ref": b"u1 a\nu2 \xe9", "hyp": ""}, "ref:2: not UTF-8"),
        ({"ref": "u1\n", "hyp": "u1 a"}, "no words"),
        ({"ref": "u1 a", "hyp": "u1 " + "a" * (MAX_CHARACTERS + 1)}, "u1 has 1,000,001 char"),
    ],
)
def test_mistakes_are_named(run, files, message):
    status, output = run(files)
    assert status == 1 and message in output.err and not output.out
