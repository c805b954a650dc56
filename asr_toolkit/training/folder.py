"""The output folder: who may write to it, and which run it belongs to. No torch."""

import errno
import fcntl
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

from asr_toolkit.errors import UserError
from asr_toolkit.files import read_json, write_json
from asr_toolkit.first_defaults import changes
from asr_toolkit.options import flag
from asr_toolkit.training.settings import LENGTH_SETTINGS, TrainingSetup

RECORD = "training.json"
RECORD_VERSION = 1
_LOCK_PATIENCE_SECONDS = 3  # the workers of a run that was just killed need a moment to go

# Under "settings", those that shape the model; under "data", fingerprints of its inputs.
Identity = Mapping[str, Mapping[str, Any]]


@contextmanager
def exclusive(outdir: Path) -> Iterator[None]:
    """Refuse a second trainer. The system frees the lock however this process ends."""
    deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS
    with (outdir / ".lock").open("a") as lock:
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise UserError(
                        f"another trainer is already running in {outdir}. "
                        "Wait for it, stop it, or choose another --outdir."
                    ) from None
                time.sleep(0.1)
            except OSError as error:
                if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                    raise
                logging.getLogger(__name__).warning(
                    f"{outdir} is on a file system without locks: start only one trainer in it."
                )
                break
        yield


def require_same_run(place: Path, stored: Identity, current: Identity) -> None:
    found = [
        f"{flag(name)} (then {value}, now {current['settings'][name]})"
        for name, value in changes(stored["settings"], current["settings"]).items()
    ]
    found += [
        name for name, value in current["data"].items() if stored["data"].get(name, value) != value
    ]
    if found:
        raise UserError(
            f"{place} is from another run, which differs in {', '.join(found)}. Nothing was "
            "overwritten. Restore those to continue it, or choose another --outdir."
        )


def finished_length(outdir: Path) -> dict[str, Any] | None:
    """The settings under which training ended, if it has."""
    rule = _read_record(outdir).get("finished")
    return rule and dict(zip(LENGTH_SETTINGS, rule, strict=True))


def other_length(length: Mapping[str, Any], setup: TrainingSetup) -> dict[str, Any]:
    """Those of `length`'s settings that `setup` doesn't have."""
    # No flag can unset the criterion, but naming the one that it stands for is the same.
    usual = f"validation/main/{setup.optimizer.criterion}"
    then, now = (
        {name: usual if value is None else value for name, value in each.items()}
        for each in (length, setup.length)
    )
    return changes(then, now)


def planned_epochs(outdir: Path) -> list[int]:
    """Each --epochs that the run has been given, in turn."""
    record = _read_record(outdir)
    return record.get("planned_epochs") or (record.get("finished") or [])[:1]


def _read_record(outdir: Path) -> dict[str, Any]:
    record = read_json(outdir / RECORD) if (outdir / RECORD).exists() else {}
    if record and record["version"] > RECORD_VERSION:
        raise UserError(f"{outdir} was written by a later release. Upgrade asr_toolkit.")
    return record


def is_finished(outdir: Path, setup: TrainingSetup, identity: Identity) -> bool:
    """Whether this very run has ended here. Refuses a folder that holds another run's work."""
    has_work = any(outdir.glob("snapshot.*")) or (outdir / "model.best").exists()
    if not has_work or not (record := _read_record(outdir)):
        return False  # snapshots say for themselves which run they are from
    require_same_run(outdir, record["identity"], identity)
    models = (outdir / name for name in ("model.best", "model.last", setup.final_model))
    return finished_length(outdir) == setup.length and all(map(Path.exists, models))


def write_record(outdir: Path, setup: TrainingSetup, identity: Identity, finished: bool) -> None:
    planned = planned_epochs(outdir) if any(outdir.glob("snapshot.*")) else []
    record = {
        "version": RECORD_VERSION,
        "identity": identity,
        "finished": list(setup.length.values()) if finished else None,
        "planned_epochs": [epochs for epochs, _ in groupby([*planned, setup.run.epochs])],
    }
    write_json(outdir / RECORD, record)
