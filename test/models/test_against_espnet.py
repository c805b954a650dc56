"""ESPnet's models, imported, give ESPnet's numbers."""

import json
import os
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from tiny_models import recognize
from training_runs import Dump, utterances

from asr_toolkit import load_model
from asr_toolkit.cli import main
from asr_toolkit.models.batch import Batch
from asr_toolkit.models.encoders.settings import RECURRENT_ENCODERS
from asr_toolkit.models.heads.settings import ATTENTION_TYPES
from asr_toolkit.search.settings import SearchSettings
from asr_toolkit.storage.lm_file import LmFile

PEER = os.environ.get("ASRTK_TEST_PEER")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not PEER, reason="ASRTK_TEST_PEER names no environment with ESPnet"),
]

SIZES = {"etype": "blstmp", "elayers": 3, "eunits": 8, "eprojs": 9, "subsample": "1_2_2_1"}
SIZES |= {"atype": "location", "adim": 7, "aconv_chans": 3, "aconv_filts": 5, "aheads": 3}
SIZES |= {"awin": 3, "dunits": 10}
RECOGNIZERS = {
    **{etype: {"etype": etype} for etype in RECURRENT_ENCODERS},
    **{atype: {"atype": atype} for atype in ATTENTION_TYPES},
    "gru_decoder": {"dtype": "gru", "dlayers": 2, "context_residual": True},
    "deep_decoder": {"dlayers": 2},
    "no_ctc": {"mtlalpha": 0.0},
}
LMS = {
    "lm_lstm": ["default", "--unit=6", "--embed-unit=4"],
    "lm_gru": ["default", "--unit=6", "--type=gru", "--layer=3"],
    "lm_tied": ["default", "--unit=6", "--tie-weights=true", "--layer=1"],
    "lm_sequential": ["seq_rnn", "--unit=6"],
}

COMMON = ["--backend=pytorch", "--ngpu=0"]
TRAIN = [
    *("--train-json=train.json", "--valid-json=valid.json", "--dict=units.txt", "--outdir=asr"),
    *(f"--{name.replace('_', '-')}={value}" for name, value in SIZES.items() if name != "etype"),
    *("--etype=vggblstmp", "--elayers=1", "--eunits=16", "--eprojs=16", "--dunits=16"),
    # Enough to learn that blank never comes. Until then ESPnet wastes a candidate on it.
    *("--eps=1e-5", "--batch-size=2", "--epochs=3"),
    *("--num-save-attention=0", "--num-save-ctc=0"),
]
LM_TRAIN = [
    "--train-label=lm.txt",
    "--valid-label=lm.txt",
    "--unit=8",
    "--batchsize=2",
    "--epoch=2",
]
SEARCH = ["--beam-size=3", "--nbest=3", "--ctc-weight=0.4", "--penalty=0.2", "--lm-weight=0.7"]
TRAINED = ["asr/model.acc.best", "asr/snapshot.ep.2"]
DECODES = [
    ("asr/model.acc.best", None),
    ("asr/snapshot.ep.2", None),
    ("asr/model.acc.best", "lm/rnnlm.model.best"),
    ("asr/snapshot.ep.2", "lm/snapshot.ep.1"),
]


def recog_flags(model, lm, result):
    files = [f"--model={model}", "--recog-json=valid.json", f"--result-label={result}"]
    return [*COMMON, *files, *SEARCH, "--batchsize=0", *([f"--rnnlm={lm}"] if lm else [])]


