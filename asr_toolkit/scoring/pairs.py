"""References beside their hypotheses, aligned in the units of any rate."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from asr_toolkit.errors import UserError
from asr_toolkit.scoring.alignment import fewest_edits, sclite_steps
from asr_toolkit.scoring.markup import Network, may_have_markup, parse
from asr_toolkit.scoring.networks import align_networks
from asr_toolkit.scoring.units import SPLITS, has_unspaced

# About twenty hours of speech. The time to align an utterance grows with the square of its length.
MAX_CHARACTERS = 1_000_000
MAX_WORDS_WITH_MARKUP = 30_000  # so does the memory, when there is markup


@dataclass(frozen=True)
class Rules:
    """How errors are counted. The defaults are those of a score.json that names none."""

    markup: str = "none"
    costs: str = "sclite"  # or "equal", as in jiwer


class Pairs:
    def __init__(
        self, references: Mapping[str, str], hypotheses: Mapping[str, str], rules: Rules
    ) -> None:
        """Both have the same ids, and single spaces between words."""
        _check_lengths(references, hypotheses)
        self.references, self.hypotheses, self.rules = references, hypotheses, rules
        marked = {
            name: (self._network(name, text), self._network(name, hypotheses[name]))
            for name, text in references.items()
            if rules.markup != "none" and may_have_markup(f"{text} {hypotheses[name]}")
        }
        self._readings = dict(zip(marked, align_networks(list(marked.values())), strict=True))
        self._steps: dict[str, dict[str, str]] = {}
        self._is_mixed = has_unspaced(*references.values(), *hypotheses.values())
        if not any(self._texts(name)[0] for name in references):
            raise UserError("the references hold no words, so there is no error rate.")

    def steps(self, rate: str) -> dict[str, str]:
        """For each id, a letter a step: Correct, Substitution, Deletion or Insertion."""
        if rate == "mer" and not self._is_mixed:
            rate = "wer"
        if rate not in self._steps:
            align = fewest_edits if self.rules.costs == "equal" else sclite_steps
            known = {name: each.steps for name, each in self._readings.items() if rate == "wer"}
            self._steps[rate] = {
                name: known[name] if name in known else align(*map(SPLITS[rate], self._texts(name)))
                for name in self.references
            }
        return self._steps[rate]

    def side_by_side(self, name: str, rate: str) -> Iterator[tuple[str, str, str]]:
        """Each step's letter, reference unit and hypothesis unit. An absent unit is empty."""
        said, heard = (iter(SPLITS[rate](text)) for text in self._texts(name))
        for step in self.steps(rate)[name]:
            yield step, "" if step == "I" else next(said), "" if step == "D" else next(heard)

    def _texts(self, name: str) -> tuple[str, str]:
        """Where there is markup, the words that the alignment of words chose."""
        if reading := self._readings.get(name):
            return reading.reference, reading.hypothesis
        return self.references[name], self.hypotheses[name]

    def _network(self, name: str, text: str) -> Network:
        network = parse(text, self.rules.markup)
        if len(network.words) > MAX_WORDS_WITH_MARKUP + 1:
            raise UserError(
                f"{name} has markup and over {MAX_WORDS_WITH_MARKUP:,} words. Split it into "
                "segments, or pass --markup none."
            )
        return network


def _check_lengths(references: Mapping[str, str], hypotheses: Mapping[str, str]) -> None:
    for name, reference in references.items():
        if (length := max(len(reference), len(hypotheses[name]))) > MAX_CHARACTERS:
            raise UserError(
                f"{name} has {length:,} characters, and at most {MAX_CHARACTERS:,} can be scored "
                "as one utterance. Split it into segments."
            )
