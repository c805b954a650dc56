import random
import tracemalloc

import kaldialign
from hypothesis import given, settings
from hypothesis import strategies as st

from asr_toolkit.scoring import alignment
from asr_toolkit.scoring.alignment import align

symbols = st.text("abc", max_size=14)


def cost(substitutions, deletions, insertions):
    return 4 * substitutions + 3 * (deletions + insertions)


def assert_is_a_cheapest_alignment(reference, hypothesis, steps):
    cheapest = kaldialign.edit_distance(reference, hypothesis, sclite_mode=True)
    assert cost(*map(steps.count, "SDI")) == cost(cheapest["sub"], cheapest["del"], cheapest["ins"])
    left, right = iter(reference), iter(hypothesis)
    for step in steps:
        pair = (None if step == "I" else next(left), None if step == "D" else next(right))
        assert (pair[0] == pair[1]) == (step == "C")
    assert not [*left, *right]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(symbols, symbols), max_size=6))
def test_alignments_are_cheapest_and_do_not_depend_on_batch_mates(pairs):
    for pair, steps in zip(pairs, align(pairs), strict=True):
        assert_is_a_cheapest_alignment(*pair, steps)
        assert align([pair]) == [steps]


def test_a_table_kept_in_blocks_and_cut_to_a_band_gives_the_same_alignment(monkeypatch):
    draw = random.Random(0)
    pairs = []
    for _ in range(400):
        text = draw.choices("abc", k=draw.randrange(120))
        share, gap = draw.random() ** 2, draw.randrange(120)
        other = [
            s
            for symbol in text
            for s in (draw.choices("abc", k=draw.randrange(3)) if draw.random() < share else symbol)
        ]
        pairs.append(draw.sample([text, other[:gap] + other[gap + draw.choice([0, 30]) :]], 2))
    whole = align(pairs)
    monkeypatch.setattr(alignment, "_BLOCK", 8)
    assert align(pairs) == whole


def test_a_long_utterance_never_holds_its_whole_table():
    draw = random.Random(1)
    reference, hypothesis = (draw.choices("abcdefgh", k=6000) for _ in range(2))
    tracemalloc.start()
    (steps,) = align([(reference, hypothesis)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 / 2
    assert_is_a_cheapest_alignment(reference, hypothesis, steps)
