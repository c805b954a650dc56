"""`asrtk import-espnet`, on files laid out as ESPnet's. Real ones: `test_against_espnet.py`."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
import torch
from corpus_fixtures import write_tone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch import nn
from training_runs import write_manifest

from asr_toolkit.cli import main
from asr_toolkit.errors import UserError
from asr_toolkit.espnet.checkpoint import read_weights
from asr_toolkit.features.cmvn import stats_of, write_stats
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.storage.lm_file import LmFile
from asr_toolkit.storage.model_file import ModelFile

BINS = 8
TOKENS = ["<blank>", "<unk>", "<space>", "a", "é", "<eos>"]
# With no atype, which then is ESPnet's default and not ours.
ARGUMENTS = {"etype": "lstm", "elayers": 1, "eunits": 3, "eprojs": 4, "adim": 5, "dunits": 2}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)


def weights_of(parts):
    return {
        f"{prefix}.{name}": value
        for prefix, part in parts.items()
        for name, value in part.state_dict().items()
    }


def write_model(tokens=TOKENS, **arguments):
    attention = nn.ModuleDict({"mlp_enc": nn.Linear(4, 5), "mlp_dec": nn.Linear(2, 5)})
    parts = {
        "enc.enc.0.nbrnn": nn.LSTM(BINS, 3),
        "enc.enc.0.l_last": nn.Linear(3, 4),
        "ctc.ctc_lo": nn.Linear(4, len(tokens)),
        "att.0": attention,
        "dec.att.0": attention,
        "dec.embed": nn.Embedding(len(tokens), 2),
        "dec.decoder.0": nn.LSTMCell(6, 2),
        "dec.output": nn.Linear(2, len(tokens)),
    }
    config = [BINS, len(tokens), ARGUMENTS | {"char_list": tokens} | arguments]
    Path("model.json").write_text(json.dumps(config, ensure_ascii=False), encoding="utf-8")
    torch.save(weights := weights_of(parts), "model.best")
    return weights


def write_lm(units, **arguments):
    tokens = ["<blank>", *units, "<eos>"]
    parts = {
        "predictor.embed": nn.Embedding(len(tokens), 3),
        "predictor.rnn.0": nn.LSTMCell(3, 3),
        "predictor.lo": nn.Linear(3, len(tokens)),
    }
    ids = {token: number for number, token in enumerate(tokens)}
    config = {"layer": 1, "unit": 3, "char_list_dict": ids} | arguments
    Path("model.json").write_text(json.dumps(config, sort_keys=True))
    torch.save(weights := weights_of(parts), "model.best")
    return weights


def imported(*flags, kind=ModelFile):
    assert main(["import-espnet", "model.best", "out", *flags]) == 0
    return kind.load(Path("out"))


@pytest.fixture
def refusal(capsys):
    def run(*flags):
        assert main(["import-espnet", "model.best", "out", *flags]) == 1
        assert not Path("out").exists()
        return capsys.readouterr().err

    return run


def test_a_model_keeps_its_weights_and_takes_normalised_features(caplog):
    weights, file = write_model(), imported()
    assert (file.model.settings.decoder.atype, file.features) == ("dot", None)
    assert file.tokenizer.tokens == TOKENS
    assert file.tokenizer.decode([3, 2, 4]) == "a é"
    assert file.model.decoder.attention.query.bias.equal(weights["att.0.mlp_dec.bias"])
    features = torch.randn(1, 5, BINS)
    assert file.model.frontend(features, torch.tensor([5]))[0].equal(features)
    assert "already normalised" in caplog.text


@pytest.mark.parametrize("is_archive", [True, False], ids=["zip", "before torch 1.6"])
def test_a_snapshot_with_its_trainers_arrays(is_archive):
    weights = write_model()
    trainer = {"iteration": np.asarray(3), "best": np.asarray(None), "time": np.float64(2)}
    snapshot = {"trainer": trainer, "model": weights, "optimizer": {"state": {}}}
    torch.save(snapshot, "model.best", _use_new_zipfile_serialization=is_archive)
    assert imported().model.ctc.output.weight.equal(weights["ctc.ctc_lo.weight"])


def test_the_old_format_keeps_shared_and_strided_weights_and_notices_any_cut():
    rows = torch.arange(12.0).view(3, 4)
    weights = {"turned": rows.t(), "part": rows[1:, ::2], "none": torch.ones(0)}
    weights |= {"half": rows.half(), "learnt": torch.nn.Parameter(rows.double())}
    torch.save(weights, path := Path("model.best"), _use_new_zipfile_serialization=False)
    torch.testing.assert_close(read_weights(path), weights, check_dtype=False, rtol=0, atol=0)
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(UserError, match="is damaged"):
            read_weights(path)


@pytest.mark.parametrize(("mtlalpha", "heads"), [(0, (False, True)), (1.0, (True, False))])
def test_a_head_that_was_not_trained_is_left_out(mtlalpha, heads):
    write_model(mtlalpha=mtlalpha, aconv_chans=-1)
    model = imported().model
    assert (model.ctc is not None, model.decoder is not None) == heads


def test_cmvn_and_feature_settings_make_a_model_for_raw_audio(refusal):
    write_model()
    raw = np.random.default_rng(0).normal(5, 3, (50, BINS))
    write_stats(Path("cmvn.ark"), stats_of(raw))
    write_stats(Path("other.ark"), stats_of(raw[:, :3]))
    assert "other.ark has 3 values a frame" in refusal("--cmvn=other.ark")
    assert "pitch" in refusal(f"--n-mels={BINS - 3}")
    assert "takes 8 values a frame, not 80" in refusal("--sample-rate=8000")
    file = imported("--cmvn=cmvn.ark", f"--num-mel-bins={BINS}", "--sample-frequency=8000")
    assert file.features == FeatureSettings(sample_rate=8000, n_mels=BINS)
    normalised = file.model.frontend(torch.from_numpy(raw)[None], torch.tensor([50]))[0][0]
    np.testing.assert_allclose(normalised, (raw - raw.mean(0)) / raw.std(0), atol=1e-5)


def test_what_may_spoil_the_features_is_pointed_out(caplog):
    write_model(preprocess_conf="conf/fbank.yaml")
    imported(f"--n-mels={BINS}")
    assert "conf/fbank.yaml" in caplog.text and "Without --cmvn" in caplog.text


RAW = np.random.default_rng(0).normal(12, 3.5, (200, BINS))
ONCE = (RAW - RAW.mean(0)) / RAW.std(0)
PADDED = np.concatenate([RAW, np.full((2000, BINS), -15.94)])


@pytest.mark.parametrize(
    ("cmvn", "features", "message"),
    [
        (None, ONCE, ""),
        (None, ONCE - 2.5, ""),  # a quiet recording
        (None, (PADDED - 12) / 3.5, ""),
        (None, RAW, "takes normalised ones"),
        (None, RAW - RAW.mean(0), "takes normalised ones"),
        (None, (ONCE - 12) / 3.5, "exactly once"),
        ("cmvn.ark", RAW, ""),
        ("cmvn.ark", RAW - 12, ""),
        ("cmvn.ark", PADDED, ""),
        ("cmvn.ark", ONCE, "seem normalised already"),
        ("none", RAW, ""),
    ],
)
def test_features_are_normalised_exactly_once(capsys, cmvn, features, message):
    write_model()
    write_stats(Path("cmvn.ark"), stats_of(RAW))
    imported(*[f"--cmvn={cmvn}"] * bool(cmvn))
    write_manifest(Path("data.json"), {"u": (features.astype(np.float32), [3])})
    flags = ["--model=out", "--recog-json=data.json", "--result-label=r.json", "--search=greedy"]
    assert main(["recog", *flags]) == bool(message)
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("is_recorded", [True, False], ids=["today's file", "that of 0.2.0"])
def test_audio_needs_the_statistics(capsys, is_recorded):
    write_model()
    write_tone(Path("a.wav"))
    imported(f"--n-mels={BINS}")
    if not is_recorded:
        shutil.copy(Path(__file__).with_name("version1") / "imported", "out")
    assert main(["transcribe", "out", "a.wav"]) == 1
    assert "import it again with --cmvn" in capsys.readouterr().err
    imported(f"--n-mels={BINS}", "--cmvn=none")
    assert main(["transcribe", "out", "a.wav", "--search=greedy"]) == 0


def test_whole_words_get_their_spaces():
    write_model(["<blank>", "<unk>", "yes", "no", "<eos>"])
    assert imported().tokenizer.decode([2, 3]) == "yes no"
    assert imported("--unit=char").tokenizer.decode([2, 3]) == "yesno"


def test_a_sentencepiece_model_cuts_text_as_it_did_for_espnet(refusal):
    text, proto = ["the cat sat on the mat", "that hat has a cost"], io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text),
        model_writer=proto,
        vocab_size=25,
        model_type="bpe",
        minloglevel=2,
    )
    Path("bpe.model").write_bytes(proto.getvalue())
    pieces = sentencepiece.SentencePieceProcessor("bpe.model").encode(text, out_type=str)
    write_model(["<blank>", "<unk>", "yes", "no", "<eos>"])
    assert "lacks the dictionary's yes, no" in refusal("--subword-model=bpe.model")
    assert "not a SentencePiece model" in refusal("--subword-model=model.json")
    write_model(["<blank>", "<unk>", *sorted({*pieces[0], *pieces[1]}), "<eos>"])
    tokenizer = imported("--subword-model=bpe.model").tokenizer
    assert tokenizer.unit == "unigram"
    assert [[tokenizer.tokens[n] for n in tokenizer.encode(line)] for line in text] == pieces


@pytest.mark.parametrize(
    ("units", "flags", "unit"),
    [
        (["<unk>", "THE", "A", "CAT"], [], "word"),
        (["<unk>", "<space>", "AH", "EY"], [], "bare"),
        (["<unk>", "▁THE", "ING"], [], "bare"),
        (["<unk>", "<noise>", "[laugh]", "我", "用"], [], "bare"),
        (["<unk>", "我", "用"], ["--unit=word"], "word"),
        (["<unk>", "AH", "EY"], ["--unit=char"], "char"),
    ],
)
def test_a_language_model_and_its_unit(units, flags, unit):
    weights, file = write_lm(units), imported(*flags, kind=LmFile)
    assert (file.tokenizer.unit, file.tokenizer.tokens[1:-1]) == (unit, units)
    assert file.model.rnn.weight_hh_l0.equal(weights["predictor.rnn.0.weight_hh"])


def test_weights_that_differ_are_not_tied():
    weights = write_lm(["a"], tie_weights=1)
    assert imported(kind=LmFile).model.embedding.weight.equal(weights["predictor.embed.weight"])


def test_language_models_that_are_refused(refusal):
    write_lm(["a"])
    assert "no use for --cmvn" in refusal("--cmvn=cmvn.ark")
    assert "no use for --n-mels" in refusal("--n-mels=80")
    write_lm(["a"], model_module="transformer")
    assert "the model is transformer" in refusal()
    write_lm(["a", "b", "a"])
    assert "no id left out" in refusal()


class WritesMarker:
    def __reduce__(self):
        return open, ("marker", "w")


@pytest.mark.parametrize("is_archive", [True, False])
def test_no_code_from_the_file_runs(refusal, is_archive, monkeypatch):
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # as ESPnet's users have it
    snapshot = {"trainer": WritesMarker(), "model": write_model()}
    torch.save(snapshot, "model.best", _use_new_zipfile_serialization=is_archive)
    assert "open to be run" in refusal()
    assert not Path("marker").exists()
    torch.load("model.best", weights_only=False)["trainer"].close()
    assert Path("marker").exists()  # so a careless load would have been seen


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model_module": "espnet.nets.pytorch_backend.e2e_asr_transformer:E2E"}, "transformer"),
        ({"model_module": "espnet.nets.pytorch_backend.e2e_asr_transducer:E2E"}, "transducer"),
        ({"backend": "chainer"}, "Chainer"),
        ({"num_encs": 2}, "several encoders"),
        ({"num_spkrs": 2}, "several speakers"),
        ({"use_frontend": True}, "frontend"),
        ({"etype": "lstmp", "subsample": "2_1"}, "subsample 2_1"),
        ({"etype": "conformer", "eprojs": 8}, "etype conformer"),
        ({"atype": "forward"}, "atype: invalid choice"),
        ({"eunits": 10**12}, "eunits: must be at most"),
        ({"elayers": 10**6}, "too few weights for elayers"),
        ({"eunits": 10**6}, "enc.enc.0.nbrnn.weight_ih_l0 is [12, 8], where [4000000, 8] is due"),
        ({"dlayers": 2}, "no weights for decoder.cells.1"),
        ({"char_list": None}, "dictionary"),
    ],
    ids=str,
)
def test_a_model_that_cant_be_converted_is_named(refusal, arguments, message):
    write_model(**arguments)
    error = refusal()
    assert message in error and "model.json" in error


def test_checkpoints_that_are_refused(refusal):
    weights, path = write_model(), Path("model.best")
    whole = path.read_bytes()
    middle = whole.index(weights["ctc.ctc_lo.weight"].numpy().tobytes())
    for damaged in (b"", whole[:-200], whole[:middle] + b"flip" + whole[middle + 4 :]):
        path.write_bytes(damaged)
        assert "model.best is damaged" in refusal()
    with path.open("wb") as stream:
        np.savez(stream, W=np.zeros(3))
    assert "Chainer" in refusal()
    for content, message in [
        (weights | {"enc.extra.weight": torch.ones(1)}, "unknown: enc.extra.weight"),
        (weights | {"ctc.ctc_lo.bias": torch.full((6,), torch.nan)}, "NaN"),
        ([1, 2], "no model's weights"),
        ({"format": "asr_toolkit.model"}, "needs no importing"),
    ]:
        torch.save(content, path)
        assert message in refusal()


def test_a_file_of_ours_needs_no_importing(refusal):
    write_model()
    imported()
    Path("out").replace("model.best")
    assert "needs no importing" in refusal()


def test_finding_the_configuration(refusal):
    assert "model.best is not a file" in refusal()
    write_model()
    # As an editor on Windows would save it.
    Path("moved.json").write_bytes(b"\xef\xbb\xbf" + Path("model.json").read_bytes() + b"\r\n")
    Path("model.json").unlink()
    assert "--model-conf" in refusal()
    Path("config.yaml").touch()
    assert "ESPnet2" in refusal()
    assert imported("--model-conf=moved.json").tokenizer.tokens == TOKENS


def test_the_checkpoint_is_never_overwritten():
    write_model()
    before = Path("model.best").read_bytes()
    assert main(["import-espnet", "model.best", "./model.best"]) == 1
    assert Path("model.best").read_bytes() == before


@settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    st.sampled_from([*ARGUMENTS, "atype", "subsample", "mtlalpha", "model_module", "char_list"]),
    st.recursive(st.none() | st.integers() | st.floats() | st.text(max_size=5), st.lists),
)
def test_any_value_in_model_json_converts_or_is_refused(name, value):
    write_model(**{name: value})
    assert main(["import-espnet", "model.best", "out"]) in (0, 1)
