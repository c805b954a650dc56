"""A corpus's own sets, where only its paths show them."""

import logging
import os
import re
from collections import Counter
from functools import cache

from asr_toolkit.corpus.importers.clips import Clip
from asr_toolkit.corpus.splitting import role_of

logger = logging.getLogger(__name__)

_SURELY_SETS = {"train", "training", "test", "testing"}


def with_sets_of_paths(clips: list[Clip], root: str | None = None) -> list[Clip]:
    """Clips in train/ and test/, or all named like train_1.wav and test_1.wav, get those roles.

    Only folders below `root` count, or by default those below the one that all clips share.
    """
    paths = [clip.utterance.audio.rpartition(os.sep) for clip in clips]
    folders = {folder for folder, _, _ in paths}
    shared = os.path.commonpath([each or os.sep for each in folders])
    if not (root and os.path.relpath(shared, root).lower() in ("train", "training")):
        root = shared

    @cache
    def set_folder(folder: str) -> str:
        return next(filter(role_of, folder.removeprefix(root).split("/")), "")

    names = [set_folder(folder) for folder, _, _ in paths]
    if not _are_sets(set(names)):
        names = [re.split(r"[\W\d_]", name, maxsplit=1)[0] for _, _, name in paths]
        if not all(map(role_of, set(names))) or len(set(map(role_of, set(names)))) < 2:
            return clips
    counts = sorted(Counter(filter(None, names)).items())
    told = ", ".join(f"{count} in {name} as {role_of(name)}" for name, count in counts)
    logger.info("The sets are those that the paths show: %s.", told)
    return [clip._replace(role=role_of(name)) for clip, name in zip(clips, names, strict=True)]


def _are_sets(names: set[str]) -> bool:
    """A speaker may be called Val or Dev, and a folder train_station."""
    roles = {role_of(name) for name in names} - {""}
    return len(roles) > 1 or any(name.lower() in _SURELY_SETS for name in names)
