"""Sorts the flags of run.sh among the steps, and checks them all before anything runs."""

import argparse
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from asr_toolkit.corpus.settings import ScreenSettings, SplitSettings
from asr_toolkit.errors import UserError, did_you_mean
from asr_toolkit.features.settings import FeatureSettings, StoreSettings
from asr_toolkit.inference.settings import DecodingSetup, decoding_parser, parse_decoding
from asr_toolkit.options import Parser, flag, hyphenated, settings_from
from asr_toolkit.recipe.settings import RecipeSettings
from asr_toolkit.text.normalize_settings import NormalizeSettings
from asr_toolkit.text.settings import UnitSettings
from asr_toolkit.training.settings import TrainingSetup, parse_training, training_parser

logger = logging.getLogger(__name__)

SUBWORDS = ("bpe", "unigram")
_PROGRAM = "run.sh"
_STAGES = """\
Stages: -1 download, 0 data preparation, 1 features, 2 dictionary and manifests,
3 language model, 4 training, 5 decoding and scoring. What is up to date is skipped.
Options are --name value or --name=value; hyphens equal underscores."""
_FORWARDED = """\
Any flag of `asrtk train --help` or `asrtk recog --help` is forwarded, and overrides the
config: --epochs, --ngpu, --device cpu, --num-nodes, --resume, --etype, --beam-size and so on.
A name that several steps share means training; --decode-NAME reaches decoding, and
--split-seed the seed of the sets."""
_DATA_SETTINGS: dict[str, tuple[type, ...]] = {
    "fbank": (FeatureSettings, StoreSettings),
    "units": (UnitSettings,),
    "text": (NormalizeSettings,),
    "data": (ScreenSettings, SplitSettings),
}
_SET_BY_THE_RECIPE = ("--train-json", "--valid-json", "--dict", "--outdir", "--check-only")
_ESPNET_NAMES = {
    "--bpemode": "--unit",
    "--preprocess-config": "--preprocess-conf",
    "--train-config2": "--config2",
    "--train-config3": "--config3",
    "--N": "--minibatches",
}
_FILE_FLAGS = ("--datadir", "--resume", "--config", "--config2", "--config3", "--preprocess-conf")


@dataclass(frozen=True)
class Forwarded:
    """What a heavy step is told."""

    flags: list[str]
    # Read now and copied beside the results, so that later edits can't reach a waiting job.
    files: dict[str, bytes]

    @property
    def names_a_snapshot(self) -> bool:
        pairs = pairwise(self.flags)
        return any(name == "--resume" and not value.startswith("--") for name, value in pairs)


@dataclass(frozen=True)
class Flags:
    recipe: RecipeSettings
    features: FeatureSettings
    store: StoreSettings
    units: UnitSettings
    normalize: NormalizeSettings
    screening: ScreenSettings
    splitting: SplitSettings
    training: TrainingSetup
    decoding: DecodingSetup
    to_train: Forwarded
    to_decode: Forwarded


def parse_flags(argv: Sequence[str], defaults: Sequence[str], caller: Path) -> Flags:
    """`defaults` are the recipe's own flags, and `caller` is the folder where the user stands."""
    parsers = {"recipe": _parser(RecipeSettings), "train": training_parser()}
    parsers["decode"] = decoding_parser()
    parsers |= {name: _parser(*kinds) for name, kinds in _DATA_SETTINGS.items()}
    if {"-h", "--help"} & set(argv):
        _show_help(parsers["recipe"].parse(defaults))
    words = _sort(argv, parsers, caller)
    recipe = settings_from(
        RecipeSettings, vars(parsers["recipe"].parse([*defaults, *words["recipe"]]))
    )
    for name in parsers.keys() - {"recipe"}:
        if config := getattr(recipe, f"{name}_config") or _own_config(name):
            words[name] = ["--config", str(config), *words[name]]
    values: dict[str, Any] = {}
    for name in _DATA_SETTINGS:
        parsers[name].add_config()
        values |= vars(parsers[name].parse(words[name]))
    if "--nbpe" in words["units"] and values["unit"] not in SUBWORDS:
        logger.warning("Note: --nbpe has no effect without --unit bpe or --unit unigram.")
    return Flags(
        recipe,
        settings_from(FeatureSettings, values),
        settings_from(StoreSettings, values),
        settings_from(UnitSettings, values),
        settings_from(NormalizeSettings, values),
        settings_from(ScreenSettings, values),
        settings_from(SplitSettings, values),
        parse_training(words["train"]),
        parse_decoding(words["decode"]),
        _forwarded(words["train"]),
        _forwarded(words["decode"]),
    )


def as_flags(*settings: Any) -> list[str]:
    """The flags that give these settings."""
    pairs = (pair for group in settings for pair in changed(group).items())
    return [word for name, value in pairs for word in (flag(name), str(value))]


