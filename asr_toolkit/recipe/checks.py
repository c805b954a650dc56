"""Mistakes that would otherwise show only after training, or as a result of other settings."""

import logging
import re
from pathlib import Path

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.options import flag
from asr_toolkit.recipe.flags import Flags, as_words
from asr_toolkit.recipe.sets import DATA
from asr_toolkit.recipe.steps import Step
from asr_toolkit.text.tables import read_table
from asr_toolkit.training.folder import finished_length, other_length, require_same_run
from asr_toolkit.training.stopping import read_snapshot

logger = logging.getLogger(__name__)


def require_same_settings(flags: Flags) -> None:
    """Those of the snapshot that --resume names."""
    if snapshot := flags.to_train.snapshot:
        wanted = {"settings": flags.training.identity(), "data": {}}
        require_same_run(snapshot, read_snapshot(snapshot)["identity"], wanted)


def require_scorable(flags: Flags) -> None:
    for name in flags.recipe.recog_sets:
        if (text := DATA / name / "text").is_file() and not any(read_table(text).values()):
            raise UserError(
                f"{text} holds no words, so the set can't be scored. Add its transcripts, or "
                "leave it out of --recog-set."
            )


def require_written(model: Path, flags: Flags) -> None:
    """Training must be going to write the model that stage 5 is to decode."""
    setup = flags.training
    names = ["model.best", "model.last", "model.loss.best"]
    names += ["model.acc.best"] * setup.model.has_decoder
    names += ["model.avg"] * (setup.optimizer.n_average > 1)
    epoch = re.fullmatch(r"model\.ep\.(\d+)", model.name)
    if not (
        model.name in names or model.is_file() or (epoch and int(epoch[1]) <= setup.run.epochs)
    ):
        raise UserError(
            f"training won't write {model.name}. --recog-model takes one of: {some_of(names)}."
        )


def require_trained_as_asked(training: Step, model: Path, flags: Flags) -> None:
    """For stage 5 alone. It needn't repeat the --epochs of stage 4, but can't ask for others."""
    if not (length := finished_length(model.parent)) or not model.is_file():
        raise UserError(
            f"the training in {training.target} hasn't finished. Run --stage 4 first, "
            "or decode what there is with --recog-model model.best."
        )
    if not (other := other_length(length, flags.training)):
        return
    trained = " ".join(as_words(other))
    given = {"--epochs" if word == "--epoch" else word for word in flags.to_train.flags}
    is_edited = any(
        path.suffix == ".yaml" and not (path.is_file() and path.read_bytes() == content)
        for path, content in training.files.items()
    )
    if is_edited or not given.isdisjoint(map(flag, other)):
        raise UserError(
            f"{model} was trained with {trained}. Give that to decode it as it is, or run "
            "--stage 4 to train on."
        )
    logger.warning(f"Note: {model} was trained with {trained}, and its results will say so.")
