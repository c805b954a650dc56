"""From features to hypotheses, by whichever search the settings name."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from asr_toolkit.errors import UserError
from asr_toolkit.models.batch import pad, padding_mask
from asr_toolkit.models.ctc import best_frames, collapse
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.search.beam import Hypothesis, beam_search
from asr_toolkit.search.ctc_prefix import CtcPrefixScorer
from asr_toolkit.search.scorers import DecoderScorer, Scorer
from asr_toolkit.search.settings import SearchSettings

MIN_FRAMES = 4  # under about 55 ms, a clip holds no word, and gets the empty hypothesis


def fit_to_model(settings: SearchSettings, model: HybridModel) -> SearchSettings:
    """The search that this model's heads allow."""
    if model.ctc is None and settings.search != "beam":
        raise UserError(f"--search {settings.search} needs a CTC head. Pass --search beam.")
    if model.ctc is None:
        return replace(settings, ctc_weight=0.0)
    return settings if model.decoder else replace(settings, ctc_weight=1.0)


@torch.inference_mode()
def recognize(
    model: HybridModel, features: Sequence[np.ndarray], settings: SearchSettings
) -> list[list[Hypothesis]]:
    """The n best for each (frames, bins) array."""
    settings = fit_to_model(settings, model)
    results = [[Hypothesis((), 0.0)] for _ in features]
    if rows := [row for row, frames in enumerate(features) if len(frames) >= MIN_FRAMES]:
        encoded, lengths = model.encode(*pad([features[row] for row in rows], model.device))
        found = _SEARCHES[settings.search](model, encoded, lengths, settings)
        for row, hypotheses in zip(rows, found, strict=True):
            results[row] = hypotheses
    return results


def _joint(
    model: HybridModel, encoded: Tensor, lengths: Tensor, settings: SearchSettings
) -> list[list[Hypothesis]]:
    weight, beam = settings.ctc_weight, settings.beam_size
    scorers: list[tuple[float, Scorer]] = []
    if model.decoder and weight < 1:
        scorers.append((1 - weight, DecoderScorer(model.decoder, encoded, lengths, beam)))
    if model.ctc and weight > 0:
        scorers.append((weight, CtcPrefixScorer(model.ctc(encoded), lengths, beam)))
    return beam_search(scorers, lengths.tolist(), model.outputs, settings, encoded.device)


def _greedy(
    model: HybridModel, encoded: Tensor, lengths: Tensor, settings: SearchSettings
) -> list[list[Hypothesis]]:
    assert model.ctc is not None
    scores, tokens = best_frames(model.ctc(encoded))
    totals = scores.masked_fill(padding_mask(lengths, scores.size(1), scores.device), 0).sum(1)
    paths = zip(collapse(tokens, lengths), totals.tolist(), strict=True)
    return [[Hypothesis(tuple(path), total)] for path, total in paths]


def _rescore(
    model: HybridModel, encoded: Tensor, lengths: Tensor, settings: SearchSettings
) -> list[list[Hypothesis]]:
    """A beam's worth of CTC's best, ranked again by the joint score."""
    if model.decoder is None:
        return _joint(model, encoded, lengths, settings)
    beam, weight = settings.beam_size, settings.ctc_weight
    found = _joint(model, encoded, lengths, replace(settings, ctc_weight=1.0, nbest=beam))
    attention = _forced_scores(
        DecoderScorer(model.decoder, encoded, lengths, beam), found, beam, model
    )
    results = []
    for hypotheses, scores in zip(found, attention, strict=True):
        rescored = []
        for hypothesis, score in zip(hypotheses, scores, strict=False):
            penalty = settings.penalty * (len(hypothesis.tokens) + (not hypothesis.capped))
            joint = weight * hypothesis.score + (1 - weight) * (score + penalty)
            rescored.append(replace(hypothesis, score=joint))
        results.append(sorted(rescored, key=lambda h: -h.score)[: settings.nbest])
    return results


def _forced_scores(
    scorer: Scorer, found: list[list[Hypothesis]], beam: int, model: HybridModel
) -> list[list[float]]:
    """What a scorer gives each of these finished hypotheses, as (utterances, beam)."""
    grid = [(hypotheses + hypotheses[:1] * beam)[:beam] for hypotheses in found]
    rows = [np.array([*h.tokens, model.outputs - 1]) for hypotheses in grid for h in hypotheses]
    tokens, lengths = pad(rows, model.device)
    tokens = tokens.view(len(found), beam, -1)
    same_places = torch.arange(beam, device=model.device).expand(len(found), -1)
    steps = []
    for column in tokens.unbind(2):
        steps.append(scorer.next_scores().gather(2, column[:, :, None]).flatten())
        scorer.advance(same_places, column)
    padding = padding_mask(lengths, len(steps), model.device)
    return torch.stack(steps, dim=1).masked_fill(padding, 0).sum(1).view(-1, beam).tolist()


_SEARCHES = {"beam": _joint, "greedy": _greedy, "rescore": _rescore}
