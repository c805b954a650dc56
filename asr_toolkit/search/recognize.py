"""From the encoder's output to hypotheses, by whichever search the settings name."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from asr_toolkit.models.batch import pad, padding_mask
from asr_toolkit.models.heads.ctc import CtcHead, best_frames, collapse
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.search.beam import Hypothesis, Limits, beam_search
from asr_toolkit.search.ctc_prefix import CtcPrefixScorer
from asr_toolkit.search.fusion import NO_FUSION, Fusion
from asr_toolkit.search.inventions import without_inventions
from asr_toolkit.search.scorers import HeadScorer, Scorer
from asr_toolkit.search.settings import SearchSettings, fit_to_model
from asr_toolkit.search.transducer import transducer_search

MIN_FRAMES = 4  # under about 55 ms, a clip holds no word, and gets the empty hypothesis


@torch.inference_mode()
def search_encoded(
    model: HybridModel, encoded: Tensor, lengths: Tensor, settings: SearchSettings, fusion: Fusion
) -> list[list[Hypothesis]]:
    """The n best for each utterance of the encoder's output."""
    settings = fit_to_model(settings, model.settings)
    if model.transducer:
        return _transduce(model, encoded, lengths, settings, fusion)
    if settings.search == "greedy":
        if model.ctc:
            return _greedy(model, encoded, lengths)
        settings, fusion = replace(settings, beam_size=1), NO_FUSION
    method = _rescore if settings.search == "rescore" and model.decoder else _joint
    found = method(model, encoded, lengths, settings, fusion)
    if model.decoder and model.decoder.may_invent:
        rows = zip(encoded.split(1), lengths.split(1), found, strict=True)
        return [without_inventions(model.decoder, *row) for row in rows]
    return found


def _joint(
    model: HybridModel, encoded: Tensor, lengths: Tensor, settings: SearchSettings, fusion: Fusion
) -> list[list[Hypothesis]]:
    weight, beam = settings.ctc_weight, settings.beam_size
    scorers: list[tuple[float, Scorer]] = []
    if model.decoder and weight < 1:
        scorers.append((1 - weight, HeadScorer(model.decoder, encoded, lengths, beam)))
    # As in ESPnet, attention picks CTC's candidates with no help from a language model. Phrases
    # do help, since they are listed for being unlikely.
    scorers += Fusion(fusion.hotwords).scorers(settings, len(encoded), encoded.device)
    pickers = len(scorers) if 0 < weight < 1 else 0
    if model.ctc and weight > 0:
        scorers.append((weight, _ctc_scorer(model.ctc, encoded, lengths, beam, pickers > 0)))
    scorers += replace(fusion, hotwords=None).scorers(settings, len(encoded), encoded.device)
    limits = Limits()
    if decoder := model.decoder:  # in a loop, a phrase would earn its bonus over and over
        limits = Limits(decoder.most_tokens or np.inf, 1 if decoder.may_invent else np.inf)
    frames = lengths.tolist()
    return beam_search(scorers, frames, model.outputs, settings, encoded.device, pickers, limits)


def _ctc_scorer(
    head: CtcHead, encoded: Tensor, lengths: Tensor, beam: int, few_tokens: bool
) -> Scorer:
    return CtcPrefixScorer(head.frames(encoded, lengths, few_tokens), lengths, beam, encoded.device)


def _greedy(model: HybridModel, encoded: Tensor, lengths: Tensor) -> list[list[Hypothesis]]:
    assert model.ctc is not None
    scores, tokens = best_frames(model.ctc(encoded))
    totals = scores.masked_fill(padding_mask(lengths, scores.size(1), scores.device), 0).sum(1)
    paths = zip(collapse(tokens, lengths), totals.tolist(), strict=True)
    return [[Hypothesis(tuple(path), total)] for path, total in paths]


def _rescore(
    model: HybridModel, encoded: Tensor, lengths: Tensor, settings: SearchSettings, fusion: Fusion
) -> list[list[Hypothesis]]:
    """A beam's worth of the best under CTC and language, ranked again by the joint score."""
    assert model.decoder is not None
    beam, weight = settings.beam_size, settings.ctc_weight
    found = _joint(model, encoded, lengths, replace(settings, ctc_weight=1.0, nbest=beam), fusion)
    # Each pass holds language and the penalty in full, so any mix of the two does as well.
    scorers = fusion.scorers(settings, len(encoded), encoded.device)
    scorers.append((1.0, HeadScorer(model.decoder, encoded, lengths, beam)))
    second = sum(share * _forced_scores(scorer, found, beam, model) for share, scorer in scorers)
    results = []
    for hypotheses, scores in zip(found, np.asarray(second).tolist(), strict=True):
        rescored = []
        for hypothesis, score in zip(hypotheses, scores, strict=False):
            penalty = settings.penalty * (len(hypothesis.tokens) + (not hypothesis.capped))
            joint = weight * hypothesis.score + (1 - weight) * (score + penalty)
            rescored.append(replace(hypothesis, score=joint))
        results.append(sorted(rescored, key=lambda h: -h.score)[: settings.nbest])
    return results


def _transduce(
    model: HybridModel, encoded: Tensor, lengths: Tensor, settings: SearchSettings, fusion: Fusion
) -> list[list[Hypothesis]]:
    """A beam's worth of the transducer's best, ranked again with CTC, which drops fewer tokens."""
    assert model.transducer is not None
    if settings.search == "greedy":
        settings, fusion = replace(settings, beam_size=1, ctc_weight=0.0), NO_FUSION
    beam, weight = settings.beam_size, settings.ctc_weight
    scorers = fusion.scorers(settings, len(encoded), encoded.device)
    first = replace(settings, nbest=beam if weight else settings.nbest)
    found = transducer_search(model.transducer, encoded, lengths, scorers, first)
    if not (weight and model.ctc):
        return found
    scorers = fusion.scorers(settings, len(encoded), encoded.device)
    scorers.append((1.0, _ctc_scorer(model.ctc, encoded, lengths, beam, few_tokens=True)))
    ended = [[replace(h, capped=False) for h in best] for best in found]  # each took every frame
    second = sum(share * _forced_scores(scorer, ended, beam, model) for share, scorer in scorers)
    results = []
    for best, scores in zip(found, np.asarray(second).tolist(), strict=True):
        rescored = [
            replace(h, score=h.score + weight * (s + settings.penalty * len(h.tokens) - h.score))
            for h, s in zip(best, scores, strict=False)
            if s > -np.inf  # CTC needs a frame for each token
        ]
        results.append(sorted(rescored or best, key=lambda h: -h.score)[: settings.nbest])
    return results


def _forced_scores(
    scorer: Scorer, found: list[list[Hypothesis]], beam: int, model: HybridModel
) -> np.ndarray:
    """What a scorer gives each of these finished hypotheses, as (utterances, beam)."""
    grid = [h for hypotheses in found for h in (hypotheses + hypotheses[:1] * beam)[:beam]]
    tokens, lengths = pad([np.array([*h.tokens, model.outputs - 1]) for h in grid], model.device)
    lengths -= lengths.new_tensor([h.capped for h in grid])  # those have no end to score
    same_places = torch.arange(beam, device=model.device).expand(len(found), -1)
    steps = []
    for column in tokens.view(len(found), beam, -1).unbind(2):
        steps.append(scorer.scores_of(column[:, :, None]).flatten())
        scorer.advance(same_places, column)
    padding = padding_mask(lengths, len(steps), model.device)
    totals = torch.stack(steps, dim=1).masked_fill(padding, 0).double().sum(1)
    return totals.view(-1, beam).cpu().numpy()
