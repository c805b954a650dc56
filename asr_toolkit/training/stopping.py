"""When training ends, and whether a stopped run can go on to that end. No torch."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from asr_toolkit.errors import UserError
from asr_toolkit.storage import container
from asr_toolkit.training.settings import TrainingSetup

Log = Sequence[dict[str, float]]

LOSS, ACC = "validation/main/loss", "validation/main/acc"


def ranked_epochs(log: Log, criterion: str) -> list[int]:
    """Epochs from best to worst. Loss breaks ties in accuracy, and stands in for it."""

    def badness(entry: dict[str, float]) -> tuple[float, float]:
        return -entry.get(ACC, 0) if criterion.endswith("acc") else 0, entry[LOSS]

    epochs = [int(entry["epoch"]) for entry in sorted((e for e in log if LOSS in e), key=badness)]
    return [epoch for epoch in epochs if epoch] or epochs  # --epochs 0 counts only until one more


def is_over(setup: TrainingSetup, log: Log, epoch: int) -> bool:
    run = setup.run
    best = ranked_epochs(log, run.early_stop_criterion or setup.optimizer.criterion)
    return bool(best) and (epoch >= run.epochs or 0 < run.patience <= epoch - best[0])


def read_snapshot(path: Path) -> dict[str, Any]:
    """Its identity and progress."""
    return container.read(path, "snapshot")


def require_not_past_end(outdir: Path, setup: TrainingSetup, resume: Path | None) -> None:
    """Refuse to go on from beyond where these settings stop: its result wouldn't be theirs."""
    own = []
    for path in outdir.glob("snapshot.*"):
        with suppress(
            container.DamagedFileError, FileNotFoundError
        ):  # which the trainer deals with
            own.append(read_snapshot(path)["progress"])
    if own:
        place, progress = outdir, max(own, key=lambda each: (each["iteration"], each["epoch"]))
    elif resume:
        place, progress = resume, read_snapshot(resume)["progress"]
    else:
        return
    run, reached = setup.run, progress["epoch"]
    anew = "To train anew, give another --outdir, or in a recipe another --tag."
    if progress["iteration"] and not run.epochs:
        raise UserError(
            f"--epochs 0 asks for the model as it starts, but {place} has been trained. {anew}"
        )
    if reached > run.epochs:
        raise UserError(
            f"--epochs {run.epochs} is fewer than the {reached} that {place} has been trained "
            f"for. Give {reached} or more to go on from there. {anew}"
        )
    log = [entry for entry in progress["log"] if LOSS in entry]
    for count, entry in enumerate(log[:-1] if run.patience else (), start=1):
        if is_over(setup, log[:count], entry["epoch"]):
            raise UserError(
                f"--patience {run.patience} ends training after epoch {entry['epoch']}, but "
                f"{place} has been trained for {reached}. Raise it to go on from there. {anew}"
            )
