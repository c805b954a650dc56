"""`asrtk lm-ngram`, against the definition and against KenLM."""

import gzip
import math
import os
import random
import re
import shutil
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from asr_toolkit.cli import lm_ngram, main
from asr_toolkit.ngrams import arpa_writer, counting, kneser_ney, numbering
from asr_toolkit.ngrams.arpa import read_arpa

CLEAN = "élan two\ntwo two three\n"


def zipf_text(lines, vocabulary):
    """Phrases recur, so that every order has counts to estimate discounts from."""
    rng = random.Random(0)

    def draw(items):
        return items[int(len(items) ** rng.random()) - 1]

    words = [f"w{number}" for number in range(vocabulary)]
    phrases = [" ".join(draw(words) for _ in range(rng.randint(1, 4))) for _ in range(lines)]
    return "".join(f"{draw(phrases)} {draw(words)} {draw(phrases)}\n" for _ in range(lines))


def estimated(folder, text, *flags):
    (folder / "in.txt").write_bytes(text.encode() if isinstance(text, str) else text)
    assert main(["lm-ngram", f"{folder}/in.txt", f"{folder}/out.arpa", *map(str, flags)]) == 0
    return folder / "out.arpa"


def listed(path):
    """Each n-gram's log probability and back-off weight, but for the probability of <s>."""
    rows = (line.split("\t") for line in path.read_text("utf-8").splitlines() if "\t" in line)
    values = {}
    for probability, words, *backoff in rows:
        values[words, "probability"] = float(probability)
        values[words, "back-off"] = float(*backoff)
    del values["<s>", "probability"]
    return values


def by_definition(text, order, thresholds):
    """The n-grams to list, and a function from an n-gram to its last word's probability."""
    sentences = [("<s>", *line.split(), "</s>") for line in text.splitlines()]
    seen = Counter(
        words[start : start + n]
        for words in sentences
        for n in range(1, order + 1)
        for start in range(len(words) - n + 1)
    )
    del seen[("<s>",)]
    preceded = Counter(gram[1:] for gram in seen)
    counts = {g: seen[g] if len(g) == order or g[0] == "<s>" else preceded[g] for g in seen}
    kept = {g for g in seen if seen[g] > thresholds[len(g) - 1]} | {("<unk>",), ("</s>",)}

    @cache
    def discounts(length):
        n = Counter(count for gram, count in counts.items() if len(gram) == length)
        if n[1] and n[2] and n[3] and n[4]:
            y = n[1] / (n[1] + 2 * n[2])
            found = (1 - 2 * y * n[2] / n[1], 2 - 3 * y * n[3] / n[2], 3 - 4 * y * n[4] / n[3])
            if min(found) > 1e-9:
                return (0, *found)
        return (0, 0.5, 1, 1.5)

    @cache
    def shares(context):
        after = {gram: count for gram, count in counts.items() if gram[:-1] == context}
        total, taken = sum(after.values()), discounts(len(context) + 1)
        return {
            g: (count - taken[min(count, 3)]) / total for g, count in after.items() if g in kept
        }

    def probability(gram):
        if not gram:
            return 1 / sum(len(each) == 1 for each in kept)
        own = shares(gram[:-1])
        return own.get(gram, 0) + (1 - sum(own.values())) * probability(gram[1:])

    return kept | {("<s>",)}, probability


def check_against_definition(folder, text, order, thresholds):
    path = estimated(folder, text, "--order", order, "--prune", ",".join(map(str, thresholds)))
    grams, probability = by_definition(text, order, thresholds)
    assert {tuple(words.split()) for words, _ in listed(path)} == grams
    model = read_arpa(path)
    everything = np.arange(len(model.words))
    for context in {(), ("<unk>", "<unk>")[: order - 1]} | {g for g in grams if len(g) < order}:
        state = (np.full((1, order - 1), -2),)
        for word in context:
            state = model.read(state, np.array([model.words.index(word)]))
        ours = np.exp(model.table(state, everything)[0])
        expected = [probability((*context, word)) * (word != "<s>") for word in model.words]
        np.testing.assert_allclose(ours, expected, rtol=2e-5, atol=1e-30)
        assert math.isclose(ours.sum(), 1, rel_tol=1e-5)


@pytest.mark.parametrize("thresholds", [[0], [0, 0, 0], [0, 1, 1], [1, 1, 2, 2]], ids=str)
def test_estimates_follow_the_definition(tmp_path, monkeypatch, caplog, thresholds):
    for module in (counting, arpa_writer):
        monkeypatch.setattr(module, "_CHUNK", 7)
    check_against_definition(tmp_path, zipf_text(100, 60), len(thresholds), thresholds)
    assert "discounts" in caplog.text and "fixed" not in caplog.text


@settings(derandomize=True, max_examples=30, deadline=None)
@given(
    st.lists(st.lists(st.sampled_from(["a", "b", "c", "<unk>"]), min_size=1), min_size=1),
    st.lists(st.integers(0, 2), min_size=1, max_size=5).map(sorted),
)
@example([["a"]], [0] * 6)  # which has no 4-gram
@example([["a", "b"]] * 50, [0, 0, 0])
@example([["a", "b"]], [9, 9])
def test_tiny_texts_give_proper_models(tmp_path_factory, sentences, thresholds):
    text = "".join(" ".join(words) + "\n" for words in sentences)
    check_against_definition(tmp_path_factory.mktemp("tiny"), text, len(thresholds), thresholds)


