import gzip
import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from language_references import arpa_text, ngram_probability, random_ngrams

from asr_toolkit.errors import UserError
from asr_toolkit.ngrams import arpa
from asr_toolkit.ngrams.arpa import read_arpa
from asr_toolkit.ngrams.ngram import Ngram

CLEAN = """\\data\\
ngram 1=4
ngram 2=2
ngram 3=1

\\1-grams:
-99\t<s>\t-0.5
-1\t</s>
-0.5\té\t-0.25
-2\tb\u00a0c

\\2-grams:
-0.125\t<s> é\t-1
-0.75\té é

\\3-grams:
-0.25\t<s> é é

\\end\\
"""


def read(folder, content):
    (folder / "lm.arpa").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_arpa(folder / "lm.arpa")


def plain(model):
    return {name: np.asarray(value).tolist() for name, value in vars(model).items()}


@given(st.integers(1, 5), st.integers(0, 999))
@settings(derandomize=True, deadline=None, max_examples=30, database=None)
def test_scores_equal_backing_off_by_brute_force(tmp_path_factory, order, seed):
    words, rng = ["<unk>", "a", "b", "c"], random.Random(seed)
    ngrams = random_ngrams(words, order, seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arpa, "_CHUNK", 5)
        model = read(tmp_path_factory.getbasetemp(), arpa_text(ngrams, order))
    model, probability = Ngram.from_content(model.content()), ngram_probability(ngrams)
    asked = ["c", "</s>", "a", "<unk>"]
    ids = np.array([model.words.index(word) for word in asked])
    state, histories = (model.start()[0].repeat(4, axis=0),), [[], [], [], []]
    for _ in range(8):
        expected = np.array([[probability(one, word) for word in asked] for one in histories])
        assert model.table(state, ids) == pytest.approx(expected, abs=1e-5)
        assert model.scores(state, ids) == pytest.approx(expected.diagonal(), abs=1e-5)
        added = rng.choices(words, k=4)
        state = model.read(state, np.array([model.words.index(word) for word in added]))
        histories = [[*one, word] for one, word in zip(histories, added, strict=True)]


def test_without_unk_an_unknown_word_is_like_the_rarest(tmp_path):
    model = read(tmp_path, CLEAN)
    assert model.scores(model.start(), np.array([model.unknown])) == pytest.approx(
        -2.5 * math.log(10)
    )


@pytest.mark.parametrize(
    "saved",
    [
        gzip.compress(CLEAN.encode()),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Made by a tool\n\n" + CLEAN.replace("\t", "  ").replace("=", " = ").rstrip(),
        CLEAN.replace("é", "e\u0301"),
        CLEAN.replace("-99", "-inf").replace("-0.125", "-1.25e-1"),
    ],
    ids=["gzip", "windows", "spaces", "nfd", "numbers"],
)
def test_a_file_as_tools_write_it_equals_the_clean_one(tmp_path, saved):
    assert plain(read(tmp_path, saved)) == plain(read(tmp_path, CLEAN))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not an ARPA file"),
        (b"mmap lm http format version 5\n\0\1\2", "not a binary one"),
        (CLEAN.encode("latin-1"), ":9: not UTF-8"),
        (gzip.compress(CLEAN.encode())[:-30], "gzip data is damaged"),
        (CLEAN[:-7], "ends before"),
        (CLEAN[:60], "ends before|:8: expected"),
        (CLEAN.replace("2=2", "2=3"), ":16: there are fewer 2-grams"),
        (CLEAN.replace("2=2", "2=1"), ":14: expected .3-grams"),
        (CLEAN.replace("2=2", "2=999999999"), ":3: the limits are"),
        (CLEAN.replace("-0.75", "-0,75"), ":14: expected a log probability"),
        (CLEAN.replace("-0.75", "0.75"), ":14: a log probability is above 0"),
        (CLEAN.replace("-0.75", "nan"), ":14: a log probability"),
        (CLEAN.replace("\té é", "\té x"), ":14: a word here is not among"),
        (CLEAN.replace("<s> é é", "é <s> é"), ":17: this n-gram without its last word"),
        (CLEAN.replace("\té é", "\t<s> é"), "2-gram <s> é is listed twice"),
        (CLEAN.replace("b\u00a0c", "é"), ":10: é is listed twice"),
        (CLEAN.replace("</s>", "x"), "must include <s> and </s>"),
    ],
    ids=lambda value: "" if len(value) > 40 or isinstance(value, bytes) else value,
)
def test_a_faulty_file_is_refused_with_its_line(tmp_path, content, message):
    with pytest.raises(UserError, match=f"lm.arpa.*{message}"):
        read(tmp_path, content)


def test_irstlms_intermediate_format_gets_the_lower_orders_share(tmp_path):
    model = read(tmp_path, f"iARPA\n\n{CLEAN.replace('-0.125', '-0.625')}")
    state, found = model.start(), []
    for _ in range(3):
        found.append(math.exp(model.scores(state, word := np.array([model.words.index("é")]))[0]))
        state = model.read(state, word)
    repeated = 10**-0.75 + 10**-0.25 * 10**-0.5
    assert found == pytest.approx([10**-0.625 + 10**-1, 10**-0.25 + repeated / 10, repeated])
    with pytest.raises(UserError, match="qARPA"):
        read(tmp_path, f"qARPA 3 256 256 256\n{CLEAN}")
