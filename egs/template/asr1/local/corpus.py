"""Your corpus. Write `prepare`, then run ./run.sh --datadir FOLDER."""

from collections.abc import Iterator
from pathlib import Path

from asr_toolkit.corpus.datadir import Utterance
from asr_toolkit.errors import UserError


def prepare(datadir: Path) -> Iterator[Utterance]:
    """Yield each utterance of the corpus in `datadir`. For example:

        for audio in datadir.glob("*/*.wav"):
            speaker = audio.parent.name
            text = audio.with_suffix(".txt").read_text(encoding="utf-8")
            yield Utterance(f"{speaker}-{audio.stem}", str(audio), text, speaker)

    Ids are unique and hold no spaces; the speaker may be left out. For a part of a long file,
    add `recording=`, `start=` and `end=`, in seconds.

    The audio is then checked, the text is normalised as conf/text.yaml says, and the utterances
    are split into train, dev and test. To keep the corpus's own sets, yield ("test", utterance).
    """
    raise UserError(f"this recipe has no corpus yet. Write prepare() in {__file__}.")
