"""Where each token of a known sequence lies and how likely it is, for every kind of model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from asr_toolkit.models.batch import log_softmax, pad
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.models.lengths import ctc_frames_needed
from asr_toolkit.search.alignment import ctc_spans, emission_frames

WILDCARD_COST = 0.5  # so that a known token wins its own frames from an unknown neighbour


@dataclass(frozen=True)
class TokenMarks:
    """Each is (tokens,). Times are in encoder frames, in order, and never overlap."""

    starts: np.ndarray
    ends: np.ndarray
    log_probs: np.ndarray
    hold_pauses: bool = False  # each lasts until the next starts


def ctc_scores(model: HybridModel, encoded: Tensor, wildcard: int | None) -> np.ndarray:
    """(frames, outputs) for one utterance. The token `wildcard` matches whatever is said."""
    assert model.ctc is not None
    log_probs = model.ctc(encoded[None])[0].cpu().numpy()
    if wildcard is not None:
        log_probs[:, wildcard] = log_probs.max(1) - WILDCARD_COST
    return log_probs


@torch.inference_mode()
def mark_tokens(
    model: HybridModel,
    encoded: Tensor,
    lengths: Tensor,
    rows: Sequence[Sequence[int]],
    wildcard: int | None = None,
    own_text: bool = False,
) -> list[TokenMarks]:
    """Times are CTC's if it can spell the tokens. Log probabilities are the mean over the heads.

    Spans of attention need the model's `own_text`, whose punctuation takes up the pauses.
    """
    attended = _by_attention(model, encoded, lengths, rows, own_text) if model.decoder else None
    results = []
    for number, (tokens, length) in enumerate(zip(rows, lengths.tolist(), strict=True)):
        heads, own = [], encoded[number, :length]
        if model.ctc and ctc_frames_needed(tokens) <= length:
            heads.append(_by_ctc(ctc_scores(model, own, wildcard), tokens))
        # After a wildcard, the decoder doesn't know what was said, and so doubts what follows.
        if attended and not (heads and wildcard in tokens):
            heads.append(attended[number])
        if model.transducer and not heads:
            heads.append(_by_transducer(model, own, tokens))
        log_probs = np.mean([head.log_probs for head in heads], axis=0)
        results.append(replace(heads[0], log_probs=log_probs))
    return results


def _by_ctc(log_probs: np.ndarray, tokens: Sequence[int]) -> TokenMarks:
    starts, ends = ctc_spans(log_probs, tokens)
    spans = zip(starts, ends, tokens, strict=True)
    peaks = [log_probs[start:end, token].max() for start, end, token in spans]
    return TokenMarks(starts, ends, np.array(peaks))


def _by_attention(
    model: HybridModel,
    encoded: Tensor,
    lengths: Tensor,
    rows: Sequence[Sequence[int]],
    own_text: bool,
) -> list[TokenMarks]:
    """The frames, in order, that the tokens attend to most. With no attention, even steps."""
    assert model.decoder is not None
    labels, _ = pad([np.array(tokens, np.int64) for tokens in rows], encoded.device)
    logits, steps = model.decoder(encoded, lengths, labels)
    log_probs = log_softmax(logits[:, :-1]).gather(2, labels[:, :, None])[:, :, 0].cpu().numpy()
    weights = torch.cat(steps, dim=1).clamp(min=1e-8).log().cpu().numpy() if steps else None
    results = []
    for number, (tokens, length) in enumerate(zip(rows, lengths.tolist(), strict=True)):
        count = len(tokens)
        if weights is not None and own_text and model.decoder.attends_throughout:
            results.append(_spans(weights[number, : count + 1, :length], log_probs[number, :count]))
            continue
        if weights is None:
            frames = np.arange(count) * length // max(1, count)
        else:
            frames = emission_frames(
                np.zeros((length, count + 1)), weights[number, :count, :length].T
            )
        results.append(_at_frames(frames, log_probs[number, :count]))
    return results


def _spans(weights: np.ndarray, log_probs: np.ndarray) -> TokenMarks:
    """The best way to give every frame to a token or the end, under (tokens + 1, frames)."""
    changes = emission_frames(weights.T, np.zeros((weights.shape[1], len(log_probs))))
    bounds = _at_frames(np.append(0, changes), log_probs).starts
    return TokenMarks(bounds[:-1], bounds[1:], log_probs, hold_pauses=True)


def _by_transducer(model: HybridModel, encoded: Tensor, tokens: Sequence[int]) -> TokenMarks:
    assert model.transducer is not None
    labels, counts = pad([np.array(tokens, np.int64)], encoded.device)
    lengths = torch.tensor([len(encoded)], device="cpu")
    lattice = model.transducer.lattice(encoded[None], lengths, labels, counts)
    blank, label = (scores[0].cpu().numpy() for scores in lattice)
    frames = emission_frames(blank[:, : len(tokens) + 1], label[:, : len(tokens)])
    return _at_frames(frames, label[frames, np.arange(len(tokens))])


def _at_frames(frames: np.ndarray, log_probs: np.ndarray) -> TokenMarks:
    """Tokens that fall on one frame each get a share of it."""
    firsts = np.searchsorted(frames, frames)
    shares = np.searchsorted(frames, frames, "right") - firsts
    places = np.arange(len(frames)) - firsts
    return TokenMarks(frames + places / shares, frames + (places + 1) / shares, log_probs)
