"""The published whisper-tiny and wav2vec2-base-960h, on a few clips of LibriSpeech."""

import os
from functools import cache
from pathlib import Path
from runpy import run_path

import numpy as np
import pytest
from language_references import arpa_text, random_ngrams
from other_sounds import RATE, other_sounds

from asr_toolkit import Recognizer
from asr_toolkit.errors import UserError
from asr_toolkit.inference.writers import WRITERS
from asr_toolkit.published.repository import repository

pytestmark = pytest.mark.slow
WHISPER, WAV2VEC2 = "openai/whisper-tiny", "facebook/wav2vec2-base-960h"


@pytest.fixture(scope="module")
def tool():
    pytest.importorskip("transformers")
    return run_path(str(Path(__file__).parents[2] / "tools/measure_published.py"))


@pytest.fixture(scope="module")
def speech(tool):
    """The three shortest clips, and their transcripts."""
    folder = Path(os.environ.get("ASRTK_TEST_DATA", "unset"), "LibriSpeech/dev-local")
    if not folder.is_dir():
        pytest.skip("needs LibriSpeech/dev-local under ASRTK_TEST_DATA")
    pairs = sorted(zip(*tool["read_clips"](folder), strict=True), key=lambda pair: len(pair[0]))
    return [list(side) for side in zip(*pairs[:3], strict=True)]


@cache
def recognizer(name, **settings):
    pytest.importorskip("transformers")
    try:
        return Recognizer.load(f"hf://{name}", **settings)
    except UserError as error:
        if "isn't in the cache" not in str(error):
            raise
        pytest.skip(str(error))


@pytest.mark.parametrize("name", [WHISPER, WAV2VEC2])
def test_greedy_text_is_transformers_even_beside_a_long_clip(name, tool, speech):
    clips = speech[0]
    results = recognizer(name, search="greedy").transcribe([*clips, np.concatenate(clips)], RATE)
    assert [each.text for each in results[:3]] == list(map(tool["their_recognizer"](name), clips))


def test_whisper_writes_nothing_on_other_sounds():
    sounds = other_sounds(0) | {"silence": np.zeros(5 * RATE)}
    results = recognizer(WHISPER).transcribe(list(sounds.values()), RATE)
    assert {name: r.text for name, r in zip(sounds, results, strict=True) if r.text} == {}


def test_whispers_tokens_are_transformers():
    ours, file = (
        recognizer(WHISPER)._searcher.tokenizer,
        repository(Path(f"hf://{WHISPER}")).file("tokenizer.json"),
    )
    theirs = pytest.importorskip("tokenizers").Tokenizer.from_file(str(file))
    for text in ("It's 12.5% dearer, isn't it?!", "東京へ行きます。", "नमस्ते Ελλάδα 🙂 Ɛyɛ"):
        expected = theirs.encode(f" {text}", add_special_tokens=False).ids
        assert [number - 1 for number in ours.encode(text)] == expected


def test_whispers_word_times_are_near_those_of_ctc(speech):
    audio, text = np.concatenate(speech[0]), "\n".join(speech[1])
    ctc = recognizer(WAV2VEC2, search="greedy").align(audio, text, RATE).words
    aligned = recognizer(WHISPER).align(audio, text, RATE).words
    assert [word.word for word in aligned] == text.split()
    middles = np.array([[(w.start + w.end) / 2 for w in words] for words in (ctc, aligned)])
    assert np.percentile(np.abs(middles[0] - middles[1]), 90) < 0.2


def test_a_long_recording_gets_its_words_times_and_subtitles(speech):
    gap, clips = np.zeros(14 * RATE, np.float32), speech[0]
    result = recognizer(WHISPER).transcribe(
        np.concatenate([x for c in clips for x in (c, gap)]), RATE
    )
    assert all(word in result.text for word in ("James", "Bride", "control of a committee"))
    starts = np.cumsum([0, *(len(clip) / RATE + 14 for clip in clips[:-1])])
    for segment, start, clip in zip(result.segments, starts, clips, strict=True):
        assert start - 0.1 < segment.words[0].start < start + 1
        assert -1 < segment.words[-1].end - start - len(clip) / RATE < 0.1
    assert WRITERS["srt"](result, "talk").count(" --> ") >= 3


def test_a_phrase_and_a_word_ngram_change_whispers_text(tool, speech, tmp_path):
    clip, text = speech[0][0], speech[1][0]
    plain = recognizer(WHISPER).transcribe(clip, RATE)
    assert plain.text.startswith("St. James")
    assert (
        recognizer(WHISPER).transcribe(clip, RATE, ["Saint James"]).text.count("Saint James") == 1
    )
    (tmp_path / "lm").write_text(arpa_text(random_ngrams(["<unk>", *set(text.split())], 1), 1))
    fused = recognizer(WHISPER, ngram_model=tmp_path / "lm").transcribe(clip, RATE)
    assert fused.nbest[0].score < plain.nbest[0].score
    assert tool["wer"]([text], [fused.text]) <= tool["wer"]([text], [plain.text])