def librispeech_text():
    if not (data := os.environ.get("ASRTK_TEST_DATA")):
        pytest.skip("ASRTK_TEST_DATA isn't set")
    files = sorted(Path(data).glob("LibriSpeech/train-clean-5/*/*/*.trans.txt"))
    return re.sub(r"(?m)^\S+ ", "", "".join(file.read_text() for file in files))


@pytest.mark.skipif(not shutil.which("lmplz"), reason="KenLM's lmplz isn't on PATH")
@pytest.mark.parametrize(
    ("source", "order", "prune"),
    [
        ("random", 3, "0"),
        ("random", 4, "1 1 2"),
        pytest.param("librispeech", 3, "0", marks=pytest.mark.slow),
        pytest.param("librispeech", 4, "0 0 1", marks=pytest.mark.slow),
    ],
)
def test_estimates_are_kenlms(tmp_path, source, order, prune):
    text = zipf_text(500, 400) if source == "random" else librispeech_text()
    ours = listed(estimated(tmp_path, text, "--order", order, "--prune", prune))
    command = f"lmplz -o {order} --prune {prune} -S 100M -T . --text in.txt --arpa kenlm.arpa"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    assert ours == pytest.approx(listed(tmp_path / "kenlm.arpa"), abs=2e-6)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffélan two\r\n\r\n\ufefftwo\ttwo\u00a0 three ",
        "e\u0301lan two\rtwo two three\r",
        "<s> élan two </s>\n<s> </s>\n<S> two two three </S>\n",
    ],
)
def test_a_texts_form_changes_nothing(tmp_path, text):
    assert estimated(tmp_path, text).read_bytes() == estimated(tmp_path, CLEAN).read_bytes()


def test_several_texts_are_joined_and_only_plain_ones_normalized(tmp_path, monkeypatch):
    expected = estimated(tmp_path, "A <unk>\nb c\n").read_bytes()
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    Path("data/text").write_text("u1 A <UNK>\nu2\n")
    Path("more.gz").write_bytes(gzip.compress(b"B, c!\n"))
    for out in ("1.arpa.gz", "2.arpa.gz"):
        assert (
            main(["lm-ngram", "data", "more.gz", out, "--case=lower", "--punctuation=remove"]) == 0
        )
    assert Path("1.arpa.gz").read_bytes() == Path("2.arpa.gz").read_bytes()
    assert gzip.decompress(Path("1.arpa.gz").read_bytes()) == expected


def test_the_longest_words_can_be_read_back(tmp_path):
    word = "\U00020000" * numbering.MAX_WORD_LENGTH
    assert word in read_arpa(estimated(tmp_path, f"{word} " * 32, "--order", 32)).words


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        (b"a\ncaf\xe9\n", "in.txt old.arpa", "in.txt:2: not UTF-8"),
        (b"a\n\na </s> <s> b\n", "in.txt old.arpa", "in.txt:3: <s> or </s> is inside"),
        (b"a\n" + b"b" * 501, "in.txt old.arpa", "in.txt:2: a word has over 500"),
        (b" \n<s> </s>\n", "in.txt old.arpa", "in.txt holds no text"),
        (b"a\n" * 20, "in.txt old.arpa", "in.txt:11: the limit is 30 words"),
        (b"a b c d e f g h", "in.txt old.arpa", "over 20 n-grams"),
        (b"a", "in.txt none.txt old.arpa", "none.txt: No such file"),
        (b"a", "old.arpa in.txt", "in.txt is there already"),
        (b"a", "in.txt old.arpa --prune 1,0", "no count may be below"),
        (b"a", "in.txt old.arpa --prune 0,0,0,1", "more counts than --order 3"),
        (b"a", "in.txt old.arpa --prune 1e-7", "takes counts such as"),
        (b"a", "in.txt old.arpa --order 0", "must be 1 to 32"),
    ],
    ids=range(12),
)
def test_a_refusal_leaves_the_files_as_they_were(
    tmp_path, monkeypatch, capsys, text, words, message
):
    monkeypatch.setattr(numbering, "MAX_TOKENS", 30)
    monkeypatch.setattr(kneser_ney, "MAX_NGRAMS", 20)
    monkeypatch.chdir(tmp_path)
    files = {"in.txt": text, "old.arpa": b"old"}
    for name, content in files.items():
        Path(name).write_bytes(content)
    assert main(["lm-ngram", *words.split()]) == 1
    assert message in capsys.readouterr().err
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files


def test_a_failure_while_writing_leaves_no_file(tmp_path, monkeypatch, capsys):
    def chunks(*_):
        yield "\\data\\\n"
        raise MemoryError

    monkeypatch.setattr(lm_ngram, "arpa_chunks", chunks)
    (tmp_path / "in.txt").write_text(CLEAN)
    assert main(["lm-ngram", f"{tmp_path}/in.txt", f"{tmp_path}/out.arpa"]) == 1
    assert "out of memory" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["in.txt"]


@pytest.mark.slow
def test_memory_stays_under_80_bytes_a_word():
    tool = Path(__file__).parents[2] / "tools/time_ngram.py"
    command = [sys.executable, tool, "--words=10000000", "--order=5", "--prune=0,1"]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert float(re.search(r"([\d.]+) GB of memory", output)[1]) < 0.8
