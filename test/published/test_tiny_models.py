"""Tiny random models in Hugging Face's layout, held to transformers. They need no network."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
import torch
from corpus_fixtures import tone
from demo_speech import RATE, clips, hiss, in_turn
from published_models import (
    FAMILY,
    WINDOW,
    byte_tokenizer,
    save_wav2vec2,
    save_whisper,
    transformers,
)
from safetensors.torch import load_file, save_file
from tiny_models import tiny_model
from training_runs import TOKENS

from asr_toolkit import Recognizer, load_model
from asr_toolkit.cli import main
from asr_toolkit.errors import UserError
from asr_toolkit.features.framing import Framing
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.inference.segmenter import Piece, Segmenter
from asr_toolkit.inference.settings import SegmentSettings
from asr_toolkit.inference.timestamps import spellings, timed_words
from asr_toolkit.inference.token_marks import mark_tokens
from asr_toolkit.models.batch import Batch, pad
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.models.initialization import initialize
from asr_toolkit.models.settings import ModelSettings
from asr_toolkit.published.loading import open_model
from asr_toolkit.search.beam import Hypothesis
from asr_toolkit.search.fusion import NO_FUSION
from asr_toolkit.search.inventions import without_loops
from asr_toolkit.search.recognize import search_encoded
from asr_toolkit.search.settings import SearchSettings
from asr_toolkit.storage import container
from asr_toolkit.storage.model_file import ModelFile
from asr_toolkit.text.tokenizer import Tokenizer

CPU = torch.device("cpu")
CLIPS = [samples[: 3 * RATE] for samples, _ in clips()[:3]]
LONG = in_turn([samples for samples, _ in clips()[:10]], 0.5)
COMMIT = "c" * 40
each_model = pytest.mark.parametrize("kind", ["whisper", "wav2vec2"])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    save_wav2vec2(folder / "wav2vec2")
    return folder, save_whisper(folder / "whisper")


@pytest.fixture(autouse=True)
def files(saved, tmp_path, monkeypatch):
    shutil.copytree(saved[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    soundfile.write("clip.wav", CLIPS[0], RATE, "FLOAT")


@pytest.fixture
def theirs(saved):
    return saved[1]


@pytest.fixture
def tokenizer():
    return open_model(Path("whisper")).tokenizer


def log_mel(samples):
    extractor = transformers.WhisperFeatureExtractor(chunk_length=WINDOW)
    return extractor(samples, sampling_rate=RATE, return_tensors="pt").input_features


def their_text(model, samples, **options):
    ids = model.generate(log_mel(samples), **options)[0].tolist()
    decoded = byte_tokenizer().decode([token for token in ids if token < model.config.eos_token_id])
    return " ".join(decoded.split())


def change(file, **values):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | values))


def batch_of(samples):
    labels = [np.arange(1, 3 + number) for number in range(len(samples))]
    return Batch(*pad(samples, CPU), *pad(labels, CPU))


# As transformers computes


@pytest.mark.parametrize("language", [None, "en", "fr"])
def test_whisper_gives_transformers_text(theirs, language):
    results = Recognizer.load("whisper", search="greedy", language=language).transcribe(CLIPS, RATE)
    expected = [their_text(theirs, clip, language=language, task="transcribe") for clip in CLIPS]
    assert [result.text for result in results] == expected
    assert all(expected)


def test_a_whisper_of_english_alone():
    theirs = save_whisper(Path("english"), multilingual=False)
    recognizer = Recognizer.load("english", search="greedy", language="en")
    assert recognizer.transcribe(CLIPS[0], RATE).text == their_text(theirs, CLIPS[0])
    with pytest.raises(UserError, match=r"no language fr.*code: en\.$"):
        Recognizer.load("english", language="fr")


@torch.no_grad()
def test_whisper_has_transformers_logits_and_attention(theirs):
    model, end, batch = load_model("whisper"), theirs.config.eos_token_id, batch_of(CLIPS[:1])
    model.set_language("fr")
    encoded, lengths = model.encode(batch.features, batch.feature_lengths)
    logits, (weights,) = model.decoder(encoded, lengths, batch.labels)
    eager = type(theirs).from_pretrained("whisper", attn_implementation="eager")
    ids = torch.tensor([[end + 1, end + 3, end + 6, end + 8, *(batch.labels[0] - 1).tolist()]])
    expected = eager(log_mel(CLIPS[0]), decoder_input_ids=ids, output_attentions=True)
    torch.testing.assert_close(
        logits[..., 1:], expected.logits[:, 3:, : end + 1], atol=1e-4, rtol=0
    )
    heads = [expected.cross_attentions[n][0, h, 3:, : lengths[0]] for n, h in ((0, 1), (1, 0))]
    mean = sum(head / head.sum(1, keepdim=True) for head in heads) / 2
    torch.testing.assert_close(weights[0, :, : lengths[0]], mean)


@torch.no_grad()
def test_a_beam_scores_as_teacher_forcing_does():
    model = load_model("whisper")
    model.decoder.suppressed.zero_()
    encoded, lengths = model.encode(*pad([CLIPS[0][:2000], *CLIPS[1:]], CPU))
    found = search_encoded(model, encoded, lengths, SearchSettings(beam_size=3, nbest=3), NO_FUSION)
    for row, nbest in enumerate(found):
        for best in nbest:
            labels = torch.tensor([[*best.tokens, *[model.decoder.eos] * (not best.capped)]])
            logits, _ = model.decoder(encoded[row, None], lengths[row, None], labels)
            total = logits.log_softmax(2).gather(2, labels[:, :, None]).sum()
            assert best.score == pytest.approx(float(total), abs=1e-3)


@pytest.mark.parametrize("kind", FAMILY)
@torch.no_grad()
def test_the_wav2vec2_family_is_transformers_alone_and_beside_a_long_clip(kind):
    theirs, processor = save_wav2vec2(Path("model"), kind)
    inputs = processor(CLIPS[0], sampling_rate=RATE, return_tensors="pt").input_values
    expected = theirs(inputs).logits[0].log_softmax(1)
    model = load_model("model")
    for others in ([], [LONG]):
        encoded, lengths = model.encode(*pad([CLIPS[0], *others], CPU))
        found = model.ctc(encoded)[0, : lengths[0], [1, 2, 3, 4, 5, 0]]
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    text = processor.decode(expected.argmax(1)).replace("[UNK]", "<unk>")
    results = Recognizer.load("model", search="greedy").transcribe([CLIPS[0], LONG], RATE)
    assert results[0].text.split() == text.split() != []


@pytest.mark.parametrize("real_lengths", [False, True])
@torch.no_grad()
def test_whisper_is_the_same_beside_a_long_clip(real_lengths):
    published = load_model("whisper")
    settings = ModelSettings(**published.settings.values | {"real_lengths": real_lengths})
    model = HybridModel(published.bins, published.outputs, settings).eval()
    model.load_state_dict(published.state_dict())
    short, long = CLIPS[0][:12_100], LONG[: WINDOW * RATE]
    alone, beside = (model(batch_of(some)).per_utterance[0] for some in ([short], [short, long]))
    assert float(alone) == pytest.approx(float(beside), abs=1e-4)
    assert model.encode(*pad([short], CPU))[0].size(1) == (38 if real_lengths else 50 * WINDOW)
    with pytest.raises(UserError, match="Whisper takes 4 s at most"):
        model(batch_of([LONG]))


# As ordinary parts


@each_model
def test_every_weight_learns_and_none_is_initialised(kind):
    model = load_model(kind).train()
    learning = [parameter for parameter in model.parameters() if parameter.requires_grad]
    gradients = torch.autograd.grad(model(batch_of(CLIPS)).per_utterance.sum(), learning)
    assert all(gradient.isfinite().all() for gradient in gradients)
    initialize(model, "espnet")
    for name, weights in load_model(kind).state_dict().items():
        assert torch.equal(weights, model.state_dict()[name]) != name.startswith("ctc."), name


@each_model
def test_a_packed_model_is_complete(kind):
    expected = Recognizer.load(kind).transcribe("clip.wav")
    assert main(["pack", kind, "model.asr"]) == 0
    shutil.rmtree(kind)
    assert Recognizer.load("model.asr").transcribe("clip.wav") == expected
    assert open_model(Path("model.asr")).origin == {"name": kind, "revision": None}


def test_the_prompt_is_kept_in_the_model_file_for_search_and_training():
    assert main(["pack", "whisper", "zh.asr", "--language", "zh"]) == 0
    assert main(["pack", "zh.asr", "again.asr"]) == 0

    def score(path, **settings):
        return Recognizer.load(path, **settings).transcribe("clip.wav").nbest[0].score

    scores = {code: score("whisper", language=code) for code in ("en", "fr", "zh", "auto")}
    assert score("again.asr") == scores["zh"] not in (scores["en"], scores["fr"])
    assert score("again.asr", language="auto") == scores["auto"]
    model, prompts = load_model("again.asr"), []
    model.decoder.network.embed_tokens.register_forward_hook(
        lambda _, ids, __: prompts.extend(ids[0].flatten().tolist())
    )
    model.train()(batch := batch_of(CLIPS[:1]))
    in_training, prompts[:] = prompts[:4], []
    encoded = model.eval().encode(batch.features, batch.feature_lengths)
    search_encoded(model, *encoded, SearchSettings("greedy"), NO_FUSION)
    end = model.decoder.eos - 1
    assert prompts[:4] == in_training == [end + 1, end + 4, end + 6, end + 8]


def test_other_models_gain_no_settings_and_import_no_transformers():
    features = FeatureSettings(n_mels=10)
    own = ModelFile(tiny_model(), Tokenizer(TOKENS), features, framing=Framing.guess(0, features))
    own.save(Path("own"))
    program = (
        "import sys; from asr_toolkit.cli import main; main(['pack', 'own', 'packed']); "
        "assert not {'transformers', 'huggingface_hub', 'regex'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    content = container.read(Path("packed"), "model")
    assert (content["origin"], content["framing"]["any_clip"]) == (None, False)
    for key in ("language", "published", "real_lengths"):
        assert key not in json.dumps(content)


@pytest.mark.parametrize("start", ["hf://a/b", "whisper", "model.asr"])
def test_training_refuses_to_start_from_one(start, capsys):
    assert main(["pack", "whisper", "model.asr"]) == 0
    train = ["train", "--train-json=a", "--valid-json=b", "--dict=c", "--outdir=d"]
    assert main([*train, "--init", start]) == 1
    assert f"training can't start from {start}: " in capsys.readouterr().err
    assert main([*train, "--etype", "whisper"]) == 1
    assert "flags can't choose them" in capsys.readouterr().err


def manifest(*flags):
    Path("data").mkdir()
    Path("data/wav.scp").write_text("u clip.wav\n")
    Path("data/text").write_text("u A B\n")
    Path("units.txt").write_text("<unk> 1\n")
    assert main(["features", "data", "dump", *flags]) == 0
    assert main(["manifest", "data", "dump", "data.json", "--dict=units.txt"]) == 0
    return ["--recog-json=data.json"]


@each_model
def test_recog_and_tune_take_audio_with_any_filterbank(kind):
    flags = [f"--model={kind}", *manifest("--filetype=sound", "--n-mels=23", "--frame-shift=20")]
    assert main(["recog", *flags, "--result-label=out.json"]) == 0
    (output,) = json.loads(Path("out.json").read_text())["utts"]["u"]["output"]
    assert output["rec_text"] == Recognizer.load(kind).transcribe("clip.wav").text
    assert main(["tune", *flags, "--beam-size=1", "--out=tuned.yaml"]) == 0


def test_recog_says_that_it_needs_audio(capsys):
    assert main(["recog", "--model=whisper", *manifest(), "--result-label=out.json"]) == 1
    assert "again with --filetype sound" in capsys.readouterr().err


# Pieces, silence and loops


@each_model
def test_a_clip_that_fits_goes_through_whole(kind):
    segmenter = Segmenter.of(open_model(Path(kind)), SegmentSettings())
    clip = np.concatenate([np.zeros(RATE), CLIPS[0][:RATE], hiss(1.5, 0.1), tone(0.333)])
    (piece,) = segmenter.cut_samples([clip := clip.astype(np.float32)])
    assert np.array_equal(piece.samples, clip)


def test_long_audio_fills_the_window_and_loses_no_speech():
    whisper = open_model(Path("whisper"))
    pieces = list(Segmenter.of(whisper, SegmentSettings(max_piece=300)).cut_samples([LONG]))
    assert max(len(piece.samples) for piece in pieces) <= WINDOW * RATE
    plain = replace(whisper, framing=replace(whisper.framing, any_clip=False))
    unfilled = list(Segmenter.of(plain, SegmentSettings()).cut_samples([LONG]))
    assert 1 < len(pieces) < len(unfilled)
    assert sum(p.sound.sum() for p in pieces) == sum(p.sound.sum() for p in unfilled)


@each_model
def test_silence_noise_and_tones_give_no_text(kind):
    sounds = [np.zeros(RATE), np.zeros(40 * RATE), hiss(3, 0.1), tone(3), np.pad(tone(0.3), RATE)]
    assert [result.text for result in Recognizer.load(kind).transcribe(sounds, RATE)] == [""] * 5


def test_doubtful_text_is_dropped_if_whisper_says_that_there_is_no_speech(monkeypatch):
    recognizer = Recognizer.load("whisper")
    for chance, has_text in ((0.5, True), (0.7, False)):
        monkeypatch.setattr(recognizer.model.decoder, "no_speech", Mock(return_value=chance))
        result = recognizer.transcribe("clip.wav")
        assert bool(result.text) == bool(result.words) == has_text


def test_a_loop_is_cut_and_counted_within_the_decoders_positions(caplog):
    save_whisper(Path("model"), positions=60)
    recognizer = Recognizer.load("model")
    suppressed = recognizer.model.decoder.suppressed
    suppressed.fill_(True)[:, byte_tokenizer().token_to_id("Ġone") + 1] = False
    assert recognizer.transcribe("clip.wav").text == "one"
    assert "clip.wav: 1 hypotheses repeated themselves, and were cut" in caplog.text
    recognizer.model.decoder.may_invent = False
    assert recognizer.transcribe("clip.wav").text.split() == ["one"] * 56


@pytest.mark.parametrize(
    ("tokens", "capped", "kept"),
    [
        ([7, *[1, 2, 3] * 20, 1, 2], True, [7, 1, 2, 3]),
        ([7, *[1, 2, 3] * 20, 8], False, [7, 1, 2, 3, 8]),
        ([*range(10, 30)] * 3, True, [*range(10, 30)]),
        ([*range(10, 30)] * 3, False, None),  # a refrain
        ([1, 2] * 12, False, None),  # a long number
    ],
)
def test_what_counts_as_a_loop(tokens, capped, kept):
    found = without_loops(Hypothesis(tuple(tokens), 0.0, capped))
    assert (list(found.tokens), found.looped) == (kept or tokens, bool(kept))


@each_model
def test_words_have_times_in_order(kind):
    result = Recognizer.load(kind, beam_size=2).transcribe(LONG, RATE)
    times = [time for word in result.words for time in (word.start, word.end)]
    assert times == sorted(times) and 0 <= times[0] < times[-1] <= result.duration
    assert "".join(word.word for word in result.words) == result.text.replace(" ", "")


def test_whispers_words_span_the_frames_that_they_attend_to_without_the_pauses(tokenizer):
    model, ids = load_model("whisper"), [byte_tokenizer().token_to_id("Ġone") + 1] * 3
    attended = torch.eye(4).repeat_interleave(torch.tensor([20, 50, 20, 10]), 1)
    model.decoder.forward = Mock(return_value=(torch.zeros(1, 4, model.outputs), [attended[None]]))
    (marks,) = mark_tokens(
        model, torch.zeros(1, 100, 16), torch.tensor([100]), [ids], own_text=True
    )
    sound = np.repeat([True, False, True, False], [44, 66, 70, 20])
    words = timed_words(spellings(ids, tokenizer), marks, Piece(0, 0.01, sound, sound), 2)
    times = [time for word in words for time in (word.start, word.end)]
    assert times == pytest.approx([0, 0.44, 1.1, 1.4, 1.4, 1.8], abs=0.03)


# Tokens of bytes


def test_shards_torch_files_half_precision_and_old_names_are_read():
    expected = {k: v.half().float() for k, v in load_model("wav2vec2").state_dict().items()}
    weights = load_file("wav2vec2/model.safetensors")
    Path("wav2vec2/model.safetensors").unlink()
    names = {}
    for name, tensor in weights.items():
        old = name.replace("parametrizations.weight.original0", "weight_g")
        old = old.replace("parametrizations.weight.original1", "weight_v")
        names[old] = f"{len(names)}.bin"
        torch.save({old: tensor.half()}, f"wav2vec2/{names[old]}")
    Path("wav2vec2/pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": names}))
    torch.testing.assert_close(load_model("wav2vec2").state_dict(), expected, atol=0, rtol=0)


class Mischief:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_no_code_of_a_model_is_run():
    Path("wav2vec2/own.py").write_text("import os; os.mkdir('ran')")
    named = {"attn_implementation": "a/kernel", "_attn_implementation": "a/kernel"}
    change("wav2vec2/config.json", auto_map={"AutoModel": "own.Model"}, **named)
    assert load_model("wav2vec2").encoder.network.config._attn_implementation == "sdpa"
    Path("wav2vec2/model.safetensors").unlink()
    torch.save({"weight": Mischief()}, "wav2vec2/pytorch_model.bin")
    with pytest.raises(UserError, match="holds more than weights"):
        load_model("wav2vec2")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("kind", "spoil", "message"),
    [
        ("whisper", lambda: change("config.json", model_type="bert"), "model_type is bert, and"),
        ("whisper", lambda: change("config.json", d_model=8), "don't fit its config.json"),
        ("whisper", lambda: change("config.json", d_model="wide"), "aren't as transformers writes"),
        ("whisper", lambda: Path("config.json").unlink(), "has no config.json"),
        ("whisper", lambda: Path("model.safetensors").write_text("cut"), "is damaged"),
        ("whisper", lambda: save_file({}, "model.safetensors"), "don't fit its config.json"),
        ("wav2vec2", lambda: change("config.json", architectures=["HubertModel"]), "no CTC head"),
        ("wav2vec2", lambda: change("config.json", add_adapter=True), "sets add_adapter"),
    ],
)
def test_a_faulty_folder_gets_one_line(kind, spoil, message, monkeypatch, capsys):
    with monkeypatch.context() as inside:
        inside.chdir(kind)
        spoil()
    assert main(["transcribe", kind, "clip.wav"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith(f"asrtk: error: {kind}: ") and message in line


@pytest.mark.parametrize(
    ("name", "library"), [("whisper", "transformers"), ("hf://a/b", "huggingface_hub")]
)
def test_a_missing_extra_is_named(name, library, monkeypatch):
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(UserError, match=f"need {library}, from the toolkit's `pretrained` extra"):
        load_model(name)


@pytest.fixture
def offline(monkeypatch):
    """With the tiny Whisper in the cache."""
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path("cache").resolve()))
    shutil.copytree("whisper", f"cache/models--own--tiny/snapshots/{COMMIT}")
    Path("cache/models--own--tiny/refs").mkdir()
    Path("cache/models--own--tiny/refs/main").write_text(COMMIT)


@pytest.mark.parametrize("revision", ["", "@main", f"@{COMMIT}"])
def test_a_cached_model_works_offline_and_its_revision_is_recorded(offline, revision):
    assert main(["pack", f"hf://own/tiny{revision}", "model.asr"]) == 0
    assert open_model(Path("model.asr")).origin == {"name": "hf://own/tiny", "revision": COMMIT}


def test_what_the_hub_does_not_give_gets_one_line(offline, monkeypatch):
    import httpx2
    import huggingface_hub as hub

    with pytest.raises(
        UserError, match=r"^hf://own/other: config.json isn't in the cache.*network"
    ):
        load_model("hf://own/other")
    with pytest.raises(UserError, match="no such model"):
        load_model("hf://a/b/c")
    response = httpx2.Response(404, request=httpx2.Request("HEAD", "http://127.0.0.1/"))
    for error, message in {
        hub.errors.RepositoryNotFoundError: "no such model",
        hub.errors.RevisionNotFoundError: "no revision v2",
        hub.errors.HfHubHTTPError: "didn't give it",
    }.items():
        monkeypatch.setattr(hub, "model_info", Mock(side_effect=error("", response=response)))
        with pytest.raises(UserError, match=message):
            load_model("hf://own/other@v2")
    monkeypatch.setattr(hub, "model_info", Mock(return_value=Mock(siblings=[])))
    with pytest.raises(UserError, match=r"has no config\.json"):
        load_model("hf://own/other")
