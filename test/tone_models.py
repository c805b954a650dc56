"""A language of tones, whose true word times are known, and tiny models that have learned it."""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F

from asr_toolkit import accelerate
from asr_toolkit.batching.examples import Example, collate
from asr_toolkit.features.fbank import fbank
from asr_toolkit.features.framing import Framing
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.models.settings import ModelSettings
from asr_toolkit.storage.model_file import ModelFile
from asr_toolkit.text.tokenizer import Tokenizer

RATE = 16000
PITCHES = {"a": 400, "b": 1100, "c": 2500}
LETTER, GAP = 0.16, 0.12  # seconds
FEATURES = FeatureSettings(n_mels=12)
TOKENIZER = Tokenizer(["<unk>", "▁a", "▁b", "c"])  # so the words are a, b, ac and bc
FRAMING = Framing(length=130, margin=30, pause=30, any_sound=True)  # tones are its speech
_SIZES = {"elayers": 1, "eunits": 24, "eprojs": 24, "adim": 16, "dunits": 24, "joint_dim": 24}


def say(*lines, pause=1.2, edge=0.2, rate=RATE, noise=0.002, seed=0):
    """The samples of these lines with pauses between them, and each (word, start, end)."""
    parts, words = [np.zeros(round(edge * rate))], []
    time, now = np.arange(round(LETTER * rate)) / rate, edge
    envelope = 0.3 * np.minimum(1, 100 * np.minimum(time, time[::-1]))
    for number, line in enumerate(lines, start=1):
        for place, word in enumerate(line.split(), start=1):
            after = GAP if place < len(line.split()) else pause if number < len(lines) else edge
            parts += [envelope * np.sin(2 * np.pi * PITCHES[letter] * time) for letter in word]
            parts.append(np.zeros(round(after * rate)))
            words.append((word, now, now + LETTER * len(word)))
            now += LETTER * len(word) + after
    samples = np.concatenate(parts)
    samples += np.random.default_rng(seed).normal(0, noise, len(samples))
    return samples.astype(np.float32), words


def sentences(count, seed=0):
    """There are only twelve, which makes them quick to learn."""
    rng = np.random.default_rng(seed)
    firsts = (rng.permutation(["a", "b"])[: rng.choice([1, 2, 2])] for _ in range(count))
    return [" ".join(first + "c" * rng.integers(2) for first in row) for row in firsts]


def assert_timed(words, truth, slack=0.08):
    assert [word.word for word in words] == [word for word, _, _ in truth]
    times = [(word.start, word.end) for word in words]
    np.testing.assert_allclose(times, [span for _, *span in truth], atol=slack)


def _batches():
    rng, examples = np.random.default_rng(0), []
    for seed, text in enumerate(sentences(160, seed=1)):
        samples, _ = say(text, edge=0.35, noise=rng.choice([0.0005, 0.002, 0.005]), seed=seed)
        samples = samples[rng.integers(4500) : -1 - rng.integers(4500)]
        examples.append(Example(text, fbank(samples, FEATURES), np.array(TOKENIZER.encode(text))))
    return [collate(examples[first::20], torch.device("cpu")) for first in range(20)]


def _frame_tokens(batch):
    """The token of each encoder frame's tone. Told these, models learn soon, and the true times."""
    energy, bins = batch.features[:, 1::4].max(2)
    return (torch.bucketize(bins, torch.tensor([2, 5])) + 2) * (energy > 22)


def _ctc_loss(model, batch):
    tokens = _frame_tokens(batch)
    log_probs = model.ctc(model.encode(batch.features, batch.feature_lengths)[0])
    return F.nll_loss(log_probs[:, : tokens.size(1)].transpose(1, 2), tokens)


def _decoder_loss(model, batch):
    loss, tokens = model(batch).per_utterance.mean(), _frame_tokens(batch)
    begun = ((tokens != F.pad(tokens, (1, -1))) & (tokens > 0)).cumsum(1)
    for weights, row, counts in zip(model.attention_weights(batch), tokens, begun, strict=False):
        quiet = (row == 0) & (counts == len(weights) - 1)  # where the end should be found
        own = (counts * (row > 0) + quiet * len(weights)) == torch.arange(len(weights))[:, None] + 1
        frames = min(weights.size(1), own.size(1))
        loss -= ((weights[:, :frames] * own[:, :frames]).sum(1) + 1e-3).log().sum() / len(tokens)
    return loss


def _train(model, loss, batches):
    optimizer = torch.optim.Adam(model.parameters(), foreach=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, len(batches))
    for batch in batches:
        optimizer.zero_grad()
        loss(model, batch).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 5)
        optimizer.step()
        schedule.step()


def _model(**settings):
    encoder = {"etype": "conformer", "eheads": 2, "conv_channels": 4, "cnn_module_kernel": 3}
    settings = ModelSettings(aconv_chans=8, aconv_filts=30, **encoder, **_SIZES, **settings)
    return accelerate(HybridModel(FEATURES.n_mels, len(TOKENIZER.tokens), settings))


@cache
def _weights():
    """An encoder with its CTC head, and then a decoder and a transducer for that encoder."""
    torch.manual_seed(0)
    batches, model = _batches(), _model(mtlalpha=1)
    frames = torch.cat([b.features[0, : b.feature_lengths[0]] for b in batches])
    model.frontend.mean, model.frontend.std = frames.mean(0), frames.std(0)
    _train(model, _ctc_loss, batches * 5)
    weights = model.requires_grad_(False).state_dict()
    for decoder in ("attention", "transducer"):
        other = _model(mtlalpha=0, decoder=decoder)
        other.frontend, other.encoder = model.frontend, model.encoder
        _train(other, _decoder_loss, batches * 12)
        weights |= other.state_dict()
    return weights


def tone_model(folder, kind="hybrid"):
    """A model file of the kind hybrid, ctc, attention or transducer. The last two have no CTC."""
    decoder = "transducer" if kind == "transducer" else "attention"
    model = _model(decoder=decoder, mtlalpha={"hybrid": 0.5, "ctc": 1.0}.get(kind, 0.0))
    model.load_state_dict({name: _weights()[name] for name in model.state_dict()})
    path = folder / f"{kind}.asr"
    ModelFile(model, TOKENIZER, FEATURES, {"beam_size": 3}, framing=FRAMING).save(path)
    return path
