"""Every kind of model goes through the one trainer, and is held to the same promises."""

import warnings

import pytest
import torch
from tiny_models import batch_of, random_examples, recognize
from training_runs import (
    EXACT,
    Dump,
    TextDump,
    distance,
    log_of,
    saved,
    signal_at,
    utterances,
    workers,
)

from asr_toolkit.search.settings import SearchSettings
from asr_toolkit.storage import tensors

KINDS = {
    "hybrid": "--etype=vggblstm --layer-norm",
    "attention alone": "--etype=bgrup --subsample=1_2_2 --mtlalpha=0 --dtype=gru "
    "--atype=multi_head_loc --aheads=2",
    "deepspeech2": "--etype=deepspeech2 --mtlalpha=1",
    "conformer": "--etype=conformer",
    "transducer": "--decoder=transducer --mtlalpha=0 --layer-norm",
    "transducer and CTC": "--decoder=transducer --mtlalpha=0.3 --dtype=gru --layer-norm",
    "LSTM LM": "--type=lstm --embed-unit=5",
    "tied GRU LM": "--type=gru --tie-weights",
}


class Kind:
    def __init__(self, name, folder):
        self.is_lm = name.endswith("LM")
        self.dump = (TextDump if self.is_lm else Dump).make(folder / "dump")
        self.flags = [*KINDS[name].split(), "--lr=0.01", "--report-interval-iters=2"]
        self.exact = [*self.flags, *EXACT, "--epochs=2", "--n-average=2"]
        self.exact += [] if self.is_lm else ["--num-save-attention=0"]
        self.trained = folder / "trained"
        assert self.dump.train_here(self.trained, *self.exact) == 0


@pytest.fixture(scope="module", params=KINDS)
def kind(request, tmp_path_factory):
    return Kind(request.param, tmp_path_factory.mktemp("kind"))


def gradient(model, loss):
    return torch.cat([part.flatten() for part in torch.autograd.grad(loss, model.parameters())])


def mixed_batch():
    examples = random_examples((61, 4), (18, 2), (33, 0), (5, 1), (1, 1))
    batch = batch_of(examples)
    for row, length in zip(batch.features, batch.feature_lengths, strict=True):
        row[length:] = 1000
    return examples, batch


def test_padding_and_batch_mates_change_nothing(kind):
    model, (examples, batch) = saved(kind.trained).model, mixed_batch()
    together = model(batch).per_utterance
    alone = torch.cat([model(batch_of([example])).per_utterance for example in examples])
    torch.testing.assert_close(together, alone, rtol=0, atol=1e-10)
    expected = gradient(model, alone.sum())
    torch.testing.assert_close(gradient(model, together.sum()), expected, rtol=0, atol=1e-10)


def test_the_backward_pass_is_clean_and_on_the_models_device(kind):
    model, (_, batch) = saved(kind.trained).model.float().train(), mixed_batch()
    with warnings.catch_warnings(action="error"), torch.autograd.set_detect_anomaly(True):
        with torch.device("meta"):
            loss = model(batch).per_utterance.sum()
        loss.backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in model.parameters())


@pytest.mark.slow
def test_workers_equal_one(kind, out):
    assert "with 2 cpu workers" in kind.dump.train(out, *kind.exact, *workers(2))
    assert distance(out, kind.trained) < 1e-9
    assert log_of(out) == [pytest.approx(entry, abs=1e-9) for entry in log_of(kind.trained)]


def test_a_stopped_run_ends_with_the_very_same_weights(kind, out, monkeypatch):
    signal_at(monkeypatch, "backward", 2)
    assert kind.dump.train_here(out, *kind.exact) == 75
    assert kind.dump.train_here(out, *kind.exact) == 0
    assert distance(out, kind.trained, "model.avg") == 0


def test_a_saved_model_is_the_one_that_was_trained(kind, tmp_path):
    first = saved(kind.trained)
    trained = tensors.load(kind.trained / "snapshot.ep.2", "snapshot")["state"]["model"]
    first.save(tmp_path / "copy")
    copy = type(first).load(tmp_path / "copy")
    torch.testing.assert_close(copy.model.state_dict(), trained, rtol=0, atol=0)
    assert copy.model.settings == first.model.settings
    epochs = [saved(kind.trained, f"model.ep.{epoch}").model.state_dict() for epoch in (1, 2)]
    mean = {name: (epochs[0][name] + epochs[1][name]) / 2 for name in trained}
    torch.testing.assert_close(saved(kind.trained, "model.avg").model.state_dict(), mean)


def test_a_few_utterances_are_learnt_by_heart(kind, tmp_path, out):
    epochs = 8 if kind.is_lm or "--mtlalpha=1" in kind.flags else 3  # these need more updates
    flags = [*kind.flags, f"--epochs={epochs}", "--batch-size=3", "--report-interval-iters=1000"]
    if kind.is_lm:
        sentence = "abc cba aab\n"
        assert TextDump.make(tmp_path, sentence * 150, sentence).train_here(out, *flags) == 0
        assert log_of(out)[-1]["validation/main/perplexity"] < 1.1
        return
    few = utterances([40, 40, 40], seed=4)
    many = {f"{copy}-{name}": one for copy in range(50) for name, one in few.items()}
    assert Dump.make(tmp_path, many, few).train_here(out, *flags) == 0
    found = recognize(saved(out).model, [one[0] for one in few.values()], SearchSettings())
    assert [list(best.tokens) for best, *_ in found] == [one[1] for one in few.values()]
