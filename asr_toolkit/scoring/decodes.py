"""Reading back the folder that `asrtk score --outdir` wrote."""

from pathlib import Path
from typing import Any

from asr_toolkit.errors import UserError, errors_of, some_of
from asr_toolkit.files import read_json
from asr_toolkit.options import settings_from
from asr_toolkit.scoring.pairs import Pairs, Rules
from asr_toolkit.scoring.transcripts import read_trn
from asr_toolkit.text.normalize import split_words


def scored_file(folder: Path, name: str) -> Path:
    if not (folder / name).is_file():
        raise UserError(
            f"{folder} is not a scored decode: it has no {name}. Name a decode folder of a "
            "recipe's stage 5, or one written by `asrtk score --outdir`."
        )
    return folder / name


def stored_score(folder: Path) -> dict[str, Any] | None:
    score = read_json(file) if (file := folder / "score.json").is_file() else None
    return score if isinstance(score, dict) else None


def read_decode(folder: Path) -> Pairs:
    """In the order of the ids, and under the rules that it was scored by."""
    references, hypotheses = (_read(scored_file(folder, name)) for name in ("ref.trn", "hyp.trn"))
    if unknown := [name for name in hypotheses if name not in references]:
        raise UserError(f"{folder}: there are hypotheses with no reference: {some_of(unknown)}.")
    if missing := [name for name in references if name not in hypotheses]:
        raise UserError(
            f"{folder / 'hyp.trn'} lacks {some_of(missing, 3)}. Score the decode again."
        )
    score = stored_score(folder)
    rules = Rules(markup="all") if score is None else settings_from(Rules, score)
    with errors_of(folder):
        return Pairs(references, hypotheses, rules)


def _read(path: Path) -> dict[str, str]:
    texts = read_trn(path)
    return {name: " ".join(split_words(texts[name])) for name in sorted(texts)}
