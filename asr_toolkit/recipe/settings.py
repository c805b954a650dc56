"""The options of run.sh that belong to no single step."""

import re
from dataclasses import dataclass
from pathlib import Path

from asr_toolkit.errors import UserError
from asr_toolkit.options import setting

PERTURBED = "_perturb"
_MAX_NAME_BYTES = 80  # a set and a tag share one folder name, of at most 255 bytes


@dataclass(frozen=True)
class RecipeSettings:
    """The recipe."""

    stage: int = setting(-1, "first stage", minimum=-1, maximum=5)
    stop_stage: int = setting(5, "last stage", minimum=-1)
    datadir: Path | None = setting(None, "the folder that holds the corpus; it is remembered")
    train_set: str = setting("", "training set; SET_perturb is SET at three speeds")
    train_dev: str = setting("", "validation set")
    recog_set: str = setting("", "sets to decode, with spaces between")
    tag: str = setting("", "ends the experiment's name; one tag is for one model")
    train_config: Path | None = setting(None, "replaces conf/train.yaml", aliases=("config",))
    decode_config: Path | None = setting(None, "replaces conf/decode.yaml")
    lm_config: Path | None = setting(None, "replaces conf/lm.yaml; with neither, there is no LM")
    ngram_config: Path | None = setting(None, "replaces conf/ngram.yaml, for a word n-gram model")
    fbank_config: Path | None = setting(None, "replaces conf/fbank.yaml")
    units_config: Path | None = setting(None, "replaces conf/units.yaml")
    text_config: Path | None = setting(None, "replaces conf/text.yaml")
    data_config: Path | None = setting(None, "replaces conf/data.yaml")
    recog_model: str = setting("", "a file in results/ to decode, in place of the final model")
    tune: bool | None = setting(
        None,
        "stage 5 first tunes the search's weights on the validation set (default: if it uses "
        "stage 3's n-gram model, and --ngram-weight isn't given)",
    )
    embed_audio: bool = setting(False, "report.html holds its audio, in place of links to it")
    nj: int | None = setting(
        None,
        "jobs for a set's features or decoding (default: to suit the set, and the cores or queue)",
        minimum=1,
        maximum=10_000,
    )
    scheduler: str | None = setting(
        None, "overrides cmd.sh", choices=("local", "sge", "slurm", "pbs")
    )
    queue: str = setting("", "the queue or partition for the training job")
    dry_run: bool = setting(False, "print the plan; run and write nothing")

    def __post_init__(self) -> None:
        if self.stage > self.stop_stage:
            raise UserError(
                f"--stage {self.stage} is after --stop-stage {self.stop_stage}: no stage is left."
            )
        if not self.recog_sets:
            raise UserError("--recog-set names no set. To decode none, pass --stop-stage 4.")
        for name in (self.train_set, self.train_dev, *self.recog_sets):
            if not (re.fullmatch(r"\w[^\s/]*", name) and _fits(name)):
                raise UserError(
                    f"{name!r} can't name a set. Give a folder's name under data/, such as "
                    f"train: no spaces or slashes, and at most {_MAX_NAME_BYTES} bytes."
                )
            if name.endswith(2 * PERTURBED):
                raise UserError(
                    f"{name} would be perturbed twice. Use {base_of(name)}, which has every speed."
                )
        if "/" in self.tag or not _fits(self.tag):
            raise UserError(
                f"--tag {self.tag!r} can't end a folder's name. "
                f"Use at most {_MAX_NAME_BYTES} bytes of one line, with no slash."
            )

    @property
    def recog_sets(self) -> list[str]:
        return list(dict.fromkeys(self.recog_set.replace(",", " ").split()))

    def runs(self, stage: int) -> bool:
        return self.stage <= stage <= self.stop_stage


def base_of(name: str) -> str:
    return name.removesuffix(PERTURBED)


def _fits(name: str) -> bool:
    return name.isprintable() and len(name.encode()) <= _MAX_NAME_BYTES
