"""New recipes: a copy of a shipped one, or the template filled in for a user's corpus."""

import logging
import re
import shlex
import shutil
import unicodedata
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path

from asr_toolkit.corpus.importing import import_corpus
from asr_toolkit.corpus.settings import (
    NO_COLUMN,
    ImportSettings,
    ScreenSettings,
    SplitSettings,
    TableSettings,
)
from asr_toolkit.corpus.summary import Summary, summarize
from asr_toolkit.errors import UserError, did_you_mean
from asr_toolkit.files import read_text, write_text
from asr_toolkit.options import flag, settings_from
from asr_toolkit.recipe import sizing
from asr_toolkit.recipe.flags import changed
from asr_toolkit.recipe.install import EGS, PROGRAMS, UTILS
from asr_toolkit.recipe.settings import PERTURBED
from asr_toolkit.text.normalize import normalize
from asr_toolkit.text.normalize_settings import NormalizeSettings

logger = logging.getLogger(__name__)

TEMPLATE = "template"
_COPIED = ("*.sh", "*.md", "conf/*", "local/*.*", "corpus/*")
_IMPORTER = '''\
"""Reads the table or folder that run.sh names as `datadir`."""

from collections.abc import Iterator
from pathlib import Path

from asr_toolkit.corpus.datadir import Utterance
from asr_toolkit.corpus.importing import read_corpus
from asr_toolkit.corpus.settings import TableSettings

COLUMNS = TableSettings({columns})


def prepare(datadir: Path) -> Iterator[Utterance | tuple[str, Utterance]]:
    for name, utterances in read_corpus(datadir, COLUMNS).items():
        for utterance in utterances:
            # A missing dev or test set is split from the utterances that are given no set.
            yield utterance if name in ("", "train") else (name, utterance)
'''


def shipped_recipes() -> list[str]:
    return sorted(path.parents[1].name for path in EGS.glob("*/asr1/run.sh"))


def copy_recipe(name: str, folder: Path) -> None:
    if name not in (known := shipped_recipes()):
        raise UserError(
            f"there is no recipe {name}.{did_you_mean(name, known)} "
            f"--from takes one of: {', '.join(known)}."
        )
    _require_empty(folder)
    source = EGS / name / "asr1"
    for file in (path for pattern in _COPIED for path in source.glob(pattern) if path.is_file()):
        copy = folder / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    _assign(folder / "path.sh", {"asrtk_utils": str(UTILS), "asrtk_programs": str(PROGRAMS)})
    mode = (folder / "run.sh").stat().st_mode
    (folder / "run.sh").chmod(mode | (mode & 0o444) >> 2)


def recipe_for_corpus(
    source: Path, folder: Path, settings: ImportSettings, text: NormalizeSettings
) -> Summary:
    """Nothing is written unless the corpus can be read. Returns the training set's figures."""
    _require_empty(folder)
    if settings.audio_dir:  # The recipe will read it from its own folder.
        settings = replace(settings, audio_dir=str(Path(settings.audio_dir).absolute()))
    if settings.speaker_column == NO_COLUMN:
        settings = replace(settings, guess_speakers=False)
    sets = import_corpus(source, settings)
    train = summarize(replace(u, text=normalize(u.text or "", text)) for u in sets["train"])
    if not train.words:
        raise UserError(f"{source} has no training clip with both audio and words.")
    _advise_on_text(train)

    copy_recipe(TEMPLATE, folder)
    columns = changed(settings_from(TableSettings, asdict(settings)))
    arguments = ", ".join(f"{name}={value!r}" for name, value in columns.items())
    write_text(folder / "local/corpus.py", _IMPORTER.format(columns=arguments))
    held_out: list[str] = [name for name in ("dev", "test") if name in sets] or ["train"]
    run_sh = {
        "train_set": "train" + (PERTURBED if sizing.is_worth_perturbing(train) else ""),
        "train_dev": held_out[0],
        "recog_set": " ".join(held_out),
        "datadir": str(source.absolute()),
        "watch": ".",
    }
    _assign(folder / "run.sh", run_sh)
    screening = asdict(settings_from(ScreenSettings, asdict(settings)))
    splitting = asdict(settings_from(SplitSettings, asdict(settings)))
    configs = {
        "fbank": sizing.feature_config(train),
        "units": sizing.unit_config(train),
        "train": sizing.training_config(train),
        **sizing.search_configs(train),
        **(sizing.ngram_configs(train) if "dev" in sets else {}),  # on which to tune its weight
        "text": asdict(text),
        "data": screening | splitting,
    }
    for name, config in configs.items():
        lines = [f"{flag(key)[2:]}: {value}\n" for key, value in config.items()]
        write_text(folder / f"conf/{name}.yaml", "".join(lines))
    return train


def _require_empty(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise UserError(f"{folder} is there already, and not an empty folder. Name a new one.")


def _advise_on_text(train: Summary) -> None:
    kinds = {unicodedata.category(character) for character in train.characters}
    advice = ["--case lower"] if {"Lu", "Ll"} <= kinds else []
    advice += ["--punctuation remove"] if train.characters.keys() & set(",.?!，。") else []
    if advice:
        logger.warning(
            "Note: the transcripts keep their capitals or punctuation, which then count as errors. "
            f"To drop them, pass {' '.join(advice)}, or edit conf/text.yaml."
        )


def _assign(script: Path, values: Mapping[str, str]) -> None:
    """Set the variables of a shell script that assigns each on a line of its own."""

    def assigned(line: re.Match[str]) -> str:
        return f"{line[1]}={shlex.quote(values[line[1]])}{line[2] or ''}"

    pattern = rf"^({'|'.join(values)})=.*?( # .*)?$"
    text = re.sub(pattern, assigned, read_text(script), flags=re.MULTILINE)
    script.write_text(text, encoding="utf-8")  # in place, which keeps its mode
