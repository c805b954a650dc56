"""Words from tokens, and results as text."""

import html
import re
from itertools import pairwise, product

import numpy as np
import pytest

from asr_toolkit.inference.joins import best_joins
from asr_toolkit.inference.results import Result, Segment, Word
from asr_toolkit.inference.subtitles import cues
from asr_toolkit.inference.timestamps import spellings
from asr_toolkit.inference.writers import WRITERS
from asr_toolkit.search.beam import Hypothesis
from asr_toolkit.text.tokenizer import Tokenizer


def spoken(words, start=0.0, step=0.3, gap=" "):
    timed = [Word(w, start + n * step, start + (n + 1) * step, 0.5) for n, w in enumerate(words)]
    return Segment(gap.join(words), start, timed[-1].end, timed)


def written(kind, *segments):
    return WRITERS[kind](Result.of("my talk.wav", list(segments), []), "my talk")


@pytest.mark.parametrize(
    ("unit", "tokens", "expected"),
    [
        ("char", "<space> a b <space> <space> c <unk>", [("ab", 1, 3), ("c<unk>", 5, 7)]),
        ("word", "我们 go 来", [("我们", 0, 1), ("go", 1, 2), ("来", 2, 3)]),
        ("unigram", "e ▁th e ▁ x ▁a", [("e", 0, 1), ("the", 1, 3), ("x", 4, 5), ("a", 5, 6)]),
        ("bare", "▁a b ▁c", [("ab", 0, 2), ("c", 2, 3)]),
        ("char", "我 用 p y 吧", [("我", 0, 1), ("用", 1, 2), ("py", 2, 4), ("吧", 4, 5)]),
        ("bpe", "▁我们 来", [("我们", 0, 1), ("来", 1, 2)]),
        ("char", "ก ิ น", [("กิ", 0, 2), ("น", 2, 3)]),
    ],
)
def test_tokens_are_grouped_into_words(unit, tokens, expected):
    tokenizer = Tokenizer(sorted(set(tokens.split())), unit)
    assert spellings([tokenizer.tokens.index(t) for t in tokens.split()], tokenizer) == expected


@pytest.mark.parametrize("count", [1, 2, 5, 40])
def test_the_n_best_of_a_long_recording_are_the_best_of_all_combinations(count):
    rng, tokenizer = np.random.default_rng(count), Tokenizer(list("abcdefghi"), "word")
    nbests = [
        [
            Hypothesis(tuple(tokenizer.encode(text)), score, False)
            for text, score in zip(texts, -np.sort(rng.random(3)), strict=True)
        ]
        for texts in (["a", "", "b"], ["c", "d e", "f"], ["g", "h", "i"])
    ]
    ways = sorted(product(*nbests), key=lambda way: -sum(each.score for each in way))[:count]
    joins = best_joins(nbests, count)
    texts = [tokenizer.decode([token for each in way for token in each.tokens]) for way in ways]
    assert [join.text(tokenizer) for join in joins] == texts
    assert [j.score for j in joins] == pytest.approx([sum(e.score for e in w) for w in ways])


def test_each_format_has_its_layout():
    segments = spoken(["one", "two"], 59.5), spoken(["three"], 3725.25)
    assert written("txt", *segments) == "one two three\n"
    assert written("ctm", *segments).splitlines()[1] == "my_talk 1 59.800 0.300 two 0.5000"
    assert written("srt", *segments) == (
        "1\n00:00:59,500 --> 00:01:00,500\none two\n\n2\n01:02:05,250 --> 01:02:05,550\nthree\n\n"
    )
    assert written("vtt", segments[1]) == "WEBVTT\n\n01:02:05.250 --> 01:02:05.550\nthree\n\n"
    assert [written(kind) for kind in ("txt", "ctm", "srt", "vtt")] == ["\n", "", "", "WEBVTT\n\n"]


def test_text_stays_text_in_subtitles():
    segment = spoken(["<b>R&D", "-->", "<unk>"])
    payload = written("vtt", segment).splitlines()[3]
    assert not re.search("[<>]", payload)
    assert html.unescape(payload) == segment.text
    assert written("srt", segment).count("-->") == 1


@pytest.mark.parametrize("seed", range(10))
def test_cues_can_be_read_and_hold_every_word(seed):
    rng = np.random.default_rng(seed)
    words = ["x" * size + "." * (size == 4) for size in rng.integers(1, 12, 90).tolist()]
    found = cues([spoken(words, step=rng.uniform(0.1, 1.5))])
    assert " ".join(line for cue in found for line in cue.lines).split() == words
    assert all(len(cue.lines) <= 2 and max(map(len, cue.lines)) <= 42 for cue in found)
    assert all(0 < cue.end - cue.start <= 7 for cue in found)
    assert all(before.end <= after.start for before, after in pairwise(found))


def test_a_cue_ends_at_a_clause_or_a_long_pause():
    words = ["word"] * 12 + ["end."] + ["word"] * 12
    assert cues([spoken(words)])[0].lines[-1].endswith("end.")
    apart = Segment("a b", 0, 4, [Word("a", 0, 1, 1), Word("b", 3, 4, 1)])
    assert [cue.lines for cue in cues([apart])] == [["a"], ["b"]]


def test_wide_letters_count_double_and_get_no_spaces():
    [cue] = cues([spoken(["我"] * 30, step=0.2, gap="")])
    assert cue.lines == ["我" * 15] * 2
