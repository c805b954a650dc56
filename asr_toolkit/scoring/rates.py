"""Word, character and mixed error rates, with bootstrap intervals and by speaker."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.scoring.units import align_texts, has_unspaced, side_by_side

logger = logging.getLogger(__name__)

SCORE_VERSION = 1
# About two hours of speech. The time to align an utterance grows with the square of its length.
MAX_CHARACTERS = 100_000
_RESAMPLES = 1000


class Counts(NamedTuple):
    utterances: int
    length: int  # of the references
    substitutions: int
    deletions: int
    insertions: int
    wrong_utterances: int

    @classmethod
    def of(cls, alignments: Sequence[str]) -> "Counts":
        steps = "".join(alignments)
        substitutions, deletions, insertions = map(steps.count, "SDI")
        wrong = sum(bool(alignment.strip("C")) for alignment in alignments)
        length = len(steps) - insertions
        return cls(len(alignments), length, substitutions, deletions, insertions, wrong)

    @property
    def correct(self) -> int:
        return self.length - self.substitutions - self.deletions

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float | None:
        """In percent; None when the references are empty."""
        return 100 * self.errors / self.length if self.length else None


def errors_and_lengths(alignments: Sequence[str]) -> np.ndarray:
    """(utterances, 2): the errors in each, and the length of its reference."""
    return np.array([(len(s) - s.count("C"), len(s) - s.count("I")) for s in alignments])


def resampled_rates(rows: np.ndarray, resamples: int = _RESAMPLES) -> np.ndarray:
    """In percent, the rate of each seeded bootstrap resample of rows of (errors, length)."""
    # Utterances with equal counts are interchangeable, so it is enough to draw how many of each.
    kinds, repeats = np.unique(rows, axis=0, return_counts=True)
    random = np.random.default_rng(0)
    draws = (random.multinomial(len(rows), repeats / len(rows)) for _ in range(resamples))
    errors, lengths = np.array([draw @ kinds for draw in draws]).T
    return 100 * errors / np.maximum(1, lengths)


def central_95(rates: np.ndarray) -> list[float]:
    return np.percentile(rates, [2.5, 97.5]).tolist()


def interval(alignments: Sequence[str]) -> list[float]:
    """The 95% bootstrap interval of the error rate, over utterances, in percent."""
    return central_95(resampled_rates(errors_and_lengths(alignments)))


@dataclass(frozen=True)
class Scores:
    references: dict[str, str]  # sorted by id
    hypotheses: dict[str, str]  # with the same ids
    missing: list[str]  # the ids that had no hypothesis
    speakers: dict[str, list[str]]  # each one's ids
    alignments: dict[str, dict[str, str]]  # for wer, cer and mer: each id's steps

    def counts(self, rate: str, speaker: str | None = None) -> Counts:
        names = self.references if speaker is None else self.speakers[speaker]
        return Counts.of([self.alignments[rate][name] for name in names])

    def aligned_words(self, name: str) -> Iterator[tuple[str, str, str]]:
        words = self.references[name].split(), self.hypotheses[name].split()
        return side_by_side(self.alignments["wer"][name], *words)

    def case_errors(self) -> int:
        """How many words are wrong only in their letter case."""
        return sum(
            step == "S" and reference.casefold() == hypothesis.casefold()
            for name in self.references
            for step, reference, hypothesis in self.aligned_words(name)
        )

    def summary(self) -> dict[str, Any]:
        """The content of score.json."""
        intervals = {
            f"{rate}_interval": interval(list(alignments.values()))
            for rate, alignments in self.alignments.items()
        }
        return {
            "version": SCORE_VERSION,
            **self._figures(None),
            **intervals,
            "missing_hypotheses": len(self.missing),
            "speakers": {speaker: self._figures(speaker) for speaker in self.speakers},
        }

    def _figures(self, speaker: str | None) -> dict[str, Any]:
        counts = {rate: self.counts(rate, speaker) for rate in self.alignments}
        return {
            **{rate: counted.rate for rate, counted in counts.items()},
            "utterances": counts["wer"].utterances,
            "words": counts["wer"].length,
            "characters": counts["cer"].length,
            "substitutions": counts["wer"].substitutions,
            "deletions": counts["wer"].deletions,
            "insertions": counts["wer"].insertions,
        }


def score(
    references: Mapping[str, str], hypotheses: Mapping[str, str], speakers: Mapping[str, str]
) -> Scores:
    """Compare texts whose words are parted by single spaces. A missing hypothesis is empty."""
    check_texts(references, hypotheses)
    names = sorted(references)
    if missing := [name for name in names if name not in hypotheses]:
        logger.warning(
            f"{len(missing)} of {len(names)} utterances have no hypothesis, so their words count "
            f"as deletions: {some_of(missing)}."
        )
    references = {name: references[name] for name in names}
    hypotheses = {name: hypotheses.get(name, "") for name in names}
    alignments = {rate: align_texts(references, hypotheses, rate) for rate in ("wer", "cer")}
    is_mixed = has_unspaced(*references.values(), *hypotheses.values())
    alignments["mer"] = (
        align_texts(references, hypotheses, "mer") if is_mixed else alignments["wer"]
    )
    by_speaker = defaultdict(list)
    for name in names:
        by_speaker[speakers[name]].append(name)
    return Scores(references, hypotheses, missing, dict(sorted(by_speaker.items())), alignments)


def check_texts(references: Mapping[str, str], hypotheses: Mapping[str, str]) -> None:
    if not any(references.values()):
        raise UserError("the references hold no words, so there is no error rate.")
    if unknown := [name for name in hypotheses if name not in references]:
        raise UserError(
            f"there are hypotheses with no reference: {some_of(unknown)}. Check that the files "
            "are for the same set, and that those with `words (id)` lines are named *.trn."
        )
    for name, reference in references.items():
        if (length := max(len(reference), len(hypotheses.get(name, "")))) > MAX_CHARACTERS:
            raise UserError(
                f"{name} has {length:,} characters, and at most {MAX_CHARACTERS:,} can be scored "
                "as one utterance. Split it into segments."
            )
