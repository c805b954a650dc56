"""Stages -1 and 0 of a recipe: running its local/corpus.py and writing the sets it yields."""

import logging
import os
import re
import runpy
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from asr_toolkit.corpus.commands import is_command
from asr_toolkit.corpus.datadir import require_writable, write_data_dir
from asr_toolkit.corpus.faults import Fault, listing
from asr_toolkit.corpus.finding import CorpusMissing
from asr_toolkit.corpus.screening import screen
from asr_toolkit.corpus.settings import ScreenSettings, SplitSettings
from asr_toolkit.corpus.speakers import GUESSES_FILE, record_guess, with_guessed_speakers
from asr_toolkit.corpus.splitting import Sets, complete_sets
from asr_toolkit.corpus.utterance import Utterance
from asr_toolkit.errors import UserError
from asr_toolkit.files import write_json
from asr_toolkit.text.normalize import normalize
from asr_toolkit.text.normalize_settings import NormalizeSettings
from asr_toolkit.text.tables import clean_key, write_table

logger = logging.getLogger(__name__)

NORMALIZATION_FILE = "normalization.json"
_LEFT_OUT_FILE = "left_out"
_SET_NAME = re.compile(r"\w[\w.+-]*")


def download_corpus(script: Path, datadir: Path, downloads: Path) -> None:
    if download := _load(script).get("download"):
        download(datadir, downloads)
    else:
        logger.info("%s has nothing to download.", script)


def read_sets(script: Path, datadir: Path, downloads: Path) -> Sets:
    """The utterances that `script` yields, by set. Those without a set are under ""."""
    if not (prepare := _load(script).get("prepare")):
        raise UserError(f"{script} must define prepare(datadir), which yields utterances.")
    try:
        return _gather(script, prepare(datadir))
    except CorpusMissing as missing:
        try:  # stage -1 puts a corpus here when it isn't under datadir
            sets = _gather(script, prepare(downloads))
        except CorpusMissing:
            raise missing from None
        logger.warning("The corpus is not under %s, so the one in %s is used.", datadir, downloads)
        return sets


def _load(script: Path) -> dict[str, Any]:
    if not script.is_file():
        raise UserError(f"{script}: no such file. Expected a recipe's local/corpus.py.")
    return runpy.run_path(str(script.absolute()))


def _gather(script: Path, items: Iterable[Any] | None) -> Sets:
    sets = defaultdict(list)
    for item in items or ():
        match item:
            case Utterance():
                sets[""].append(_tidied(item))
            case (str(name), Utterance() as utterance) if _SET_NAME.fullmatch(name):
                sets[name].append(_tidied(utterance))
            case _:
                raise UserError(
                    f"{script}: prepare() must yield an Utterance, or a set's name (letters, "
                    f"digits, _ . + -) and an Utterance, but it gave {item!r:.200}."
                )
    if not sets:
        raise UserError(f"{script}: prepare() yielded no utterances. Check --datadir.")
    return sets


def _tidied(utterance: Utterance) -> Utterance:
    """With a path that holds in any folder, and text where a script may give paths or numbers."""
    audio = str(utterance.audio)
    if not is_command(audio) and not os.path.isabs(audio):  # noqa: PTH117 (a Path each is slow)
        audio = str(Path(audio).absolute())
    key, speaker = clean_key(str(utterance.id)), clean_key(str(utterance.speaker))
    end = None if utterance.end == -1 else utterance.end
    return replace(utterance, id=key, audio=audio, speaker=speaker, end=end)


def prepare_sets(
    sets: Sets,
    folder: Path,
    text: NormalizeSettings,
    screening: ScreenSettings,
    splitting: SplitSettings,
) -> None:
    """Check, split and normalise `sets`, and write each as `folder`/<name>."""
    kept: Sets = {}
    left_out: dict[str, list[Fault]] = defaultdict(list)
    for name, utterances in sets.items():
        kept[name], faults = screen(name or "train", utterances, screening)
        left_out[name or "train"] += faults
        require_writable(kept[name])  # before a split can put a repeated id in two sets
    kept, guess = with_guessed_speakers(kept) if splitting.guess_speakers else (kept, "")
    if "" in kept:
        kept = complete_sets(kept, splitting)
    for name, utterances in sorted(kept.items()):
        write_set(folder / name, utterances, text, left_out[name], guess)


def write_set(
    path: Path,
    utterances: Sequence[Utterance],
    text: NormalizeSettings,
    left_out: Sequence[Fault],
    guess: str,
) -> None:
    """Write a data directory with normalised text, and record what was done to it."""
    if text.case == "lower" and any(
        "ı" in (u.text or "") and "I" in (u.text or "") for u in utterances
    ):
        logger.warning(
            "The text of %s has both I and ı. To lower I to ı, use --case lower-turkic.", path.name
        )
    normalized = (
        each if each.text is None else replace(each, text=normalize(each.text, text))
        for each in utterances
    )
    write_data_dir(path, normalized)
    write_json(path / NORMALIZATION_FILE, {"version": 1, **asdict(text)})
    (path / GUESSES_FILE).unlink(missing_ok=True)
    record_guess(path, utterances, guess)
    report_written(path, utterances)
    if left_out:
        write_table(path / _LEFT_OUT_FILE, sorted(left_out))
        logger.warning(
            "Left out, and listed in its file %s:\n%s", _LEFT_OUT_FILE, listing(left_out)
        )
    else:
        (path / _LEFT_OUT_FILE).unlink(missing_ok=True)


def report_written(path: Path, utterances: Sequence[Utterance]) -> None:
    speakers = len({each.speaker for each in utterances if each.has_speaker})
    voices = f"{speakers} speakers" if speakers else "speakers unknown"
    logger.info("%s: %d utterances, %s", path.name, len(utterances), voices)