def changed(settings: Any) -> dict[str, Any]:
    """The fields of a settings dataclass that differ from their defaults."""
    usual = asdict(type(settings)())
    return {name: value for name, value in asdict(settings).items() if value != usual[name]}


def _parser(*kinds: type) -> Parser:
    parser = Parser(_PROGRAM)
    for kind in kinds:
        parser.add_settings(kind)
    return parser


def _show_help(defaults: argparse.Namespace) -> None:
    sets = f"--train-set {defaults.train_set} --train-dev {defaults.train_dev}"
    parser = Parser(
        _PROGRAM,
        f'{_STAGES}\n\nThis recipe sets {sets} --recog-set "{defaults.recog_set}",\n'
        "and its conf/*.yaml override the defaults below.",
        usage=f"{_PROGRAM} [options]",
        epilog=_FORWARDED,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    for kinds in ((RecipeSettings,), *_DATA_SETTINGS.values()):
        for kind in kinds:
            parser.add_settings(kind)
    parser.parse(["--help"])


def _own_config(name: str) -> Path | None:
    """Training has no useful settings without its file, so that one is never optional."""
    path = Path("conf", f"{name}.yaml")
    if name == "train" and not path.is_file():
        raise UserError(f"there is no {path}. Restore it, or pass --train-config.")
    return path if path.is_file() else None


def _options(argv: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Each flag with its value, if it has one."""
    words = list(argv)
    while words:
        if not words[0].startswith("--"):
            raise UserError(
                f"unexpected argument {words[0]}. Options are --name value, and a value with "
                f"spaces needs quotes. See `{_PROGRAM} --help`."
            )
        name, equals, value = hyphenated(words.pop(0)).partition("=")
        has_next = not equals and bool(words) and not words[0].startswith("--")
        yield _ESPNET_NAMES.get(name, name), words.pop(0) if has_next else value if equals else None


def _sort(argv: Sequence[str], parsers: dict[str, Parser], caller: Path) -> dict[str, list[str]]:
    """The words for each parser. Of several that know a flag, the first gets it."""
    routes: dict[str, tuple[str, str]] = {}
    for step, parser in parsers.items():
        for name in parser.flags():
            routes.setdefault(name, (step, name))
    for name in parsers["decode"].flags():
        routes.setdefault(f"--decode-{name[2:]}", ("decode", name))
    routes["--split-seed"] = ("data", "--seed")
    words: dict[str, list[str]] = {step: [] for step in parsers}
    for given, value in _options(argv):
        if value == "" and (given in _FILE_FLAGS or given.endswith("-config")):
            continue  # as in ESPnet's recipes, where an empty path means none
        if given.startswith("--lm-") or given in ("--rnnlm", "--word-rnnlm", "--ngram-model"):
            raise UserError(f"{given}: language models aren't supported yet. Leave the flag out.")
        if given in _SET_BY_THE_RECIPE:
            raise UserError(
                f"{given} is set by the recipe. Use --train-set, --train-dev, --unit or --tag, "
                "or call `asrtk train` itself."
            )
        if given not in routes:
            nearest = did_you_mean(given, [*routes, *_ESPNET_NAMES])
            raise UserError(f"unknown option {given}.{nearest} See `{_PROGRAM} --help`.")
        step, name = routes[given]
        if value and (name in _FILE_FLAGS or name.endswith("-config")):
            value = _locate(given, value, caller)
        elif name in _FILE_FLAGS and name != "--resume":
            raise UserError(f"{given}: expected one argument, a path.")
        elif value and name == "--tensorboard-dir":
            value = str(caller / value)
        if value is None:
            words[step].append(name)
        else:
            words[step] += [f"{name}={value}"] if value.startswith("-") else [name, value]
    return words


def _locate(name: str, value: str, caller: Path) -> str:
    """A relative path starts where the user stands, or else in the recipe."""
    path = Path(os.path.expanduser(value))  # noqa: PTH111 - pathlib's raises for an unknown user
    for candidate in (caller / path, path.absolute()):
        if candidate.exists():
            return str(candidate.resolve())
    if name == "--datadir":  # only stages -1 and 0 need it to be there
        return str(caller / path)
    nearest = did_you_mean(value, map(str, Path("conf").glob("*.yaml")))
    raise UserError(f"{name} {value}: there is no such file.{nearest}")


def _forwarded(words: list[str]) -> Forwarded:
    flags, files = [], {}
    pending = list(words)
    while pending:
        if (word := pending.pop(0)).startswith("--config") or word == "--preprocess-conf":
            files[word] = Path(pending.pop(0)).read_bytes()
        else:
            flags.append(word)
    return Forwarded(flags, files)
