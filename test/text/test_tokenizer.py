import json
import random
import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asr_toolkit.cli import main
from asr_toolkit.errors import UserError
from asr_toolkit.text.settings import UNITS, UnitSettings
from asr_toolkit.text.tokenizer import Tokenizer, spec_path
from asr_toolkit.text.units import build_tokenizer

TEXTS = [
    "the cat sat on the mat",
    "[noise] the <unk> cats[laugh]sat <sil>",
    "ㄱㅏ １２３ ﬁne ½ café",
    "می\u200cخواهم 我用 python",
    "a < b > c [ d ]",
    "",
]


def build(unit, texts=TEXTS, nbpe=45):
    return build_tokenizer(texts, UnitSettings(unit, nbpe))


def tokens_of(tokenizer, text):
    return [tokenizer.tokens[number] for number in tokenizer.encode(text)]


def bare(folder, content):
    (folder / "units.txt").write_bytes(content.encode())
    return Tokenizer.load(folder / "units.txt")


@pytest.mark.parametrize("unit", UNITS)
def test_text_survives_encoding_saving_and_the_spec(tmp_path, unit):
    built = build(unit)
    built.save(tmp_path / "units.txt")
    assert (tmp_path / "units.txt").read_text(encoding="utf-8").startswith("<unk> 1\n")
    loaded = Tokenizer.load(tmp_path / "units.txt")
    restored = Tokenizer.from_spec(json.loads(json.dumps(loaded.to_spec())))
    assert (restored.tokens[0], restored.tokens[-1]) == ("<blank>", "<eos>")
    for text in TEXTS:
        ids = built.encode(text)
        assert restored.encode(text) == ids
        assert restored.decode([0, *ids, 0, len(built.tokens) - 1]) == text


@pytest.mark.parametrize("unit", UNITS)
def test_tags_stay_whole_and_unknown_or_reserved_ones_become_unk(unit):
    tokenizer = build(unit, [*TEXTS, "<eos> <blank> <space>"])
    assert len(set(tokenizer.tokens)) == len(tokenizer.tokens)
    assert {"[noise]", "<unk>"} <= set(tokens_of(tokenizer, "[noise] the <unk>"))
    ids = tokenizer.encode("[cough] <eos> <blank> <space> ж the")
    assert tokenizer.decode(ids) == "<unk> <unk> <unk> <unk> <unk> the"


@pytest.mark.parametrize("unit", UNITS)
def test_spacing_and_unicode_form_do_not_matter(unit):
    tokenizer = build(unit)
    untidy = unicodedata.normalize("NFD", " the\u00a0café\u3000\tcat ")
    assert tokenizer.encode(untidy) == tokenizer.encode("the café cat")


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.sampled_from(UNITS), st.lists(st.text("ab <>[]é\u200c語Ａ⁇", max_size=30), max_size=5))
def test_any_training_text_survives(unit, texts):
    texts = [" ".join(text.split()) for text in ["ab", *texts]]
    try:
        tokenizer = build(unit, texts, nbpe=1)
    except UserError as error:
        tokenizer = build(unit, texts, int(re.search(r"to (\d+)", str(error))[1]))
    assert [tokenizer.decode(tokenizer.encode(text)) for text in texts] == texts


