import numpy as np
import pytest

from asr_toolkit.scoring.intervals import interval


def test_the_interval_is_repeatable_and_has_the_width_that_theory_gives():
    alignments = ["S"] * 500 + ["C"] * 2000
    margin = 1.96 * 100 * (0.2 * 0.8 / 2500) ** 0.5
    assert interval(alignments, 2500) == pytest.approx([20 - margin, 20 + margin], abs=0.2)
    assert interval(alignments[::-1], 2500) == interval(alignments, 2500)


@pytest.mark.parametrize("lines", [1, 5])
def test_no_errors_in_ten_words_leave_room_for_many(figures, lines):
    text = "".join(f"u{n} {'word ' * (10 // lines)}\n" for n in range(lines))
    found = figures({"ref": text, "hyp": text})
    for rate in ("wer", "cer", "mer"):
        assert found[f"{rate}_interval"] == pytest.approx([0, 27.75], abs=0.01)  # Wilson's


def test_a_rate_of_over_100_is_within_its_interval():
    low, high = interval(["SIII", "SII"], 2)
    assert 0 < low < 350 <= high


@pytest.mark.parametrize(
    ("utterances", "passages", "rate"), [(1, 20, 0.1), (8, 1, 0.1), (30, 1, 0.002)]
)
def test_the_interval_covers_the_true_rate_when_errors_come_in_runs(utterances, passages, rate):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(60):
        chances = rng.beta(2, 2 / rate - 2, (utterances, passages)).repeat(30, axis=1)
        alignments = [
            "".join(row) for row in np.where(rng.random(chances.shape) < chances, "S", "C")
        ]
        low, high = interval(alignments, chances.size)
        covered += low <= 100 * rate <= high
    assert covered >= 53
