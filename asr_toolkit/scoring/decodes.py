"""Reading back the folder that `asrtk score --outdir` wrote."""

from pathlib import Path

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.scoring.rates import check_texts
from asr_toolkit.scoring.transcripts import read_transcripts
from asr_toolkit.text.normalize import split_words


def scored_file(folder: Path, name: str) -> Path:
    if not (folder / name).is_file():
        raise UserError(
            f"{folder} is not a scored decode: it has no {name}. Name a decode folder of a "
            "recipe's stage 5, or one written by `asrtk score --outdir`."
        )
    return folder / name


def read_decode(folder: Path) -> tuple[dict[str, str], dict[str, str]]:
    """The references and the hypotheses, with the same ids in sorted order."""
    references, hypotheses = (_read(scored_file(folder, name)) for name in ("ref.trn", "hyp.trn"))
    try:
        check_texts(references, hypotheses)
    except UserError as error:
        raise UserError(f"{folder}: {error}") from None
    if missing := [name for name in references if name not in hypotheses]:
        raise UserError(
            f"{folder / 'hyp.trn'} lacks {some_of(missing, 3)}. Score the decode again."
        )
    return references, hypotheses


def _read(path: Path) -> dict[str, str]:
    texts = read_transcripts([path])
    return {name: " ".join(split_words(texts[name])) for name in sorted(texts)}