@pytest.fixture(scope="module")
def espnet(tmp_path_factory):
    """The folder in which ESPnet made, trained and ran its models."""
    folder = tmp_path_factory.mktemp("espnet")
    Dump.make(folder, utterances(range(30, 70)), utterances([33, 47, 52, 60], seed=1))
    (folder / "lm.txt").write_text("a b <space> c\nc c a\nb\na a <space> b\n" * 4)
    (folder / "words.txt").write_text("<unk> 1\nab 2\ncca 3\nb 4\naa 5\n")
    words = ["--dict=words.txt", "--outdir=word_lm", "--epoch=1"]
    for outdir in ("lm", "word_lm"):
        (folder / outdir).mkdir()
    work = {
        "recognizers": {name: SIZES | case for name, case in RECOGNIZERS.items()},
        "lms": LMS,
        "commands": [
            ["asr_train", *COMMON, *TRAIN],
            ["lm_train", *COMMON, *LM_TRAIN, "--dict=units.txt", "--outdir=lm"],
            ["lm_train", *COMMON, *LM_TRAIN, *words],
            *(["asr_recog", *recog_flags(*pair, f"{n}.json")] for n, pair in enumerate(DECODES)),
        ],
        "trained": TRAINED,
    }
    (folder / "work.json").write_text(json.dumps(work))
    script = Path(__file__).with_name("espnet_reference.py")
    # ESPnet can't read its own snapshots otherwise. Our side runs without this.
    trusting = os.environ | {"TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
    subprocess.run([f"{PEER}/bin/python", "-Wignore", script, folder], check=True, env=trusting)
    return folder


def imported(checkpoint):
    out = Path(f"{checkpoint}.imported")
    assert main(["import-espnet", str(checkpoint), str(out)]) == 0
    return out


@torch.no_grad()
def assert_same_function(model, theirs):
    batch = Batch(theirs["features"], torch.tensor([57]), theirs["labels"], torch.tensor([4]))
    encoded, lengths = model.encode(batch.features, batch.feature_lengths)
    torch.testing.assert_close(encoded, theirs["encoded"], rtol=0, atol=1e-4)
    logits, _ = model.decoder(encoded, lengths, batch.labels)
    torch.testing.assert_close(logits[0], theirs["logits"], rtol=0, atol=1e-4)
    figures = {name: float(total) / count for name, (total, count) in model(batch).figures.items()}
    if theirs["loss_ctc"] is None:
        assert "loss_ctc" not in figures
    else:
        assert figures["loss_ctc"] == pytest.approx(float(theirs["loss_ctc"]), abs=1e-4)
    assert figures["acc"] == pytest.approx(theirs["acc"])
    # ESPnet averages over the 4 labels and the end, then multiplies by the labels alone.
    assert figures["loss_att"] * 4 / 5 == pytest.approx(float(theirs["loss_att"]), abs=1e-4)


@pytest.mark.parametrize("name", RECOGNIZERS)
def test_each_kind_of_recognizer(espnet, name):
    model = load_model(imported(espnet / name / "model.best"))
    theirs = torch.load(espnet / name / "computed.pt")
    assert_same_function(model, theirs)

    settings = SearchSettings(beam_size=4, nbest=3, ctc_weight=0.3, penalty=0.1)
    (found,) = recognize(model, [theirs["features"][0].numpy()], settings)
    # At the length limit, ESPnet appends an end even to a hypothesis that has one.
    best = [([t for t in ids if t != model.outputs - 1], score) for ids, score in theirs["found"]]
    if best[0][1] < -1e9:  # ESPnet goes on adding tokens that CTC has no frames left for
        tokens = best[0][0]
        while len(tokens) + sum(a == b for a, b in pairwise(tokens)) > theirs["encoded"].size(1):
            tokens.pop()
        assert (list(found[0].tokens), found[0].capped) == (tokens, True)
        return
    expected = [(tokens, pytest.approx(score, abs=1e-3)) for tokens, score in best]
    assert [(list(one.tokens), one.score) for one in found] == expected


@pytest.mark.parametrize("name", LMS)
def test_each_kind_of_language_model(espnet, name):
    model = LmFile.load(imported(espnet / name / "model.best")).model
    theirs = torch.load(espnet / name / "computed.pt")
    log_probs = model.predict(model.rnn(model.embedding(theirs["tokens"][:, None]))[0])[:, 0]
    torch.testing.assert_close(log_probs, theirs["log_probs"], rtol=0, atol=1e-5)
    assert (model.output.weight is model.embedding.weight) == (name == "lm_tied")


@pytest.mark.parametrize("checkpoint", TRAINED)
def test_a_model_that_espnet_trained(espnet, checkpoint):
    model = load_model(imported(espnet / checkpoint))
    assert_same_function(model, torch.load(espnet / f"{checkpoint}.computed.pt"))


def test_a_word_lm_that_espnet_trained_is_known_as_one(espnet):
    tokenizer = LmFile.load(imported(espnet / "word_lm/rnnlm.model.best")).tokenizer
    assert (tokenizer.unit, tokenizer.encode("cca ab zz")) == ("word", [3, 2, 1])


def hypotheses(path):
    return {
        (name, rank): (output["rec_token"].replace("<eos>", "").split(), output["score"])
        for name, entry in json.loads(Path(path).read_text())["utts"].items()
        for rank, output in enumerate(entry["output"])
    }


@pytest.mark.parametrize("number", range(len(DECODES)), ids=map(str, DECODES))
def test_recog_gives_espnets_hypotheses_and_scores(espnet, number, monkeypatch):
    monkeypatch.chdir(espnet)
    model, lm = DECODES[number]
    assert main(["recog", *recog_flags(imported(model), lm and imported(lm), "ours.json")]) == 0
    theirs = hypotheses(f"{number}.json")
    assert len(theirs) == 12 and any(tokens for tokens, _ in theirs.values())
    assert hypotheses("ours.json") == {
        key: (tokens, pytest.approx(score, abs=1e-4)) for key, (tokens, score) in theirs.items()
    }
