"""Training, development and test sets."""

import hashlib
import logging
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from asr_toolkit.corpus.settings import SplitSettings
from asr_toolkit.corpus.utterance import Utterance
from asr_toolkit.errors import UserError

logger = logging.getLogger(__name__)

Sets = dict[str, list[Utterance]]

# In this order, so that AN4's train_dev is a development set.
_ROLE_WORDS = {
    "test": {"test", "testing", "eval", "evaluation"},
    "dev": {"dev", "devel", "development", "val", "valid", "validation"},
    "train": {"train", "training"},
}
# What two sets should not share, best first.
_GROUPINGS: dict[str, Callable[[Utterance], str]] = {
    # An utterance that is its own speaker has an unknown one, likely shared within its recording.
    "speaker": lambda each: (
        (each.recording or each.id) if each.speaker in ("", each.id) else each.speaker
    ),
    "recording": lambda each: each.recording or each.id,
    "utterance": lambda each: each.id,
}
_MAX_OVERSIZE = 1.5


def role_of(name: str) -> str:
    """`train`, `dev` or `test` for a name such as test_clean or eval92, or "" if it doesn't say."""
    words = set(re.findall("[a-z]+", name.lower()))
    return next((role for role, known in _ROLE_WORDS.items() if words & known), "")


def seeded_order(names: Iterable[str], seed: int) -> list[str]:
    """A shuffle in which adding or removing a name moves no other, on any Python."""
    return sorted(names, key=lambda name: hashlib.sha256(f"{seed} {name}".encode()).digest())


def complete_sets(own: Mapping[str, Sequence[Utterance]], settings: SplitSettings) -> Sets:
    """Keep a corpus's own sets, and take a missing dev or test out of the training utterances.

    Utterances under the name "" belong to no set yet.
    """
    sets = {name: list(members) for name, members in own.items() if name and members}
    pool = [*sets.get("train", ()), *own.get("", ())]
    if not pool:
        raise UserError(f"the corpus has no training utterances, only {' and '.join(sets)}.")
    fractions = {"test": settings.test_fraction, "dev": settings.dev_fraction}
    sizes = {
        name: min(settings.max_held_out, max(1, round(fraction * len(pool))))
        for name, fraction in fractions.items()
        if fraction and name not in sets
    }
    return sets | (_split(pool, sizes, settings.seed) if sizes else {"train": pool})


def _split(pool: list[Utterance], sizes: dict[str, int], seed: int) -> Sets:
    if any(each.speed != 1 for each in pool):
        raise UserError("perturbed copies would land in different sets. Split before perturbing.")
    if len(pool) <= sum(sizes.values()):
        raise UserError(f"{len(pool)} utterances are too few for train, {' and '.join(sizes)}.")
    # Whole speakers may cost training more than was asked for, but not most of the corpus.
    least_training = min(len(pool) / 2, len(pool) - sum(sizes.values()))
    for unit, key in _GROUPINGS.items():
        groups = defaultdict(list)
        for each in pool:
            groups[key(each)].append(each)
        waiting = {name: groups[name] for name in seeded_order(groups, seed)}
        sets = {name: _take(waiting, size) for name, size in sizes.items()}
        sets["train"] = [each for group in waiting.values() for each in group]
        if all(sets.values()) and len(sets["train"]) >= least_training:
            break
        logger.warning("Too few %ss to keep them apart: the sets share %ss.", unit, unit)
    return {name: sorted(members, key=lambda each: each.id) for name, members in sets.items()}


def _take(waiting: Sets, size: int) -> list[Utterance]:
    """Remove whole groups from `waiting` until they hold about `size` utterances."""
    taken: list[Utterance] = []
    for name in list(waiting):
        if len(taken) >= size:
            break
        if len(taken) + len(waiting[name]) <= size * _MAX_OVERSIZE:
            taken += waiting.pop(name)
    if waiting and len(taken) < size / 2:
        taken += waiting.pop(min(waiting, key=lambda name: len(waiting[name])))
    return taken
