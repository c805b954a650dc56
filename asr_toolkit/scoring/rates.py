"""Word, character and mixed error rates, with intervals and by speaker."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from asr_toolkit.corpus.grouping import grouped
from asr_toolkit.errors import some_of
from asr_toolkit.scoring.intervals import interval
from asr_toolkit.scoring.pairs import Pairs, Rules
from asr_toolkit.scoring.units import SPLITS

logger = logging.getLogger(__name__)

SCORE_VERSION = 1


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


@dataclass(frozen=True)
class Scores:
    pairs: Pairs  # sorted by id
    missing: list[str]  # the ids that had no hypothesis
    speakers: dict[str, list[str]]  # each one's ids

    def counts(self, rate: str, speaker: str | None = None) -> Counts:
        steps = self.pairs.steps(rate)
        return Counts.of([steps[name] for name in (self.speakers[speaker] if speaker else steps)])

    def case_errors(self) -> int:
        """How many words are wrong only in their letter case."""
        return sum(
            step == "S" and reference.casefold() == hypothesis.casefold()
            for name in self.pairs.references
            for step, reference, hypothesis in self.pairs.side_by_side(name, "wer")
        )

    def summary(self) -> dict[str, Any]:
        """The content of score.json."""
        # A wrong word is one event, however many of its characters are wrong.
        words = {rate: self.counts("wer" if rate == "wer" else "mer").length for rate in SPLITS}
        intervals = {
            f"{rate}_interval": interval(list(self.pairs.steps(rate).values()), words[rate])
            for rate in SPLITS
        }
        return {
            "version": SCORE_VERSION,
            **self._figures(None),
            **intervals,
            **asdict(self.pairs.rules),
            "missing_hypotheses": len(self.missing),
            "speakers": {speaker: self._figures(speaker) for speaker in self.speakers},
        }

    def _figures(self, speaker: str | None) -> dict[str, Any]:
        counts = {rate: self.counts(rate, speaker) for rate in SPLITS}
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
    references: Mapping[str, str],
    hypotheses: Mapping[str, str],
    speakers: Mapping[str, str],
    rules: Rules,
) -> Scores:
    """Compare texts whose words are parted by single spaces. A missing hypothesis is empty."""
    names = sorted(references)
    if missing := [name for name in names if name not in hypotheses]:
        logger.warning(
            f"{len(missing)} of {len(names)} utterances have no hypothesis, so their words count "
            f"as deletions: {some_of(missing)}."
        )
    references = {name: references[name] for name in names}
    hypotheses = {name: hypotheses.get(name, "") for name in names}
    by_speaker = grouped(names, speakers.__getitem__)
    return Scores(Pairs(references, hypotheses, rules), missing, dict(sorted(by_speaker.items())))