@pytest.mark.parametrize("unit", ["bpe", "unigram"])
def test_an_impossible_subword_count_gives_exactly_the_feasible_range(unit):
    draw = random.Random(0)
    words = ["".join(draw.choices("abcdefg", k=draw.randint(1, 7))) for _ in range(60)]
    texts = ["[noise]", *(" ".join(draw.choices(words, k=8)) for _ in range(100))]
    with pytest.raises(UserError, match="--nbpe") as raised:
        build(unit, texts, 5000)
    least, most = map(int, re.search(r"from (\d+) to (\d+)", str(raised.value)).groups())
    for count in (least, least + 1, (least + most) // 2, most - 1, most):
        assert len(build(unit, texts, count).tokens) == count + 2
    for count in (least - 1, most + 1):
        with pytest.raises(UserError, match=f"from {least} to {most} "):
            build(unit, texts, count)


def test_a_long_transcript_is_not_skipped_in_learning_subwords():
    text = "abc " * 3000 + "z"
    tokenizer = build("bpe", [text], 8)
    assert tokenizer.decode(tokenizer.encode(text)) == text


def test_a_character_that_sentencepiece_reserves_costs_only_itself():
    tokenizer = build("bpe", ["ab", "c▅d\0e"], 7)
    assert tokenizer.decode(tokenizer.encode("c▅d\0e")) == "c<unk>d<unk>e"


@pytest.mark.parametrize(
    ("unit", "texts", "message"), [("char", ["", " "], "empty"), ("bpe", ["[a]"], "only tags")]
)
def test_text_with_nothing_to_learn_is_refused(unit, texts, message):
    with pytest.raises(UserError, match=message):
        build(unit, texts)


@pytest.mark.parametrize(
    ("flags", "tokens"),
    [
        ("", "<unk> <space> a b"),
        ("--unit word", "<unk> ab"),
        ("--unit bpe --nbpe 5", "<unk> a ab b ▁"),
        ("--unit unigram --nbpe 5", "<unk> a b ▁ ▁ab"),
    ],
)
def test_the_command_writes_espnets_format(tmp_path, flags, tokens):
    (tmp_path / "text").write_text("u1 ab ab\nu2 ab ab ab\n")
    assert main(["units", str(tmp_path), str(tmp_path / "units.txt"), *flags.split()]) == 0
    expected = [f"{token} {number}" for number, token in enumerate(tokens.split(), start=1)]
    assert (tmp_path / "units.txt").read_text(encoding="utf-8").splitlines() == expected


@pytest.mark.parametrize(
    ("units", "text", "tokens", "decoded"),
    [
        ("<unk> <space> a b [x]", "ab [x] c", "a b <space> [x] <space> <unk>", "ab [x] <unk>"),
        ("<unk> ▁ ▁ab a b", "ab ba", "▁ab ▁ b a", "ab ba"),
        ("<unk> 我 用", "我 用", "我 用", "我用"),
    ],
)
def test_a_bare_dictionary_joins_its_tokens(tmp_path, units, text, tokens, decoded):
    tokenizer = bare(tmp_path, "".join(f"{t} {i}\n" for i, t in enumerate(units.split(), start=1)))
    assert tokens_of(tokenizer, text) == tokens.split()
    assert Tokenizer.from_spec(tokenizer.to_spec()).decode(tokenizer.encode(text)) == decoded


def test_a_dictionary_is_read_however_it_was_saved(tmp_path):
    tokenizer = bare(tmp_path, "\ufeff<unk>\t1\r\n\r\n\u3000 4\r\n e\u0301  3 \r\n2\u00a02")
    assert tokenizer.tokens == ["<blank>", "<unk>", "2", "e\u0301", "\u3000", "<eos>"]
    assert tokenizer.encode("é2") == [3, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a 1\nb\n", ":2: expected a token and its id"),
        ("a 1\n\na 2\n", ":3: a is already on line 1"),
        ("a 1\nb 3\n", "b has id 3 where 2 is due"),
        ("a 1\nb 1\n", "b has id 1 where 2 is due"),
        ("<blank> 0\na 1\n", ":1: remove <blank>"),
    ],
)
def test_a_faulty_dictionary_is_refused(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        bare(tmp_path, content)


def test_without_unk_an_unknown_token_is_named(tmp_path):
    with pytest.raises(UserError, match="neither b nor <unk>"):
        bare(tmp_path, "a 1").encode("ab")


def test_a_dictionary_may_be_edited_but_not_lose_its_subwords(tmp_path):
    build("word").save(tmp_path / "units.txt")
    assert bare(tmp_path, "<unk> 1\nnew 2").decode([2, 2]) == "new new"
    build("bpe").save(tmp_path / "units.txt")
    with pytest.raises(UserError, match="lacks subwords"):
        bare(tmp_path, "<unk> 1\nnew 2")


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 2}, "Upgrade"), ({"unit": "?"}, "damaged"), ({"tokens": [1]}, "damaged")],
)
def test_a_newer_or_damaged_spec_is_refused(tmp_path, change, message):
    spec_path(tmp_path / "units.txt").write_text(json.dumps(build("char").to_spec() | change))
    with pytest.raises(UserError, match=rf"units\.tokenizer\.json: .*{message}"):
        bare(tmp_path, "a 1")
