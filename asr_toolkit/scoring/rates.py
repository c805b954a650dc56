"""Word, character and mixed error rates, with bootstrap intervals and by speaker."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.scoring.alignment import align
from asr_toolkit.text.normalize import is_unspaced
from asr_toolkit.text.tokenizer import split_tags

logger = logging.getLogger(__name__)

SCORE_VERSION = 1
# About two hours of speech. The time to align an utterance grows with the square of its length.
MAX_CHARACTERS = 100_000
_RESAMPLES = 1000
_CHUNK = 10_000  # utterances that are held as lists of symbols at one time

_is_unspaced = cache(is_unspaced)


def characters(text: str) -> list[str]:
    """Spaces count, and a tag such as <unk> is one character, as in ESPnet."""
    symbols: list[str] = []
    for stretch, is_tag in split_tags(text):
        symbols += [stretch] if is_tag else stretch
    return symbols


def mixed_units(text: str) -> list[str]:
    """Each character of Chinese and other scripts without spaces, and each word of the rest."""
    units = (
        f" {unit} " if len(unit) == 1 and _is_unspaced(unit) else unit for unit in characters(text)
    )
    return "".join(units).split()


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


def interval(alignments: Sequence[str]) -> list[float]:
    """The 95% bootstrap interval of the error rate, over utterances, in percent."""
    rows = [(len(steps) - steps.count("C"), len(steps) - steps.count("I")) for steps in alignments]
    # Utterances with equal counts are interchangeable, so it is enough to draw how many of each.
    kinds, repeats = np.unique(rows, axis=0, return_counts=True)
    random = np.random.default_rng(0)
    draws = (random.multinomial(len(rows), repeats / len(rows)) for _ in range(_RESAMPLES))
    errors, lengths = np.array([draw @ kinds for draw in draws]).T
    return np.percentile(100 * errors / np.maximum(1, lengths), [2.5, 97.5]).tolist()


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
        """Each step's letter, reference word and hypothesis word. An absent word is empty."""
        reference = iter(self.references[name].split())
        hypothesis = iter(self.hypotheses[name].split())
        for step in self.alignments["wer"][name]:
            expected = "" if step == "I" else next(reference)
            yield step, expected, "" if step == "D" else next(hypothesis)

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
    _check(references, hypotheses)
    names = sorted(references)
    if missing := [name for name in names if name not in hypotheses]:
        logger.warning(
            f"{len(missing)} of {len(names)} utterances have no hypothesis, so their words count "
            f"as deletions: {some_of(missing)}."
        )
    references = {name: references[name] for name in names}
    hypotheses = {name: hypotheses.get(name, "") for name in names}

    def aligned(split: Callable[[str], list[str]]) -> dict[str, str]:
        steps: list[str] = []
        for first in range(0, len(names), _CHUNK):
            chunk = names[first : first + _CHUNK]
            steps += align([(split(references[name]), split(hypotheses[name])) for name in chunk])
        return dict(zip(names, steps, strict=True))

    alignments = {"wer": aligned(str.split), "cer": aligned(characters)}
    alphabet = set().union(*references.values(), *hypotheses.values())
    is_mixed = any(map(is_unspaced, alphabet))
    alignments["mer"] = aligned(mixed_units) if is_mixed else alignments["wer"]
    by_speaker = defaultdict(list)
    for name in names:
        by_speaker[speakers[name]].append(name)
    return Scores(references, hypotheses, missing, dict(sorted(by_speaker.items())), alignments)


def _check(references: Mapping[str, str], hypotheses: Mapping[str, str]) -> None:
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
