"""Reported figures as sums and counts, which add up over batches and workers."""

import math
from collections.abc import Sequence

import kaldialign
import torch

from asr_toolkit.batching.examples import Example
from asr_toolkit.models.batch import Losses
from asr_toolkit.models.heads.ctc import collapse
from asr_toolkit.text.tokenizer import Tokenizer
from asr_toolkit.training.models import Model
from asr_toolkit.training.workers import Workers

Sums = dict[str, list[float]]  # for each figure, [sum, count]
_LARGEST_EXPONENT = 700.0  # of a float


def figure_names(model: Model) -> list[str]:
    return [*model.figure_names, *["cer_ctc"] * ("loss_ctc" in model.figure_names)]


def add_sums(first: Sums, second: Sums) -> Sums:
    zero = [0.0, 0.0]
    return {
        name: [a + b for a, b in zip(first.get(name, zero), second.get(name, zero), strict=True)]
        for name in first | second
    }


def means(sums: Sums, prefix: str) -> dict[str, float]:
    figures = {name: total / count for name, (total, count) in sums.items() if count}
    if "perplexity" in figures:  # it is summed as its logarithm
        figures["perplexity"] = math.exp(min(figures["perplexity"], _LARGEST_EXPONENT))
    return {prefix + name: value for name, value in figures.items()}


class Tally:
    """One worker's figures, until `exchange` makes them everyone's."""

    def __init__(self, model: Model, tokenizer: Tokenizer) -> None:
        self._tokenizer, self._device = tokenizer, model.device
        self._sums: Sums = {name: [0.0, 0.0] for name in figure_names(model)}

    def add(self, losses: Losses, examples: Sequence[Example]) -> None:
        totals = torch.stack([total.double() for total, _ in losses.figures.values()]).tolist()
        figures = zip(losses.figures.items(), totals, strict=True)
        new: Sums = {name: [total, count] for (name, (_, count)), total in figures}
        if losses.ctc_frames is not None:
            errors = characters = 0
            for example, path in zip(examples, collapse(*losses.ctc_frames), strict=True):
                reference = self._tokenizer.decode(example.labels.tolist())
                errors += _edit_distance(reference, self._tokenizer.decode(path))
                characters += len(reference)
            new["cer_ctc"] = [errors, characters]
        self._sums = add_sums(self._sums, new)

    def exchange(self, workers: Workers, *votes: bool) -> tuple[Sums, list[bool]]:
        """The sums over all workers, and for each vote whether any worker cast it."""
        rows = [*self._sums.values(), *([float(vote), 0.0] for vote in votes)]
        table = torch.tensor(rows, dtype=torch.float64, device=self._device)
        workers.add_up(table)
        rows = table.tolist()
        outcomes = [cast > 0 for cast, _ in rows[len(self._sums) :]]
        return dict(zip(self._sums, rows, strict=False)), outcomes


def _edit_distance(reference: str, hypothesis: str) -> int:
    if not reference:
        return len(hypothesis)
    return kaldialign.edit_distance(list(reference), list(hypothesis))["total"]
