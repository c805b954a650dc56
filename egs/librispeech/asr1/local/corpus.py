"""LibriSpeech: a set for each of its seven parts, and the unions train_960 and dev."""

from collections.abc import Iterator
from pathlib import Path

from asr_toolkit.corpus.datadir import Utterance
from asr_toolkit.corpus.librispeech import download_parts, read_parts

PARTS = (
    *("dev-clean", "dev-other", "test-clean", "test-other"),
    *("train-clean-100", "train-clean-360", "train-other-500"),
)
UNIONS = {
    "train_960": ("train_clean_100", "train_clean_360", "train_other_500"),
    "dev": ("dev_clean", "dev_other"),
}


def download(datadir: Path, downloads: Path) -> None:
    download_parts(PARTS, datadir, downloads)


def prepare(datadir: Path) -> Iterator[tuple[str, Utterance]]:
    sets = read_parts(PARTS, datadir)
    for union, names in UNIONS.items():
        if all(name in sets for name in names):
            sets[union] = [utterance for name in names for utterance in sets[name]]
    for name, utterances in sets.items():
        yield from ((name, utterance) for utterance in utterances)
