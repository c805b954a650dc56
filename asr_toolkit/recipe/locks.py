"""Lets several run.sh share a recipe. The system frees a lock when its process ends, however."""

import errno
import fcntl
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from asr_toolkit.recipe.fingerprints import digest

logger = logging.getLogger(__name__)

_BUSY = (errno.EACCES, errno.EAGAIN)
_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


class Locks:
    """Each lock is one byte of one file, at a place that its name gives."""

    def __init__(self, path: Path | None) -> None:
        """With no path, as in a dry run, every lock is free."""
        self._file = None
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("a+b")

    @contextmanager
    def making(self, what: Path | str) -> Iterator[None]:
        """Be the only one to write `what`."""
        self._wait(f"make {what}", fcntl.LOCK_EX, what)
        try:
            yield
        finally:
            self._take(f"make {what}", fcntl.LOCK_UN)

    def freeze(self, what: Path) -> None:
        """Keep others from making `what` again, until this run ends."""
        self._wait(f"make {what}", fcntl.LOCK_SH, what)

    def use(self, what: Path) -> None:
        """Keep others from deleting `what`, until this run ends."""
        self._wait(f"use {what}", fcntl.LOCK_SH, what)

    @contextmanager
    def if_unused(self, what: Path) -> Iterator[bool]:
        is_free = self._take(f"use {what}", fcntl.LOCK_EX | fcntl.LOCK_NB) and bool(self._file)
        try:
            yield is_free
        finally:
            self._take(f"use {what}", fcntl.LOCK_UN)

    def _wait(self, name: str, mode: int, what: Path | str) -> None:
        if not self._take(name, mode | fcntl.LOCK_NB):
            logger.info(f"Waiting for another run.sh, which is at work on {what}.")
            self._take(name, mode)

    def _take(self, name: str, mode: int) -> bool:
        try:
            if self._file:
                fcntl.lockf(self._file, mode, 1, int(digest(name), 16) % 2**31)
        except OSError as error:
            if error.errno in _BUSY:
                return False
            if error.errno not in _UNSUPPORTED:
                raise
            logger.warning("This file system has no locks: run one run.sh at a time here.")
            self._file = None
        return True
