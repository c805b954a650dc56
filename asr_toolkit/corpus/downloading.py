"""Fetching a corpus's archives. Its folder appears only once it is whole."""

import gzip
import http.client
import logging
import os
import shutil
import sys
import tarfile
import time
import urllib.error
import urllib.request
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fcntl import LOCK_EX, LOCK_NB, flock
from pathlib import Path, PurePosixPath
from typing import IO

from asr_toolkit.corpus.finding import find_audio
from asr_toolkit.errors import UserError

logger = logging.getLogger(__name__)

MIRROR_VARIABLE = "ASRTK_MIRROR"
_TIMEOUT = 30  # seconds of silence from a server
_CHUNK = 1 << 16
_MAX_EXPANSION = 100  # audio shrinks by far less in an archive


@dataclass(frozen=True)
class Archive:
    name: str  # a .tar.gz file
    mirrors: tuple[str, ...]  # the addresses of folders that hold it
    folder: str  # what it unpacks to
    audio_files: int


class _Unusable(Exception):
    """This copy of an archive is no good; another may be."""


def fetch(archive: Archive, downloads: Path) -> None:
    """Make `downloads`/`archive.folder`, from an archive that is already there or from a mirror."""
    with _alone_in(downloads):
        if (downloads / archive.folder).is_dir():
            return
        packed = downloads / archive.name
        if packed.exists():
            try:
                return _unpack(archive, packed, downloads)
            except _Unusable as error:
                raise UserError(
                    f"{packed.absolute()}: {error}. Put a whole copy there, or delete it to have "
                    "it downloaded again."
                ) from None
        partial, failures = downloads / f"{archive.name}.part", []
        for mirror in os.environ.get(MIRROR_VARIABLE, "").split() or archive.mirrors:
            url = f"{mirror.rstrip('/')}/{archive.name}"
            try:
                _download(url, partial)
                _unpack(archive, partial, downloads)
            except _Unusable as error:
                partial.unlink()
                failures.append(f"  {url}: {error}")
            except (urllib.error.URLError, ValueError) as error:
                failures.append(f"  {url}: {error}")
            else:
                partial.rename(packed)
                return None
    raise UserError(
        "\n".join([f"could not download {archive.name}:", *failures])
        + f"\nRun again to resume, or put the file at {packed.absolute()}, or pass --datadir "
        f"with the folder that holds {archive.folder}/."
    )


@contextmanager
def _alone_in(downloads: Path) -> Iterator[None]:
    downloads.mkdir(parents=True, exist_ok=True)
    with (downloads / ".lock").open("w") as lock:
        try:
            flock(lock, LOCK_EX | LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another run is downloading into {downloads}. Wait for it.") from None
        except OSError:
            pass  # some network file systems have no locks
        yield


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _download(url: str, partial: Path) -> None:
    """Complete `partial`, reconnecting for as long as each connection gets further."""
    logger.info("Downloading %s", url)
    while True:
        before = _size(partial)
        try:
            return _transfer(url, partial)
        except (http.client.HTTPException, ConnectionError, TimeoutError) as error:
            if _size(partial) <= before:
                raise urllib.error.URLError(f"the transfer broke off: {error}") from None


def _transfer(url: str, partial: Path) -> None:
    have = _size(partial)
    request = urllib.request.Request(url, headers={"Range": f"bytes={have}-"} if have else {})
    try:
        response = urllib.request.urlopen(request, timeout=_TIMEOUT)
    except urllib.error.HTTPError as error:
        error.close()
        if have and error.code == http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # nothing is left to send
        raise
    if response.status != http.HTTPStatus.PARTIAL_CONTENT:
        have = 0
    length = response.headers.get("Content-Length")
    total = have + int(length) if length else None
    with response, partial.open("ab" if have else "wb") as file:
        _copy_with_progress(response, file, total)
    if total and _size(partial) < total:
        raise ConnectionError(f"{_size(partial)} of {total} bytes came")


def _copy_with_progress(
    response: http.client.HTTPResponse, file: IO[bytes], total: int | None
) -> None:
    # One line redrawn on a terminal; now and then a new one in a log.
    interval, end = (0.2, "\r") if sys.stderr.isatty() else (10, "\n")
    shown = time.monotonic()
    while True:
        data = response.read1(_CHUNK)
        file.write(data)
        if not data or time.monotonic() - shown > interval:
            share = f" of {total / 1e6:.1f} MB ({file.tell() / total:.0%})" if total else " MB"
            print(f"  {file.tell() / 1e6:.1f}{share}", end=end if data else "\n", file=sys.stderr)
            shown = time.monotonic()
        if not data:
            return


def _unpack(archive: Archive, packed: Path, downloads: Path) -> None:
    logger.info("Unpacking %s", archive.name)
    scratch = downloads / ".unpacking"
    shutil.rmtree(scratch, ignore_errors=True)  # what a killed run left
    try:
        _extract(packed, scratch)
        if (found := len(find_audio(scratch / archive.folder))) < archive.audio_files:
            raise _Unusable(f"{archive.folder}/ has {found} audio files, not {archive.audio_files}")
        (downloads / archive.folder).parent.mkdir(exist_ok=True)
        (scratch / archive.folder).rename(downloads / archive.folder)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise _Unusable(f"the archive is cut short or damaged ({error})") from None
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _extract(packed: Path, folder: Path) -> None:
    """Write only plain files, so that no link or device can lead outside `folder`."""
    room = _MAX_EXPANSION * _size(packed) + 10**8
    with gzip.open(packed) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
        for member in tar:
            name = PurePosixPath(member.name)
            if name.is_absolute() or ".." in name.parts:
                raise _Unusable(f"its entry {member.name} points outside the archive")
            if (room := room - member.size) < 0:
                raise _Unusable(f"it unpacks to over {_MAX_EXPANSION} times its size")
            if member.isfile() and (content := tar.extractfile(member)):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                with (folder / name).open("wb") as file:
                    shutil.copyfileobj(content, file)
        while stream.read(_CHUNK):  # gzip checks its checksum at the very end
            pass
