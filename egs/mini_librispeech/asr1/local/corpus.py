"""Mini-LibriSpeech: the sets train_clean_5 and dev_clean_2."""

from collections.abc import Iterator
from pathlib import Path

from asr_toolkit.corpus.datadir import Utterance
from asr_toolkit.corpus.librispeech import download_parts, read_parts

PARTS = ("train-clean-5", "dev-clean-2")


def download(datadir: Path, downloads: Path) -> None:
    download_parts(PARTS, datadir, downloads)


def prepare(datadir: Path) -> Iterator[tuple[str, Utterance]]:
    for name, utterances in read_parts(PARTS, datadir).items():
        yield from ((name, utterance) for utterance in utterances)
