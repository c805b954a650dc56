"""One language of a Common Voice release, with its own train, dev and test.

Mozilla asks each user to accept its terms, so there is no download here.
"""

from collections.abc import Iterator
from pathlib import Path

from asr_toolkit.corpus.datadir import Utterance
from asr_toolkit.corpus.finding import CorpusMissing
from asr_toolkit.corpus.importing import read_corpus
from asr_toolkit.errors import UserError, some_of


def prepare(datadir: Path) -> Iterator[Utterance | tuple[str, Utterance]]:
    patterns = ("train.tsv", "*/train.tsv", "cv-corpus*/*/train.tsv")
    languages = [table.parent for pattern in patterns for table in sorted(datadir.glob(pattern))]
    if not languages:
        raise CorpusMissing(
            f"Common Voice is not under {datadir}. Get a language from "
            "https://commonvoice.mozilla.org/datasets, unpack it, and pass --datadir with the "
            "folder that holds train.tsv and clips/."
        )
    if len(languages) > 1:
        raise UserError(f"pass one of these as --datadir: {some_of(list(map(str, languages)))}.")
    for name, utterances in read_corpus(languages[0]).items():
        # Small languages have an empty dev.tsv. A missing set is split from those given no set.
        yield from (each if name == "train" else (name, each) for each in utterances)
