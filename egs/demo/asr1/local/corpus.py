"""The synthetic corpus of connected digits that ships with this recipe: train, dev and test."""

from collections.abc import Iterator
from pathlib import Path

from asr_toolkit.corpus.datadir import Utterance
from asr_toolkit.corpus.importing import read_corpus

TABLE = Path(__file__).resolve().parents[1] / "corpus" / "utterances.tsv"


def prepare(datadir: Path) -> Iterator[tuple[str, Utterance]]:
    for name, utterances in read_corpus(TABLE).items():
        yield from ((name, utterance) for utterance in utterances)
