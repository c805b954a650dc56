"""Faulty clips are left out of training, but never out of a set that is scored."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from asr_toolkit.corpus.commands import is_command
from asr_toolkit.corpus.faults import Fault, listing
from asr_toolkit.corpus.probing import probe
from asr_toolkit.corpus.settings import ScreenSettings
from asr_toolkit.corpus.splitting import role_of
from asr_toolkit.corpus.utterance import Utterance
from asr_toolkit.errors import UserError

logger = logging.getLogger(__name__)
_FEW = 3


def are_too_many(faulty: int, total: int, share: float = ScreenSettings.max_left_out) -> bool:
    """Whether so many clips point to a fault of the corpus, and not of a few clips."""
    return faulty > max(_FEW, share * total)


def screen(
    name: str, utterances: Sequence[Utterance], settings: ScreenSettings
) -> tuple[list[Utterance], list[Fault]]:
    """The utterances that the set `name` keeps, and those it leaves out. Runs no command."""
    probes = probe(each for each in utterances if not is_command(each.audio))
    reasons = {each.utterance.id: each.fault for each in probes if each.fault}
    if any(each.text is not None for each in utterances):
        missing = [each for each in utterances if each.text is None]
        reasons = {each.id: f"{each.audio} has no transcript." for each in missing} | reasons
        utterances = [replace(each, text="") if each.text is None else each for each in utterances]
    return leave_out(name, utterances, reasons, settings)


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
        raise UserError(f"{count}:\n{listing(faults)}\nCheck the paths and the format.")
    if are_too_many(len(faults), len(utterances), settings.max_left_out):
        raise UserError(
            f"{count}, too many to leave out:\n{listing(faults)}\n"
            f"Mend them, or raise --max-left-out from {settings.max_left_out:g}."
        )
    return [each for each in utterances if each.id not in reasons], faults
