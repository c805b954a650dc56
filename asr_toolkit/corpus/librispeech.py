"""LibriSpeech's layout, which mini-LibriSpeech shares: <part>/<speaker>/<chapter>/."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from asr_toolkit.corpus.downloading import Archive, fetch
from asr_toolkit.corpus.faults import Fault, refuse
from asr_toolkit.corpus.finding import CorpusMissing, find_audio
from asr_toolkit.corpus.utterance import Utterance
from asr_toolkit.text.tables import read_table

logger = logging.getLogger(__name__)

# Each published part's OpenSLR resource and its number of utterances.
_PARTS = {
    "train-clean-100": (12, 28539),
    "train-clean-360": (12, 104014),
    "train-other-500": (12, 148688),
    "dev-clean": (12, 2703),
    "dev-other": (12, 2864),
    "test-clean": (12, 2620),
    "test-other": (12, 2939),
    "train-clean-5": (31, 1519),
    "dev-clean-2": (31, 1089),
}
_HOSTS = ("https://www.openslr.org", "https://openslr.elda.org")
LISTS = ".trans.txt"
_TRANSCRIPTS = f"*/*/[!.]*{LISTS}"


def find_parts(datadir: Path) -> dict[str, Path]:
    """The folders with this layout in `datadir`/LibriSpeech, or else in `datadir` itself."""
    root = datadir / "LibriSpeech" if (datadir / "LibriSpeech").is_dir() else datadir
    return {part.name: part for part in sorted(root.glob("[!.]*")) if any(part.glob(_TRANSCRIPTS))}


def download_parts(parts: Sequence[str], datadir: Path, downloads: Path) -> None:
    """Fetch `parts`, unless the user has brought a LibriSpeech folder, whatever is in it."""
    found = find_parts(datadir)
    unfinished = datadir.resolve() == downloads.resolve() and found.keys() <= _PARTS.keys()
    if found and not unfinished:
        logger.info("Nothing to download: %s has %s.", datadir, ", ".join(found))
        return
    for part in parts:
        resource, count = _PARTS[part]
        mirrors = tuple(f"{host}/resources/{resource}" for host in _HOSTS)
        fetch(Archive(f"{part}.tar.gz", mirrors, f"LibriSpeech/{part}", count), downloads)


def read_parts(parts: Sequence[str], datadir: Path) -> dict[str, list[Utterance]]:
    """A set for each of `parts`, and for each other folder that a user may want in their place."""
    if not (found := find_parts(datadir)):
        raise CorpusMissing(
            f"LibriSpeech is not under {datadir}. Pass --datadir with the folder that holds "
            f"LibriSpeech/{parts[0]}/, or run stage -1 to download it."
        )
    if missing := [part for part in parts if part not in found]:
        logger.warning(
            "%s lacks %s. Choose --train_set, --train_dev and --recog_set from the sets below.",
            datadir,
            ", ".join(missing),
        )
    else:  # the other published parts are large, and not needed
        found = {name: path for name, path in found.items() if name in parts or name not in _PARTS}
    return {name.replace("-", "_"): _read_part(path) for name, path in found.items()}


def read_list(path: Path, audio: Mapping[str, str]) -> Iterator[Utterance]:
    """A chapter's utterances. `audio` has the files by stem, and may lack some."""
    for key, text in read_table(path).items():
        file = audio.get(key) or str(path.parent / f"{key}.flac")
        yield Utterance(key, file, text, speaker=key.partition("-")[0])


def _read_part(part: Path) -> list[Utterance]:
    audio, utterances, faults = find_audio(part), [], []
    for transcripts in sorted(part.glob(_TRANSCRIPTS)):
        for utterance in read_list(transcripts, audio):
            utterances.append(utterance)
            if utterance.id not in audio:
                faults.append(Fault(str(transcripts), f"{utterance.id} has no audio file."))
    refuse(faults, f"{part} is not whole. Unpack it again.")
    if part.name in _PARTS and (count := len(utterances)) != (published := _PARTS[part.name][1]):
        logger.warning(f"{part} has {count} utterances, but the published one has {published}.")
    return utterances
