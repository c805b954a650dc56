"""Greedy and beam search for the transducer, over a grid of utterances x hypotheses.

At each step every hypothesis takes a token, or a blank and with it the next frame. So all have made
equally many moves, and two with the same tokens are at the same frame, where they are merged.
"""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from asr_toolkit.models.batch import BLANK
from asr_toolkit.models.heads.transducer import Transducer
from asr_toolkit.search.beam import Hypothesis
from asr_toolkit.search.scorers import HeadScorer, Scorer
from asr_toolkit.search.settings import SearchSettings

_EMPTY = -1  # the number of the prefix with no tokens


class _Utterance:
    """One utterance's hypotheses. Equal prefixes get one number, so no step reads their tokens."""

    def __init__(self, frames: int, eos: int, settings: SearchSettings) -> None:
        self.eos, self.nbest = eos, settings.nbest
        self.max_tokens = max(1, int((settings.maxlenratio or 1) * frames))
        self.min_tokens = int(settings.minlenratio * frames)
        self.numbers: dict[tuple[int, int], int] = {}  # by shorter prefix and last token
        self.links: list[tuple[int, int]] = []  # the reverse
        self.live = [(_EMPTY, 0.0)]  # prefix and score, by place in the beam
        self.places = {_EMPTY: 0}  # of the prefixes that go on
        self.ended: list[tuple[int, float]] = []

    def meetings(self) -> Iterator[tuple[int, int, int]]:
        """A hypothesis's place; the place of one that lacks only its last token; that token."""
        for prefix, place in self.places.items():
            if prefix != _EMPTY:
                shorter, token = self.links[prefix]
                if shorter in self.places:
                    yield place, self.places[shorter], token

    def extend(self, scores: list[float], parents: list[int], tokens: list[int]) -> None:
        """Take the step's survivors, best first. Leaves `places` empty when the search is over."""
        live, self.places = [], {}
        for place, (score, parent, token) in enumerate(zip(scores, parents, tokens, strict=True)):
            if score == -math.inf:
                break
            prefix = self.live[parent][0]
            if token == self.eos:
                self.ended.append((prefix, score))
            else:
                prefix = prefix if token == BLANK else self._number((prefix, token))
                self.places[prefix] = place
            live.append((prefix, score))
        self.live = live or self.live

    def _number(self, link: tuple[int, int]) -> int:
        if link not in self.numbers:
            self.numbers[link] = len(self.links)
            self.links.append(link)
        return self.numbers[link]

    def best(self) -> list[Hypothesis]:
        results = []
        # Nothing has ended only if a scorer ruled out every way on.
        for prefix, score in sorted(self.ended or self.live, key=lambda one: -one[1])[: self.nbest]:
            tokens = []
            while prefix != _EMPTY:
                prefix, token = self.links[prefix]
                tokens.append(token)
            capped = len(tokens) == self.max_tokens or not self.ended
            results.append(Hypothesis(tuple(reversed(tokens)), score, capped))
        return results


def _move_scores(
    grid: HeadScorer,
    scorers: Sequence[tuple[float, Scorer]],
    penalty: float,
    limits: Tensor,
    step: int,
) -> Tensor:
    """(utterances, beam, outputs). The last frame's blank is the end, and takes its column."""
    scores = grid.next_scores().double()
    blank = scores[:, :, BLANK].clone()
    scores.add_(penalty)[:, :, -1] = blank
    for weight, scorer in scorers:
        scores.add_(scorer.next_scores(), alpha=weight)
    counts, at_last = step - grid.state.times, grid.state.times == grid.state.last
    scores[:, :, BLANK] = blank.masked_fill_(at_last, -torch.inf)
    scores[:, :, -1].masked_fill_(~at_last | (counts < limits[:, :1]), -torch.inf)
    scores[:, :, 1:-1].masked_fill_((counts >= limits[:, 1:])[:, :, None], -torch.inf)
    return scores


def _merge(scores: Tensor, utterances: Sequence[_Utterance]) -> None:
    """Where a blank and a token lead to the same prefix, the blank gets both probabilities."""
    found = [(row, *meeting) for row, one in enumerate(utterances) for meeting in one.meetings()]
    if found:
        rows, longer, shorter, tokens = torch.tensor(found, device=scores.device).unbind(1)
        by_blank, by_token = (rows, longer, BLANK), (rows, shorter, tokens)
        scores[by_blank] = scores[by_blank].logaddexp(scores[by_token])
        scores[by_token] = -torch.inf


def transducer_search(
    head: Transducer,
    encoded: Tensor,
    lengths: Tensor,
    scorers: Sequence[tuple[float, Scorer]],
    settings: SearchSettings,
) -> list[list[Hypothesis]]:
    """Each utterance's n best. `scorers` are made for `settings.beam_size`: 1 is greedy search."""
    beam, outputs, eos, device = settings.beam_size, head.outputs, head.eos, encoded.device
    active = utterances = [_Utterance(frames, eos, settings) for frames in lengths.tolist()]
    limits = torch.tensor([(one.min_tokens, one.max_tokens) for one in active], device=device)
    grid = HeadScorer(head, encoded, lengths, beam)
    followers: list[Scorer] = [grid, *(scorer for _, scorer in scorers)]
    totals = torch.full((len(active), beam), -torch.inf, dtype=torch.float64, device=device)
    totals[:, 0] = 0
    step = 0
    while True:
        scores = _move_scores(grid, scorers, settings.penalty, limits, step)
        _merge(scores.add_(totals[:, :, None]), active)
        # A NaN would outrank everything, and pass every limit.
        scores.nan_to_num_(-torch.inf, torch.inf, -torch.inf)
        totals, choices = scores.flatten(1).topk(beam)
        parents, tokens = choices // outputs, choices % outputs
        survivors = zip(active, totals.tolist(), parents.tolist(), tokens.tolist(), strict=True)
        for utterance, *columns in survivors:
            utterance.extend(*columns)
        totals.masked_fill_(tokens == eos, -torch.inf)
        tokens.masked_fill_(totals == -torch.inf, BLANK)

        unfinished = [row for row, utterance in enumerate(active) if utterance.places]
        if not unfinished:
            return [utterance.best() for utterance in utterances]
        if len(unfinished) < len(active):
            active = [active[row] for row in unfinished]
            rows = torch.tensor(unfinished, device=device)
            totals, parents, tokens, limits = (x[rows] for x in (totals, parents, tokens, limits))
            for follower in followers:
                follower.keep(rows)
        for follower in followers:
            follower.advance(parents, tokens)
        step += 1
