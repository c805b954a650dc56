import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asr_toolkit.text.normalize import normalize, split_words
from asr_toolkit.text.normalize_settings import NormalizeSettings

PLAIN = {"case": "lower", "punctuation": "remove"}


def test_any_space_parts_words_but_a_non_joiner_does_not():
    text = unicodedata.normalize("NFD", " café\u00a0b\u3000c\tمی\u200cروم\r")
    assert split_words(text) == ["café", "b", "c", "می\u200cروم"]


@pytest.mark.parametrize(
    ("options", "text", "expected"),
    [
        ({}, "Hello,  World ４", "Hello, World ４"),
        ({"case": "upper"}, "a <unk> b [noise]", "A <unk> B [noise]"),
        ({"case": "lower-turkic"}, "IŞIK İyi", "ışık iyi"),
        ({"unicode_form": "NFKC"}, "４ ﬁne", "4 fine"),
        (PLAIN, "“Don’t,” she said—'well-known'.", "don't she said well known"),
        (PLAIN, "<UNK>, [Door_Slam]!", "<UNK> [Door_Slam]"),
        (PLAIN, "3.5% of 1,000.", "3.5% of 1,000"),
        (PLAIN, "你好，世界。", "你好世界"),
        (PLAIN, "안녕,세상", "안녕 세상"),
        (PLAIN, "नमस्ते, दुनिया। می\u200cروم", "नमस्ते दुनिया می\u200cروم"),
    ],
)
def test_normalize(options, text, expected):
    assert normalize(text, NormalizeSettings(**options)) == expected


@settings(derandomize=True, deadline=None)
@given(st.text(), st.sampled_from([{}, PLAIN]))
def test_the_result_is_one_clean_line(text, options):
    result = normalize(text, NormalizeSettings(**options))
    assert result == " ".join(result.split())
    assert unicodedata.is_normalized("NFC", result)
