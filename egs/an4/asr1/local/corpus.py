"""CMU's AN4: spelled names, addresses and numbers."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from asr_toolkit.corpus.datadir import Utterance
from asr_toolkit.corpus.downloading import Archive, fetch
from asr_toolkit.corpus.faults import Fault, refuse
from asr_toolkit.corpus.finding import CorpusMissing, find_audio
from asr_toolkit.files import read_lines

ARCHIVE = Archive(
    name="an4_sphere.tar.gz",
    mirrors=(
        "https://huggingface.co/datasets/espnet/an4/resolve/main",
        "https://dldata-public.s3.us-east-2.amazonaws.com",
        "http://www.speech.cs.cmu.edu/databases/an4",
    ),
    folder="an4",
    audio_files=948 + 130,
)
DEV_SIZE = 100
# <s> YES </s> (an251-fash-b): the words, then the prompt, the speaker and the microphone.
LINE = re.compile(r"(?:<s>)?(.*?)(?:</s>)?\s*\(((\w+)-(\w+)-(\w+))\)")

logger = logging.getLogger("asr_toolkit.an4")


def download(datadir: Path, downloads: Path) -> None:
    if root := find_root(datadir):
        logger.info("Nothing to download: AN4 is in %s.", root)
    else:
        fetch(ARCHIVE, downloads)


def prepare(datadir: Path) -> Iterator[tuple[str, Utterance]]:
    if not (root := find_root(datadir)):
        raise CorpusMissing(
            f"AN4 is not under {datadir}. Pass --datadir with the folder that holds an4/, "
            "or run stage -1 to download it."
        )
    audio = find_audio(root / "wav")
    train, test = (
        read(root / f"etc/an4_{name}.transcription", audio) for name in ("train", "test")
    )
    if unused := len(audio) - len(train) - len(test):
        logger.warning("Audio files in %s with no transcript, not used: %d.", root, unused)
    dev_size = min(DEV_SIZE, max(1, len(train) // 5))  # a cut-down copy keeps most for training
    sets = {"train_dev": train[:dev_size], "train_nodev": train[dev_size:], "test": test}
    for name, utterances in sets.items():
        yield from ((name, utterance) for utterance in utterances)


def find_root(datadir: Path) -> Path | None:
    roots = (datadir / "an4", datadir)
    return next((root for root in roots if (root / "etc/an4_train.transcription").exists()), None)


def read(transcription: Path, audio: dict[str, str]) -> list[Utterance]:
    utterances, faults = [], []
    for number, line in read_lines(transcription):
        where = f"{transcription}:{number}"
        if not (match := LINE.fullmatch(line)):
            faults.append(Fault(where, "expected words, then a name such as (an251-fash-b)."))
            continue
        text, stem, prompt, speaker, microphone = match.groups()
        if stem in audio:
            key = f"{speaker}-{prompt}-{microphone}"
            utterances.append(Utterance(key, audio[stem], text, speaker))
        else:
            faults.append(Fault(where, f"{stem} has no audio file."))
    refuse(faults, "This copy of AN4 is not whole. Unpack it again.")
    return sorted(utterances, key=lambda utterance: utterance.id)
