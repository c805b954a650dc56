"""Beam search, one token a step, over a grid of utterances x hypotheses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from asr_toolkit.search.candidates import Weighted, scored_candidates
from asr_toolkit.search.settings import SearchSettings

END_MARGIN = 10.0
END_STEPS_BACK = (2, 3, 4)


@dataclass(frozen=True)
class Hypothesis:
    tokens: tuple[int, ...]  # without blanks, start or end
    score: float
    capped: bool = False  # it was cut off by the length limit, and didn't end by itself
    looped: bool = False  # it repeated itself, and the repeats were taken out


class Limits(NamedTuple):
    """Those that a model sets, whatever the settings."""

    tokens: float = math.inf
    foresight: float = math.inf  # the steps whose bonuses a trailing hypothesis may count on


NO_LIMITS = Limits()


class _Utterance:
    """One utterance's hypotheses, and its own limits: batch-mates change nothing."""

    def __init__(
        self, frames: int, eos: int, scorers: Weighted, settings: SearchSettings, limits: Limits
    ) -> None:
        self.eos, self.scorers, self.settings, self.limits = eos, scorers, settings, limits
        self.max_tokens = max(1, int(min((settings.maxlenratio or 1) * frames, limits.tokens)))
        self.min_tokens = int(settings.minlenratio * frames)
        self.live = {0: Hypothesis((), 0.0)}  # by place in the beam
        self.ended: list[Hypothesis] = []  # the best ones, best first
        self.best_ended_at: dict[int, float] = {}  # by step

    def extend(self, step: int, scores: list[float], parents: list[int], tokens: list[int]) -> None:
        """Take the step's survivors, best first. Leaves `live` empty when the search is over."""
        before, self.live = self.live, {}
        for place, (score, parent, token) in enumerate(zip(scores, parents, tokens, strict=True)):
            if score == -math.inf:
                break
            prefix = before[parent].tokens
            if token == self.eos:
                self.ended.append(Hypothesis(prefix, score))
                self.best_ended_at.setdefault(step, score)
            elif step + 1 == self.max_tokens:
                self.ended.append(Hypothesis((*prefix, token), score, capped=True))
            else:
                self.live[place] = Hypothesis((*prefix, token), score)
        if not self.live and not self.ended:  # CTC had no frames left for any candidate
            self.ended = [Hypothesis(h.tokens, h.score, capped=True) for h in before.values()]
        self.ended.sort(key=lambda hypothesis: -hypothesis.score)
        del self.ended[self.settings.nbest :]
        if self.live and (self._nothing_can_win(step) or self._end_detected(step)):
            self.live = {}

    def _nothing_can_win(self, step: int) -> bool:
        """With full foresight, all that can raise a score is allowed for, and no result changes."""
        steps = int(min(self.max_tokens - step - 1, self.limits.foresight))
        gain = max(self.settings.penalty, 0) * steps
        gain += sum(weight * scorer.most_gain(steps) for weight, scorer in self.scorers)
        best_live = next(iter(self.live.values())).score
        return len(self.ended) == self.settings.nbest and best_live + gain < self.ended[-1].score

    def _end_detected(self, step: int) -> bool:
        """Hypotheses that ended at three successive lengths all trail the best by far."""
        if self.settings.maxlenratio or not self.ended:
            return False
        bound = self.ended[0].score - END_MARGIN
        return all(self.best_ended_at.get(step - back, math.inf) < bound for back in END_STEPS_BACK)


def beam_search(
    scorers: Weighted,
    frames: Sequence[int],
    outputs: int,
    settings: SearchSettings,
    device: torch.device,
    pickers: int = 0,
    limits: Limits = NO_LIMITS,
) -> list[list[Hypothesis]]:
    """Each utterance's n best, under scorers with positive weights.

    With `pickers`, that many of the first scorers choose each hypothesis's candidates.
    """
    beam, eos = settings.beam_size, outputs - 1
    utterances = [_Utterance(count, eos, scorers, settings, limits) for count in frames]
    active = utterances
    totals = torch.full((len(frames), beam), -torch.inf, dtype=torch.float64, device=device)
    totals[:, 0] = 0
    step = 0
    while True:
        early = torch.tensor([step < utterance.min_tokens for utterance in active], device=device)
        scores, candidates = scored_candidates(scorers, pickers, totals + settings.penalty, early)
        totals, choices = scores.flatten(1).topk(beam)
        parents = choices // scores.size(2)
        tokens = candidates.flatten(1).gather(1, choices)
        survivors = zip(active, totals.tolist(), parents.tolist(), tokens.tolist(), strict=True)
        for utterance, *columns in survivors:
            utterance.extend(step, *columns)
        totals.masked_fill_(tokens == eos, -torch.inf)

        unfinished = [row for row, utterance in enumerate(active) if utterance.live]
        if not unfinished:
            return [utterance.ended for utterance in utterances]
        if len(unfinished) < len(active):
            active = [active[row] for row in unfinished]
            rows = torch.tensor(unfinished, device=device)
            totals, parents, tokens = totals[rows], parents[rows], tokens[rows]
            for _, scorer in scorers:
                scorer.keep(rows)
        for _, scorer in scorers:
            scorer.advance(parents, tokens)
        step += 1
