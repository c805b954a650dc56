import gzip
import math

import pytest
import torch
from training_runs import EXACT, Dump, TextDump, contents, distance, log_of, saved

from asr_toolkit.batching.sentences import MAX_TOKENS
from asr_toolkit.cli import main

TEXT = "ab c\nb\ncab ba\nc c a\nbca\naa\nb ab\n"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lm")
    assert TextDump.make(folder / "text", TEXT).train_here(folder / "plain", *EXACT) == 0
    return folder / "plain"


@torch.no_grad()
def test_perplexity_equals_that_of_one_token_at_a_time(trained):
    lm, total, count = saved(trained), 0.0, 0
    for sentence in ("ab", "c ba"):
        state, last = None, lm.model.eos
        for token in [*lm.tokenizer.encode(sentence), lm.model.eos]:
            signal, state = lm.model.rnn(lm.model.embedding(torch.tensor([[last]])), state)
            total, count, last = total - lm.model.predict(signal)[0, 0, token], count + 1, token
    assert count == 8
    expected = pytest.approx(math.exp(total / count))
    assert log_of(trained)[-1]["validation/main/perplexity"] == expected


def test_text_in_any_form_gives_the_same_model(trained, tmp_path):
    start = "ab c\nb\n"
    text, rest = TextDump.make(tmp_path, start), TEXT.removeprefix(start)
    untidy = "\ufeff" + rest.upper().replace(" ", ",\t").replace("\n", "!\r\n\r\n")
    (tmp_path / "more.gz").write_bytes(gzip.compress(untidy.encode()))
    (tmp_path / "data").mkdir()
    (tmp_path / "data/text").write_text(
        "".join(f"u{n} {s}\n" for n, s in enumerate(rest.split("\n")))
    )
    (tmp_path / "data/wav.scp").touch()
    tokens = (" ".join(line).replace("   ", " <space> ") for line in TEXT.splitlines())
    (tmp_path / "tokens").write_text("\n".join(tokens))
    forms = {
        "gz": [f"--train-text={tmp_path}/more.gz", "--case=lower", "--punctuation=remove"],
        "directory": [f"--train-text={tmp_path}/data"],
        "table": [f"--train-text={tmp_path}/data/text"],
        "espnet": [f"--train-label={tmp_path}/tokens"],
    }
    for name, flags in forms.items():
        assert text.train_here(tmp_path / f"out-{name}", *EXACT, *flags) == 0
        assert distance(tmp_path / f"out-{name}", trained) == 0


def test_a_word_model_keeps_the_commonest_words(tmp_path, out):
    text = TextDump.make(tmp_path, "to be or not to be\nto me\nor\n", "to be\n")
    assert text.train_here(out, "--vocabsize=3") == 0
    tokenizer = saved(out, "rnnlm.model.best").tokenizer
    assert (tokenizer.unit, tokenizer.tokens[1:-1]) == ("word", ["<unk>", "be", "or", "to"])


def test_a_model_on_espnets_word_list_is_one_on_words(tmp_path, out):
    text = TextDump.make(tmp_path / "text", "ab cab\nba\n", "ab\n")
    (text.folder / "units.txt").rename(tmp_path / "characters.txt")
    (text.folder / "units.txt").write_text("<unk> 1\nab 2\nba 3\ncab 4\n")
    assert text.train_here(out, f"--train-label={text.folder}/train.txt") == 0
    check = ["check-lm", f"{tmp_path}/characters.txt"]
    assert main([*check, f"--word-rnnlm={out}/model.best"]) == 0
    assert main([*check, f"--rnnlm={out}/model.best"]) == 1


@pytest.mark.parametrize(
    "change",
    ["--layer=1", "--emb-dropout-rate=0.3", "--dropout-rate=0.3", "--maxlen=3", "--opt=sgd"],
)
def test_each_setting_changes_what_is_learned(trained, tmp_path, out, change):
    assert TextDump.make(tmp_path, TEXT).train_here(out, *EXACT, change) == 0
    assert log_of(out)[-1]["validation/main/loss"] != log_of(trained)[-1]["validation/main/loss"]


def test_an_espnet_config_loads(tmp_path, out):
    keys = "layer: 1\nunit: 9\nopt: sgd\nsortagrad: 0\nbatchsize: 4\nepoch: 2\npatience: 3"
    (tmp_path / "lm.yaml").write_text(keys + "\nmaxlen: 40\nbackend: pytorch\ngradclip: 5.0\n")
    text = TextDump.make(tmp_path)
    assert text.train_here(out, f"--config={tmp_path}/lm.yaml") == 0
    assert saved(out).model.settings.layer == 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"ab\nb\xe9\n", "train.txt:2: not UTF-8"),
        (TEXT.encode("utf-16"), "train.txt:1: not UTF-8"),
        (b"\n \n", "train.txt holds no text"),
        (b"ABC CAB\n", "letter case"),
        (b"a\n" + b"a" * (MAX_TOKENS + 1), "train.txt:2: 5001 tokens"),
    ],
    ids=range(5),
)
def test_faulty_text_is_named(tmp_path, out, capsys, content, message):
    text = TextDump.make(tmp_path)
    (tmp_path / "train.txt").write_bytes(content)
    assert text.train_here(out) == 1
    assert message in capsys.readouterr().err


def test_a_recognizer_refuses_a_language_models_snapshot_and_folder(trained, tmp_path, out, capsys):
    dump, before = Dump.make(tmp_path), contents(trained)
    assert dump.train_here(out, f"--resume={trained}/snapshot.ep.1") == 1
    assert dump.train_here(trained) == 1
    assert capsys.readouterr().err.count("the kind of model") == 2
    assert contents(trained) == before
