"""Training, development and test sets."""

import hashlib
import logging
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache

from asr_toolkit.corpus.grouping import grouped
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
_GROUPINGS: tuple[Callable[[Utterance], str], ...] = (
    # An unknown speaker is likely the same throughout a recording.
    lambda each: each.speaker if each.has_speaker else each.recording or each.id,
    lambda each: each.recording or each.id,
    lambda each: each.id,
)
_MAX_OVERSIZE = 1.5


@lru_cache(maxsize=1024)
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
    for name in (name for name in fractions if name in sets):
        if fractions[name] != getattr(SplitSettings, f"{name}_fraction"):
            logger.warning("The corpus has its own %s set, so --%s-fraction is unused.", name, name)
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
    sets, still_wanted = {}, sum(sizes.values())
    # The test set goes first: with few speakers, it is the one to get voices of its own.
    for name, size in sizes.items():
        still_wanted -= size
        most = len(pool) - still_wanted - least_training
        for key in _GROUPINGS:
            groups = grouped(sorted(pool, key=lambda each: each.id), key)
            waiting = {group: groups[group] for group in seeded_order(groups, seed)}
            sets[name] = _take(waiting, size, min(most, size * _MAX_OVERSIZE))
            if 0 < len(sets[name]) <= most:
                break
        pool = [each for group in waiting.values() for each in group]
        _warn_of_shared_voices(name, sets[name], pool)
    sets["train"] = pool
    return {name: sorted(members, key=lambda each: each.id) for name, members in sets.items()}


def _warn_of_shared_voices(name: str, members: list[Utterance], rest: list[Utterance]) -> None:
    if not all(each.has_speaker for each in members):
        cause = "The speakers are unknown"
    elif {each.speaker for each in members} & {each.speaker for each in rest}:
        cause = "There are too few speakers to keep them apart"
    else:
        return
    logger.warning("%s, so the score of %s will be on voices heard in training.", cause, name)


def _take(waiting: Sets, size: int, most: float) -> list[Utterance]:
    """Remove whole groups from `waiting` until they hold about `size` utterances."""
    taken: list[Utterance] = []
    for name in list(waiting):
        if len(taken) >= size:
            break
        if len(taken) + len(waiting[name]) <= most:
            taken += waiting.pop(name)
    if waiting and len(taken) < size / 2:
        taken += waiting.pop(min(waiting, key=lambda name: len(waiting[name])))
    return taken
