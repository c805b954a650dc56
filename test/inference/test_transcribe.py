"""`Recognizer` and `asrtk transcribe`, with models that have learned a language of tones."""

import io
import json
import subprocess
import sys
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
import pytest
import soundfile
import torch
from demo_speech import another_copy
from tiny_models import batch_of, random_examples, tiny_model
from tone_models import FRAMING, RATE, TOKENIZER, assert_timed, say, sentences, tone_model
from training_runs import TOKENS

from asr_toolkit import Recognizer
from asr_toolkit.cli import main
from asr_toolkit.errors import UserError
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.inference.token_marks import mark_tokens
from asr_toolkit.storage.model_file import ModelFile
from asr_toolkit.text.tokenizer import Tokenizer

TEXT = "bc a"


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tone_model(tmp_path)


def write(name, *lines, rate=RATE, **options):
    soundfile.write(name, say(*lines, rate=rate)[0], rate, **options)
    return name


@pytest.fixture
def transcribe(model, capsys):
    def run(*arguments, status=0):
        assert main(["transcribe", str(model), *arguments]) == status
        return capsys.readouterr()

    return run


def test_short_files_give_the_text_and_scores_of_recog(model, tmp_path):
    files = [write(f"u{number}.wav", text, "b") for number, text in enumerate(sentences(5))]
    (tmp_path / "wav.scp").write_text("".join(f"{file} {file}\n" for file in files))
    (tmp_path / "text").write_text("".join(f"{file} a\n" for file in files))
    TOKENIZER.save(tmp_path / "units.txt")
    assert main(["features", ".", "dump", "--n-mels=12"]) == 0
    assert main(["manifest", ".", "dump", "data.json", "--dict=units.txt"]) == 0
    paths = [f"--model={model}", "--recog-json=data.json", "--result-label=out.json"]
    assert main(["recog", *paths, "--nbest=2"]) == 0
    expected = json.loads((tmp_path / "out.json").read_text())["utts"]
    for file, result in zip(files, Recognizer.load(model, nbest=2).transcribe(files), strict=True):
        outputs = expected[file]["output"]
        assert (result.audio, result.text) == (file, outputs[0]["rec_text"])
        assert [each.text for each in result.nbest] == [each["rec_text"] for each in outputs]
        scores = [each["score"] for each in outputs]
        assert [each.score for each in result.nbest] == pytest.approx(scores, abs=1e-3)


@pytest.mark.parametrize("kind", ["hybrid", "ctc", "attention", "transducer"])
def test_every_kind_of_model_times_the_words_of_a_long_recording(tmp_path, kind):
    lines = sentences(8, seed=3)
    samples, truth = say(*lines)
    result = Recognizer.load(tone_model(tmp_path, kind)).transcribe(samples, sample_rate=RATE)
    assert [segment.text for segment in result.segments] == lines
    assert result.text == result.nbest[0].text == " ".join(lines)
    assert_timed(result.words, truth)
    assert all(0.2 < word.confidence <= 1 for word in result.words)


def test_without_ctc_a_token_is_where_the_decoder_attends():
    model, examples = tiny_model(sharpness=4, mtlalpha=0), random_examples((40, 3), (25, 2))
    batch = batch_of(examples)
    with torch.no_grad():
        attention = model.attention_weights(batch)
        encoded, lengths = model.encode(batch.features, batch.feature_lengths)
    found = mark_tokens(model, encoded, lengths, [example.labels for example in examples])
    for marks, weights in zip(found, attention, strict=True):
        tokens, frames = range(len(weights) - 1), range(weights.size(1))
        paths = combinations_with_replacement(frames, len(tokens))
        best = max(paths, key=lambda path: weights[list(tokens), list(path)].prod())
        assert tuple(marks.starts.astype(int)) == best


def test_a_sound_between_two_letters_has_less_confidence(model):
    recognizer, (clear, _) = Recognizer.load(model), say("a")
    [sure] = recognizer.transcribe(clear, RATE).words
    unsure = recognizer.transcribe((clear + say("b")[0]) / 2, RATE).words
    assert unsure[0].confidence < sure.confidence


def test_any_audio_gives_the_same_text(model):
    samples = say(TEXT, rate=44100)[0]
    stereo = np.stack([2 * samples, 0 * samples])
    audios = [
        write("with space.flac", TEXT, rate=48000),
        model.with_name(write("a.mp3", TEXT, rate=22050)),
        write("SPHERE.WAV", TEXT, format="NIST"),
        samples,
        (32767 * stereo.T).astype(np.int16),
        torch.from_numpy(stereo).requires_grad_(),
    ]
    results = Recognizer.load(model).transcribe(audios, sample_rate=44100)
    assert [result.text for result in results] == [TEXT] * len(audios)


