"""The output folder: who may write to it, and which run it belongs to. No torch."""

import errno
import fcntl
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from asr_toolkit.errors import UserError
from asr_toolkit.files import read_json, write_json
from asr_toolkit.options import flag
from asr_toolkit.training.settings import TrainingSetup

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
    changes = [
        f"{flag(name)} (then {value}, now {current['settings'][name]})"
        for name, value in stored["settings"].items()
        if current["settings"].get(name, value) != value
    ]
    changes += [name for name, value in stored["data"].items() if current["data"][name] != value]
    if changes:
        raise UserError(
            f"{place} is from another run, which differs in {', '.join(changes)}. Nothing was "
            "overwritten. Restore those to continue it, or choose another --outdir."
        )


def _stopping_rule(setup: TrainingSetup) -> list[Any]:
    return [setup.run.epochs, setup.run.patience, setup.run.early_stop_criterion]


def is_finished(outdir: Path, setup: TrainingSetup, identity: Identity) -> bool:
    """Whether this very run has ended here. Refuses a folder that holds another run's work."""
    has_work = any(outdir.glob("snapshot.*")) or (outdir / "model.best").exists()
    if not has_work or not (outdir / RECORD).exists():
        return False  # snapshots say for themselves which run they are from
    record = read_json(outdir / RECORD)
    if record["version"] > RECORD_VERSION:
        raise UserError(f"{outdir} was written by a later release. Upgrade asr_toolkit.")
    require_same_run(outdir, record["identity"], identity)
    models = (outdir / name for name in ("model.best", "model.last", setup.final_model))
    return record["finished"] == _stopping_rule(setup) and all(map(Path.exists, models))


def write_record(outdir: Path, setup: TrainingSetup, identity: Identity, finished: bool) -> None:
    rule = _stopping_rule(setup) if finished else None
    write_json(outdir / RECORD, {"version": RECORD_VERSION, "identity": identity, "finished": rule})
