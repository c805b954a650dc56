"""Faulty clips are left out of training, but never out of a set that is scored."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain

from asr_toolkit.corpus.commands import is_command
from asr_toolkit.corpus.faults import Fault, listing
from asr_toolkit.corpus.probing import Probe, probe
from asr_toolkit.corpus.settings import ScreenSettings
from asr_toolkit.corpus.splitting import role_of
from asr_toolkit.corpus.utterance import Utterance
from asr_toolkit.errors import UserError

logger = logging.getLogger(__name__)
_FEW = 3
# Training's memory grows with the square of a clip's length.
MAX_TRAINING_SECONDS = 120
HOW_TO_SEGMENT = (
    "Give its sentences' times in a table or a segments file, or find them with "
    "`asrtk align MODEL AUDIO TEXTFILE --data-dir DIR`."
)


def are_too_many(faulty: int, total: int, share: float = ScreenSettings.max_left_out) -> bool:
    """Whether so many clips point to a fault of the corpus, and not of a few clips."""
    return faulty > max(_FEW, share * total)


def screen(
    name: str, utterances: Sequence[Utterance], settings: ScreenSettings, keep_long: bool = False
) -> tuple[list[Utterance], list[Fault]]:
    """The utterances that the set `name` keeps, and those it leaves out. Runs no command."""
    probes = probe(each for each in utterances if not is_command(each.audio))
    timed = (
        Probe(each, (each.end - each.start) / each.speed)
        for each in utterances
        if each.end and is_command(each.audio)
    )
    notable = [each for each in chain(probes, timed) if each.fault or _is_long(each)]
    reasons = {each.utterance.id: each.fault for each in notable if each.fault}
    if keep_long or role_of(name) != "train":
        warn_of_long_clips(name, notable)
    else:
        reasons |= {key: f"{cause} {HOW_TO_SEGMENT}" for key, cause in _long_clips(notable)}
    if any(each.text is not None for each in utterances):
        missing = [each for each in utterances if each.text is None]
        reasons = {each.id: f"{each.audio} has no transcript." for each in missing} | reasons
        utterances = [replace(each, text="") if each.text is None else each for each in utterances]
    return leave_out(name, utterances, reasons, settings)


def warn_of_long_clips(name: str, probes: Iterable[Probe]) -> None:
    if long := _long_clips(probes):
        logger.warning(
            f"{name}: these clips are cut at pauses when they are decoded, but training and "
            f"validation leave them out:\n{listing(long)}\nTo train on one, segment it. "
            + HOW_TO_SEGMENT
        )


def _is_long(clip: Probe) -> bool:
    return clip.seconds > MAX_TRAINING_SECONDS


def _long_clips(probes: Iterable[Probe]) -> list[Fault]:
    return sorted(
        Fault(
            each.utterance.id,
            f"{each.utterance.audio}: the clip is {each.seconds:.0f} s long, and training takes "
            f"up to {MAX_TRAINING_SECONDS} s.",
        )
        for each in probes
        if _is_long(each)
    )


def leave_out(
    name: str, utterances: Sequence[Utterance], reasons: dict[str, str], settings: ScreenSettings
) -> tuple[list[Utterance], list[Fault]]:
    """Apply the rule to the faulty utterances, whose ids are the keys of `reasons`."""
    faults = [Fault(*item) for item in sorted(reasons.items())]
    if not faults:
        return list(utterances), []
    count = f"{name}: {len(faults)} of {len(utterances)} clips are faulty"
    if role_of(name) != "train":
        logger.warning("%s. They stay, as this is no training set:\n%s", count, listing(faults))
        return list(utterances), []
    if len(faults) >= len(utterances):
        raise UserError(f"{count}:\n{listing(faults)}\nThat leaves nothing to train on.")
    if are_too_many(len(faults), len(utterances), settings.max_left_out):
        raise UserError(
            f"{count}, too many to leave out:\n{listing(faults)}\n"
            f"Mend them, or raise --max-left-out from {settings.max_left_out:g}."
        )
    return [each for each in utterances if each.id not in reasons], faults
