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
        ({}, "\x1b[32mone\x1b[0m two\0\0\x1a", "one two"),
        ({"case": "upper"}, "a <unk> b [noise]", "A <unk> B [noise]"),
        ({"case": "lower-turkic"}, "IŞIK İyi", "ışık iyi"),
        ({"unicode_form": "NFKC"}, "４ ﬁne", "4 fine"),
        (PLAIN, "“Don’t,” she said—'well-known'.", "don't she said well known"),
        (PLAIN, "<UNK>, [Door_Slam]!", "<UNK> [Door_Slam]"),
        (PLAIN, "3.5% of 1,000.", "3.5% of 1,000"),
        (PLAIN, "你好，世界。", "你好世界"),
        (PLAIN, "ג׳ירפה אוכלת צ׳יפס.", "ג׳ירפה אוכלת צ׳יפס"),
        (PLAIN, "ד״ר קורא דו״ח", "ד״ר קורא דו״ח"),
        (PLAIN, 'ד"ר אמר "סנדוויץ\'"', "ד״ר אמר סנדוויץ׳"),
        (PLAIN, "O‘g‘il tog‘ tomon yo‘l oldi.", "o'g'il tog' tomon yo'l oldi"),
        (PLAIN, "‘Tog‘, bog‘ bor’, dedi", "tog' bog' bor dedi"),
        (PLAIN, "Oʻgʻil, tog'.", "oʻgʻil tog'"),
        (PLAIN, "İki ılık İçecek.", "iki ılık içecek"),
        (PLAIN, "‘O ka ‘ōlelo Hawai‘i", "'o ka 'ōlelo hawai'i"),
        (PLAIN, "o`g`il, don´t", "o'g'il don't"),
        (PLAIN, "Sil\u00adbe \u200fשלום", "silbe שלום"),
        (PLAIN, "Dit is 'n boek", "dit is 'n boek"),
        (PLAIN, "Er sagte ‚gut‘ und ging", "er sagte gut und ging"),
        (PLAIN, "'It's late,' he said. 'Go", "it's late he said go"),
        (PLAIN, "'a <unk> b', ([noise])", "a <unk> b [noise]"),
        (PLAIN, "Ինչո՞ւ ոչ։", "ինչու ոչ"),
        (PLAIN, "EU:n col·legi: Ja:Nej", "eu:n col·legi ja nej"),
        (PLAIN, "ẹ́'ẹ ٣٫٥", "ẹ́'ẹ ٣٫٥"),
        (PLAIN, "他说‘你好’。", "他说你好"),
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