def test_batch_mates_change_nothing(model):
    clips = [say("a")[0], say(" ".join(sentences(25)))[0], say(*sentences(220))[0], say("bc")[0]]
    together = Recognizer.load(model, search="greedy").transcribe(clips, RATE)
    one_by_one = Recognizer.load(model, search="greedy", batch_size=1)
    for clip, result in zip(clips, together, strict=True):
        alone = one_by_one.transcribe(clip, RATE)
        assert_timed(alone.words, [(w.word, w.start, w.end) for w in result.words], slack=0)
        assert alone.nbest[0].score == pytest.approx(result.nbest[0].score, abs=1e-2)


def test_silence_and_clips_too_short_for_speech_keep_their_places(transcribe):
    rng = np.random.default_rng(0)
    clips = {f"{size}.wav": rng.normal(0, 0.3, size) for size in (0, 1, 399, 640)}
    clips |= {"zeros.wav": np.zeros(RATE), "hiss.wav": rng.normal(0, 0.003, 30 * RATE)}
    clips["faint.mp3"] = rng.normal(0, 1e-5, 8 * RATE).cumsum() / 50
    for name, samples in clips.items():
        soundfile.write(name, samples, RATE)
    assert transcribe(*clips, "--minlenratio=0.1").out == "".join(f"{name}\t\n" for name in clips)


def test_txt_and_json(transcribe):
    assert transcribe(write("a.wav", TEXT)).out == TEXT + "\n"
    lines = transcribe("a.wav", write("b.wav", "b"), "--format", "json").out.splitlines()
    first, second = map(json.loads, lines)
    assert (first["audio"], first["text"], second["text"]) == ("a.wav", TEXT, "b")
    assert [list(word) for word in first["words"]] == [["word", "start", "end", "confidence"]] * 2


def test_bad_files_are_reported_and_the_others_done(transcribe, tmp_path):
    (tmp_path / "text.wav").write_text("not audio")
    soundfile.write("late.wav", np.r_[say(*sentences(60))[0], np.nan], RATE, "FLOAT")
    bad = ["missing.wav", "text.wav", "late.wav"]
    out, err = transcribe(write("a.wav", "a"), *bad, write("b.wav", "b"), status=1)
    assert out == "a.wav\ta\nb.wav\tb\n"
    assert all(f"error: {name}: " in err for name in bad)
    assert "3 of 5 files" in err


def test_a_path_is_never_a_command(transcribe, tmp_path):
    assert "no such audio file" in transcribe("touch ran |", status=1).err
    assert not (tmp_path / "ran").exists()
    assert transcribe(write("odd |", TEXT, format="WAV")).out == TEXT + "\n"


def test_files_of_one_name_are_kept_apart(transcribe, tmp_path):
    files = [write("a.wav", "a"), write("a.flac", "b")]
    rows = transcribe(*files, "--format=ctm").out.splitlines()
    assert [row.split()[0] for row in rows] == files
    assert "named a" in transcribe(*files, "--output-dir=out", status=1).err
    assert transcribe("a.wav", write("c.wav", "ac"), "--format=vtt", "--output-dir=out").out == ""
    assert (tmp_path / "out/c.vtt").read_text().split()[::4] == ["WEBVTT", "ac"]


def test_a_transcript_beside_its_audio_is_not_overwritten(transcribe, tmp_path):
    (tmp_path / "a.txt").write_text("mine")
    assert "true transcript" in transcribe(write("a.wav", "a"), "--output-dir=.", status=1).err
    assert (tmp_path / "a.txt").read_text() == "mine"


def test_alternatives_are_in_json_and_other_formats_say_so(transcribe, caplog):
    nbest = json.loads(transcribe(write("a.wav", TEXT), "--nbest=2", "--format=json").out)["nbest"]
    assert [each["text"] == TEXT for each in nbest] == [True, False]
    assert not caplog.text
    assert transcribe("a.wav", "--nbest=2").out == TEXT + "\n"
    assert "Only --format json" in caplog.text


