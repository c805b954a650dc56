"""Lets several run.sh share a recipe. The system frees the locks when a run ends, however."""

import errno
import fcntl
import logging
import os
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from asr_toolkit.recipe.fingerprints import digest

logger = logging.getLogger(__name__)

_BUSY = (errno.EACCES, errno.EAGAIN)
_UNSUPPORTED = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL)
_INHERITED = 9  # the descriptor on which run.sh holds the file open


class Locks:
    """Each lock is one byte of one file, at a place that its name gives."""

    def __init__(self, path: Path | None) -> None:
        """With no path, as in a dry run, every lock is free."""
        self._path, self._file = path, _open(path) if path else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Locks, (self._path if self._file else None,)

    @contextmanager
    def making(self, what: Path | str) -> Iterator[None]:
        """Be the only one to write `what`."""
        self._wait(f"make {what}", fcntl.F_WRLCK, what)
        try:
            yield
        finally:
            self._take(f"make {what}", fcntl.F_UNLCK)

    def freeze(self, what: Path) -> None:
        """Keep others from making `what` again, until this run ends."""
        self._wait(f"make {what}", fcntl.F_RDLCK, what)

    def use(self, what: Path) -> None:
        """Keep others from deleting `what`, until this run ends."""
        self._wait(f"use {what}", fcntl.F_RDLCK, what)

    @contextmanager
    def if_unused(self, what: Path) -> Iterator[bool]:
        is_free = self._take(f"use {what}", fcntl.F_WRLCK) and bool(self._file)
        try:
            yield is_free
        finally:
            self._take(f"use {what}", fcntl.F_UNLCK)

    def _wait(self, name: str, mode: int, what: Path | str) -> None:
        if not self._take(name, mode):
            logger.info(f"Waiting for another run.sh, which is at work on {what}.")
            self._take(name, mode, wait=True)

    def _take(self, name: str, mode: int, wait: bool = False) -> bool:
        try:
            if self._file:
                _lock_byte(self._file, int(digest(name), 16) % 2**31, mode, wait)
        except OSError as error:
            if error.errno in _BUSY:
                return False
            if error.errno not in _UNSUPPORTED:
                raise
            logger.warning("This file system has no locks: run one run.sh at a time here.")
            self._file = None
        return True


def _open(path: Path) -> int:
    with suppress(OSError):
        if os.path.samestat(os.fstat(_INHERITED), path.stat()):
            return _INHERITED
    path.parent.mkdir(parents=True, exist_ok=True)
    file = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    os.set_inheritable(file, True)
    return file


def _lock_byte(file: int, byte: int, mode: int, wait: bool) -> None:
    """F_OFD_SETLK or F_OFD_SETLKW, whose locks belong to the open file and not to a process.

    By number, since some builds of Python lack the names.
    """
    if sys.platform == "darwin":
        fcntl.fcntl(file, 90 + wait, struct.pack("qqihh", byte, 1, 0, mode, os.SEEK_SET))
    else:
        fcntl.fcntl(file, 37 + wait, struct.pack("hhqqi4x", mode, os.SEEK_SET, byte, 1, 0))
