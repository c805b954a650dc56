"""What an experiment folder says of itself, and the rule that one tag is for one model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.first_defaults import changes
from asr_toolkit.options import flag
from asr_toolkit.recipe.fingerprints import UNKNOWN, digest, read_record
from asr_toolkit.recipe.results import scored_decodes
from asr_toolkit.recipe.steps import record_file

EXP = Path("exp")
DESCRIPTION = "experiment.json"
PACKED = "model.asr"


@dataclass(frozen=True)
class Description:
    train_set: str
    tag: str
    settings: dict[str, Any]
    data: str = UNKNOWN  # a fingerprint of the training and validation manifests' content


def others_of(wanted: Description) -> dict[Path, str]:
    """The experiments with this training set and tag but another model, and how each differs."""
    found = {}
    for file in sorted(EXP.glob(f"*/{DESCRIPTION}")):
        other = read_record(file)
        if (other.get("train_set"), other.get("tag")) != (wanted.train_set, wanted.tag):
            continue
        differences = [
            f"{flag(name)} {value} (now {wanted.settings[name]})"
            for name, value in changes(other["settings"], wanted.settings).items()
        ]
        if differences:
            found[file.parent] = some_of(differences)
        elif wanted.data not in (UNKNOWN, other["data"]):
            found[file.parent] = "other audio, transcripts or dictionary"
    return found


def require_free_tag(wanted: Description) -> None:
    for folder, difference in others_of(wanted).items() if wanted.tag else ():
        raise UserError(
            f"--tag {wanted.tag} belongs to {folder}, which has {difference}. "
            "Give the same settings again, choose another --tag, or delete that folder."
        )


def packed_decodes(experiment: Path) -> dict[str, Path]:
    """For each set, the decode with the weights and search settings that are in model.asr."""
    key = read_record(record_file(experiment / PACKED, is_folder=False)).get("key")
    return {
        note.data_set: folder
        for folder, note in scored_decodes(experiment).items()
        if digest(note.search, digest(*note.digests.values())) == key
    }


def keep_old_log(log: Path) -> None:
    """A runner starts its log afresh, but a continued training's earlier part is worth keeping."""
    if log.is_file():
        earlier = len(list(log.parent.glob(f"{log.name}.*")))
        log.rename(f"{log}.{earlier + 1}")
