import json
import random

import numpy as np
import pytest
from decode_folders import scored

from asr_toolkit.cli import main


def decode(folder, lengths, errors):
    """Each utterance has so many words, of which so many are substituted."""
    pairs = {
        f"s-{number}": (
            " ".join(["a"] * length),
            " ".join(["b"] * wrong + ["a"] * (length - wrong)),
        )
        for number, (length, wrong) in enumerate(zip(lengths, errors, strict=True))
    }
    return scored(folder, pairs)


@pytest.fixture
def run(capsys):
    def run(*arguments):
        return main(["compare", *map(str, arguments)]), capsys.readouterr()

    return run


@pytest.fixture
def figures(run):
    def figures(*arguments):
        status, output = run(*arguments, "--json")
        assert status == 0, output.err
        return json.loads(output.out)

    return figures


def test_figures_equal_those_of_resampling_utterances_one_by_one(tmp_path, figures):
    rng = np.random.default_rng(3)
    lengths = rng.integers(1, 15, 120)
    first, second = rng.binomial(lengths, 0.2), rng.binomial(lengths, 0.16)
    a, b = decode(tmp_path / "a", lengths, first), decode(tmp_path / "b", lengths, second)
    found = figures(a, b)

    draws = rng.integers(120, size=(20_000, 120))
    differences = 100 * (second[draws].sum(1) - first[draws].sum(1)) / lengths[draws].sum(1)
    p_value = 2 * min((differences <= 0).mean(), (differences >= 0).mean())
    assert 0.02 < p_value < 0.9
    assert found["p_value"] == pytest.approx(p_value, abs=0.03)
    expected = np.percentile(differences, [2.5, 97.5])
    assert found["difference_interval"] == pytest.approx(expected, abs=0.2)
    for name, folder in (("a", a), ("b", b)):
        assert found[name] == json.loads((folder / "score.json").read_text())["wer"]
    assert found["difference"] == pytest.approx(found["b"] - found["a"])
    assert (found["a_better"], found["b_better"]) == (sum(first < second), sum(second < first))
    assert figures(a, b) == found


def test_pairing_finds_a_small_steady_gain_that_the_intervals_hide(tmp_path, run):
    errors = [10 * (number % 2) for number in range(60)]
    fewer = [max(0, wrong - (number < 24)) for number, wrong in enumerate(errors)]
    a, b = decode(tmp_path / "a", [10] * 60, errors), decode(tmp_path / "b", [10] * 60, fewer)
    low, high = json.loads((a / "score.json").read_text())["wer_interval"]
    assert low < 48 < high
    text = run(a, b)[1].out
    assert "A: WER 50.00%" in text and "B: WER 48.00%" in text and "B - A: -2.00" in text
    assert "B is better" in text
    assert "A is better" in run(b, a)[1].out


def test_a_few_utterances_get_the_exact_p_value_of_a_sign_test(tmp_path, figures):
    for count, p_value in ((1, 1), (3, 1 / 4), (8, 1 / 128)):
        a, b = (decode(tmp_path / f"{n}", [20] * count, [n] * count) for n in (9, 2))
        found = figures(a, b)
        assert found["p_value"] == pytest.approx(p_value, rel=0.3)
        assert (found["difference_interval"][1] < 0) == (p_value < 0.05)


def test_decodes_are_compared_by_the_rules_that_scored_them(tmp_path, figures, run):
    a = scored(tmp_path / "a", {"u1": ("{ we will / we'll } go", "we will know")})
    b = scored(tmp_path / "b", {"u1": ("{ we will / we'll } go", "we'll know")})
    found = figures(a, b)
    assert (found["a"], found["b"], found["difference"]) == pytest.approx((100 / 3, 50, 50 / 3))
    scored(b, {"u1": ("{ we will / we'll } go", "go")}, "--markup=none")
    assert "different rules" in run(a, b)[1].err


def test_a_decode_equals_itself_and_few_utterances_get_a_warning(tmp_path, run, figures, caplog):
    a = decode(tmp_path / "a", [3, 4], [1, 2])
    found = figures(a, a)
    assert (found["difference"], found["difference_interval"], found["p_value"]) == (0, [0, 0], 1)
    assert "could be chance" in run(a, a)[1].out
    assert "only 2 utterances" in caplog.text


@pytest.mark.parametrize(("rate", "expected"), [("wer", 1 / 2), ("cer", 1 / 9), ("mer", 1 / 3)])
def test_the_rate_can_be_chosen(tmp_path, figures, rate, expected):
    a = scored(tmp_path / "a", {"u": ("我用 python", "我用 python")})
    b = scored(tmp_path / "b", {"u": ("我用 python", "我用 pyton")})
    assert figures(a, b, "--rate", rate)["difference"] == pytest.approx(100 * expected)


def test_order_line_ends_and_spaces_make_no_difference(tmp_path, figures):
    a, b = (
        decode(tmp_path / "a", [3, 4, 5], [1, 2, 0]),
        decode(tmp_path / "b", [3, 4, 5], [0, 3, 2]),
    )
    clean = figures(a, b)
    for file in b.glob("*.trn"):
        lines = file.read_text().replace(" ", " \t").splitlines()
        random.Random(0).shuffle(lines)
        file.write_bytes("\r\n\r\n".join(lines).encode("utf-8-sig"))
    assert figures(a, b) == clean


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ({"u1": ("a b", "a")}, "different utterances: only one has u2"),
        ({"u1": ("a b", "a"), "u2": ("C", "c")}, "different references for u2"),
        (None, "is not a scored decode"),
    ],
)
def test_decodes_of_different_references_are_refused(tmp_path, run, pairs, message):
    a = scored(tmp_path / "a", {"u1": ("a b", "a"), "u2": ("c", "c")})
    status, output = run(a, scored(tmp_path / "b", pairs) if pairs else tmp_path / "b")
    assert status == 1 and message in output.err and not output.out