@pytest.mark.parametrize(
    "architecture",
    [
        {"etype": "blstm"},
        {"etype": "blstmp", "subsample": "1_3", "mtlalpha": 0, "atype": "multi_head_loc"},
        {"etype": "deepspeech2", "conv_channels": 2, "mtlalpha": 1},
        {"decoder": "transducer", "joint_dim": 5, "mtlalpha": 0},
        {"decoder": "transducer", "joint_dim": 5},
    ],
)
def test_with_any_stride_and_characters_words_are_in_order_on_the_sound(
    tmp_path, architecture, monkeypatch
):
    monkeypatch.setattr("asr_toolkit.search.alignment.LINE_COST", 1000)  # it can't hear the text
    network, path = tiny_model(3, sharpness=2, **architecture), tmp_path / "random.asr"
    for weights in network.parameters():
        if weights.shape == (network.outputs,):
            weights.data[2] -= 9  # so that it hears more than spaces
    ModelFile(network, Tokenizer(TOKENS, "char"), FeatureSettings(n_mels=10), framing=FRAMING).save(
        path
    )
    samples, truth = say("ac b bc", edge=0.5)
    talkative = Recognizer.load(path, beam_size=2, penalty=9, ctc_weight=0)
    for result in (talkative.transcribe(samples, RATE), talkative.align(samples, "aa b cb", RATE)):
        assert [word.word for word in result.words] == result.text.split() != []
        times = [time for word in result.words for time in (word.start, word.end)]
        assert times == sorted(times)
        assert truth[0][1] - 0.08 <= times[0] < times[-1] <= truth[-1][2] + 0.08
    assert Recognizer.load(path, penalty=-999).transcribe(samples, RATE).words == []


def test_the_flags_for_cutting_are_used(transcribe):
    file = write("a.wav", "a", "b", "a")

    def segments(*flags):
        return len(json.loads(transcribe(file, "--format=json", *flags).out)["segments"])

    assert [segments(), segments("--always-whole=9"), segments("--sound-threshold=99")] == [3, 1, 0]
    assert segments("--always-whole=9", "--max-piece=2") == 3


def test_mistakes_in_python_are_named(model):
    with pytest.raises(UserError, match="Did you mean --beam-size"):
        Recognizer.load(model, beam_sise=3)
    with pytest.raises(UserError, match="must be 1 to"):
        Recognizer.load(model, beam_size=0)
    recognizer = Recognizer.load(model)
    for audio, cause in [(np.zeros(9), "sample_rate="), ([0.1], "not float"), ("x", "no such")]:
        with pytest.raises(UserError, match=cause):
            recognizer.transcribe(audio)


def test_a_model_without_feature_settings_is_refused(model, transcribe):
    replace(ModelFile.load(model), features=None).save(model)
    assert "features that were made elsewhere" in transcribe(write("a.wav", "a"), status=1).err


@pytest.mark.parametrize("seed", range(10))
def test_silence_gain_container_and_channels_change_no_text(model, seed):
    rng, lines = np.random.default_rng(seed), sentences(6, seed)
    copies = [another_copy(say(line, seed=seed)[0], rng) for line in lines]
    assert [result.text for result in Recognizer.load(model).transcribe(copies)] == lines


def test_bytes_open_files_and_standard_input_are_audio(model, tmp_path):
    data = (path := tmp_path / write("a.flac", TEXT)).read_bytes()
    with path.open("rb") as file:
        results = Recognizer.load(model).transcribe([data, io.BytesIO(data), file])
    assert [(result.audio, result.text) for result in results] == [(None, TEXT)] * 3
    command = [sys.executable, "-m", "asr_toolkit", "transcribe", model, "-", "--format=json"]
    result = json.loads(subprocess.check_output(command, input=data))
    assert (result["audio"], result["text"]) == ("-", TEXT)


def test_a_folder_stands_for_its_audio(model, transcribe, tmp_path):
    (tmp_path / "in/more").mkdir(parents=True)
    assert "holds no file" in transcribe("in", status=1).err
    write("in/a.wav", "a")
    assert transcribe("in").out == "in/a.wav\ta\n"
    write("in/more/a.FLAC", "b")
    (tmp_path / "in/notes.txt").write_text("not audio")
    assert [result.text for result in Recognizer.load(model).transcribe("in")] == ["a", "b"]
    transcribe("in", "--output-dir=out")
    assert [(tmp_path / f"out/{name}.txt").read_text() for name in ("a", "more/a")] == [
        "a\n",
        "b\n",
    ]


def test_a_name_with_a_tab_or_a_line_end_keeps_to_its_field(transcribe):
    assert transcribe(write("a\tb.wav", "a"), write("c\nd.wav", "b")).out.splitlines() == [
        "a\\tb.wav\ta",
        "c\\nd.wav\tb",
    ]


def test_phrases_come_as_a_list_or_a_file_and_for_one_call(model, tmp_path):
    samples = say("a")[0]
    (tmp_path / "phrases").write_text("a\n")

    def score(recognizer, **options):
        return recognizer.transcribe(samples, RATE, **options).nbest[0].score

    plain, listed = Recognizer.load(model), Recognizer.load(model, hotwords=["A"])
    assert score(listed) == score(Recognizer.load(model, hotwords="phrases")) > score(plain)
    assert score(plain, hotwords=["a"]) == score(listed)
    assert score(listed, hotwords=[]) == score(plain) < score(listed)
    for phrases, cause in [("a", "a list will do"), ([1], "list of phrases"), (["z"], "item 1")]:
        with pytest.raises(UserError, match=cause):
            score(plain, hotwords=phrases)
