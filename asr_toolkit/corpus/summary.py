"""What a corpus is like, for people to read and for choosing a recipe's settings."""

import statistics
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from asr_toolkit.corpus.probing import Probe, probe
from asr_toolkit.corpus.utterance import Utterance
from asr_toolkit.text.normalize import is_unspaced

_MOST_CHARACTERS_SHOWN = 120


@dataclass(frozen=True)
class Summary:
    """Figures of the utterances whose audio could be read."""

    utterances: int
    hours: float
    speakers: int  # those that are known
    sample_rates: dict[int, int]  # utterances at each rate, the commonest rate first
    shortest: float  # seconds
    median: float
    longest: float
    words: int
    distinct_words: int
    characters: dict[str, int]  # how often each occurs, the commonest first; no space
    uses_spaces: bool  # False for Chinese, Japanese, Thai and the like

    def __str__(self) -> str:
        rates = ", ".join(f"{rate} Hz ({count})" for rate, count in self.sample_rates.items())
        shown = "".join(sorted(list(self.characters)[:_MOST_CHARACTERS_SHOWN]))
        rows = {
            "utterances": self.utterances,
            "hours": f"{self.hours:.3f}",
            "speakers": self.speakers or "unknown",
            "sample rates": rates,
            "lengths": f"{self.shortest:.2f} to {self.longest:.2f} s, median {self.median:.2f} s",
            "words": f"{self.words} ({self.distinct_words} distinct)",
            "characters": f"{len(self.characters)} distinct: {shown}",
        }
        return "\n".join(f"{name:<14}{value}" for name, value in rows.items())


def summarize(utterances: Iterable[Utterance]) -> Summary:
    """Reads the header of each audio file, and runs the commands of a wav.scp."""
    return summarize_probes(probe(utterances))


def summarize_probes(probes: Iterable[Probe]) -> Summary:
    sound = [each for each in probes if not each.fault]
    lengths = [each.seconds for each in sound] or [0.0]
    words: Counter[str] = Counter()
    for each in sound:
        words.update((each.utterance.text or "").split())
    characters: Counter[str] = Counter()
    for word, count in words.items():
        for character in word:
            characters[character] += count
    unspaced = sum(count for character, count in characters.items() if is_unspaced(character))
    return Summary(
        utterances=len(sound),
        hours=sum(lengths) / 3600,
        speakers=len({each.utterance.speaker for each in sound if each.utterance.has_speaker}),
        sample_rates=dict(Counter(each.rate for each in sound).most_common()),
        shortest=min(lengths),
        median=statistics.median(lengths),
        longest=max(lengths),
        words=words.total(),
        distinct_words=len(words),
        characters=dict(characters.most_common()),
        uses_spaces=2 * unspaced <= characters.total(),
    )
