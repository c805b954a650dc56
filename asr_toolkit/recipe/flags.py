"""The settings of every step, from run.sh's flags and configs, checked before anything runs."""

import argparse
import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from asr_toolkit.batching.settings import BatchSettings
from asr_toolkit.corpus.settings import ScreenSettings, SplitSettings
from asr_toolkit.errors import UserError, errors_of
from asr_toolkit.espnet_flags import LM_FLAGS
from asr_toolkit.features.settings import FeatureSettings, StoreSettings
from asr_toolkit.first_defaults import departures
from asr_toolkit.inference.settings import DecodingSetup, decoding_parser, parse_decoding
from asr_toolkit.models.settings import LmSettings
from asr_toolkit.ngrams.settings import NgramSettings
from asr_toolkit.options import Parser, flag, settings_from
from asr_toolkit.recipe.routing import LM_SET_BY_THE_RECIPE, LM_WORKERS, PROGRAM, sort_words
from asr_toolkit.recipe.settings import RecipeSettings
from asr_toolkit.search.settings import fit_to_model
from asr_toolkit.storage.header import ModelHeader
from asr_toolkit.text.normalize_settings import NormalizeSettings
from asr_toolkit.text.settings import SUBWORDS, UnitSettings
from asr_toolkit.training.lm_settings import LmTextSettings, lm_parser, lm_setup
from asr_toolkit.training.settings import (
    OptimizerSettings,
    TrainingSetup,
    parse_training,
    training_parser,
)
from asr_toolkit.training.sources import choose_units, note_inherited

logger = logging.getLogger(__name__)

_STAGES = """\
Stages: -1 download, 0 data preparation, 1 features, 2 dictionary and manifests,
3 language model, 4 training, 5 decoding and scoring. What is up to date is skipped.
Options are --name value or --name=value; hyphens equal underscores."""
_FORWARDED = """\
Any flag of `asrtk train --help` or `asrtk recog --help` is forwarded, and overrides the
config: --epochs, --ngpu, --device cpu, --num-nodes, --resume, --etype, --beam-size and so on.
A name that several steps share means training; --decode-NAME reaches decoding, --lm-NAME
`asrtk lm-train`, --ngram-NAME `asrtk lm-ngram` (--lm-text adds text to both), and
--split-seed the seed of the sets."""
_DATA_SETTINGS: dict[str, tuple[type, ...]] = {
    "fbank": (FeatureSettings, StoreSettings),
    "units": (UnitSettings,),
    "text": (NormalizeSettings,),
    "data": (ScreenSettings, SplitSettings),
}


@dataclass(frozen=True)
class Forwarded:
    """What a heavy step is told."""

    flags: list[str]
    # Read now and copied beside the results, so that later edits can't reach a waiting job.
    files: dict[str, bytes]

    @property
    def snapshot(self) -> Path | None:
        named = [value for name, value in pairwise(self.flags) if name == "--resume"]
        return Path(named[-1]) if named and not named[-1].startswith("--") else None


@dataclass(frozen=True)
class LmFlags:
    setup: TrainingSetup
    options: dict[str, Any]  # all that differs from the defaults, but for the text
    shaping: dict[str, Any]  # what shapes the model, and differs from its first default
    texts: list[tuple[str, Path]]  # besides the training set's, each with its flag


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
    lm: LmFlags | None
    ngram: NgramSettings | None
    lm_text: list[Path]  # for both, besides the training set's
    units_from: ModelHeader | None  # a model to be fine-tuned, if its units are kept

    @property
    def trains(self) -> bool:
        return self.recipe.runs(4) or bool(self.lm and self.recipe.runs(3))


def parse_flags(argv: Sequence[str], defaults: Sequence[str], caller: Path) -> Flags:
    """`defaults` are the recipe's own flags, and `caller` is the folder where the user stands."""
    parsers = {"recipe": _parser(RecipeSettings), "train": training_parser()}
    parsers |= {"decode": decoding_parser(), "lm": lm_parser(), "ngram": _parser(NgramSettings)}
    # Not its --train-text, which would take the place of the config's.
    parsers["recipe"].add_argument("--lm-text", type=Path, action="append", default=[])
    parsers |= {name: _parser(*kinds) for name, kinds in _DATA_SETTINGS.items()}
    if {"-h", "--help"} & set(argv):
        _show_help(parsers["recipe"].parse(defaults))
    words = sort_words(argv, parsers, caller)
    own = parsers["recipe"].parse([*defaults, *words["recipe"]])
    recipe = settings_from(RecipeSettings, vars(own))
    for name in parsers.keys() - {"recipe"}:
        if config := getattr(recipe, f"{name}_config") or _own_config(name):
            words[name] = ["--config", str(config), *words[name]]
    values: dict[str, Any] = {}
    parsers["units"].set_defaults(unit=None, nbpe=None)  # to tell whether they are asked for
    for name in _DATA_SETTINGS:
        parsers[name].add_config()
        values |= vars(parsers[name].parse(words[name]))
    training, decoding = parse_training(words["train"]), parse_decoding(words["decode"])
    ngram = _ngram_settings(parsers["ngram"], words["ngram"]) if words["ngram"] else None
    has_lm = bool(words["lm"] or (own.lm_text and not ngram))
    lm = _lm_flags(parsers["lm"], words["lm"], own.lm_text) if has_lm else None
    if recipe.runs(5):
        _check_search(decoding, training, has_lm, bool(ngram), words["decode"])
    sources = [source.model for source in training.sources if source.gives_units]
    units, units_from = choose_units(
        values["unit"], values["nbpe"], sources[-1] if sources else None
    )
    if "--nbpe" in words["units"] and units.unit not in SUBWORDS:
        logger.warning("Note: --nbpe has no effect without --unit bpe or --unit unigram.")
    if training.model.frontend.reads_audio:
        values["filetype"] = "sound"
    return Flags(
        recipe,
        _features(settings_from(FeatureSettings, values), training),
        settings_from(StoreSettings, values),
        units,
        settings_from(NormalizeSettings, values),
        settings_from(ScreenSettings, values),
        settings_from(SplitSettings, values),
        training,
        decoding,
        _forwarded(words["train"]),
        _forwarded(words["decode"]),
        lm,
        ngram,
        own.lm_text,
        units_from,
    )


def _check_search(
    decoding: DecodingSetup,
    training: TrainingSetup,
    has_lm: bool,
    has_ngram: bool,
    words: list[str],
) -> None:
    fit_to_model(decoding.search, training.model)
    files = changed(decoding.files)
    for name, path in files.items():
        if not path.is_file():
            raise UserError(f"{flag(name)} {path}: there is no such file.")
    has_lm = has_lm or bool(files.keys() & {"rnnlm", "word_rnnlm"})
    if "--lm-weight" in words and not has_lm:
        logger.warning("Note: --lm-weight has no effect: no language model is configured.")
    if decoding.search.search == "greedy" and (has_lm or has_ngram or files):
        logger.warning("Note: greedy search uses no language model or phrases.")


def _features(given: FeatureSettings, training: TrainingSetup) -> FeatureSettings:
    """An encoder that is fine-tuned keeps the features that it learnt from."""
    for source in reversed(training.sources):
        if not source.gives_features:
            continue
        if not source.model.features:
            raise UserError(
                f"{source.model.path} was trained on features made elsewhere, which a recipe "
                "can't make. Fine-tune it with `asrtk train`, on a dump of such features."
            )
        note_inherited(source.model, given, source.model.features)
        return source.model.features
    return given


def _ngram_settings(parser: Parser, words: list[str]) -> NgramSettings:
    parser.add_config()
    with errors_of("the n-gram model"):
        return settings_from(NgramSettings, vars(parser.parse(words)))


def _lm_flags(parser: Parser, words: list[str], more_text: list[Path]) -> LmFlags:
    arguments, usual = parser.parse(words), vars(parser.parse([]))
    options = {
        name: value
        for name, value in vars(arguments).items()
        if value != usual[name] and not name.startswith("config")
        if name not in (*LM_FLAGS, "backend", "model_module", *LM_WORKERS)  # none has an effect
    }
    if taken := options.keys() & set(LM_SET_BY_THE_RECIPE):
        raise UserError(f"the recipe sets {flag(min(taken))}. Take it out of the LM's config.")
    texts = [("--train-text", path) for path in (*options.pop("train_text", ()), *more_text)]
    if labels := options.pop("train_label", None):
        texts.append(("--train-label", labels))
    for _, path in texts:
        if not path.exists():
            raise UserError(f"the language model's text {path} isn't there.")
    kinds = (LmTextSettings, NormalizeSettings, LmSettings, BatchSettings, OptimizerSettings)
    shaping = departures(*(settings_from(kind, vars(arguments)) for kind in kinds))
    return LmFlags(lm_setup(arguments), options, shaping, texts)


def as_flags(*settings: Any) -> list[str]:
    """The flags that give these settings."""
    return [word for group in settings for word in as_words(changed(group))]


def as_words(values: dict[str, Any]) -> list[str]:
    """A negative number is joined to its flag: alone, -1e-3 would be taken for a flag itself."""
    words = []
    for name, text in zip(map(flag, values), map(str, values.values()), strict=True):
        words += [f"{name}={text}"] if text.startswith("-") else [name, text]
    return words


def changed(settings: Any) -> dict[str, Any]:
    """The fields of a settings dataclass that differ from their defaults."""
    usual = asdict(type(settings)())
    return {name: value for name, value in asdict(settings).items() if value != usual[name]}


def _parser(*kinds: type) -> Parser:
    parser = Parser(PROGRAM)
    for kind in kinds:
        parser.add_settings(kind)
    return parser


def _show_help(defaults: argparse.Namespace) -> None:
    sets = f"--train-set {defaults.train_set} --train-dev {defaults.train_dev}"
    parser = Parser(
        PROGRAM,
        f'{_STAGES}\n\nThis recipe sets {sets} --recog-set "{defaults.recog_set}",\n'
        "and its conf/*.yaml override the defaults below.",
        usage=f"{PROGRAM} [options]",
        epilog=_FORWARDED,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    for kinds in ((RecipeSettings,), *_DATA_SETTINGS.values()):
        for kind in kinds:
            parser.add_settings(kind, without=["seed"])  # which is training's
    parser.parse(["--help"])


def _own_config(name: str) -> Path | None:
    """Training has no useful settings without its file, so that one is never optional."""
    path = Path("conf", f"{name}.yaml")
    if name == "train" and not path.is_file():
        raise UserError(f"there is no {path}. Restore it, or pass --train-config.")
    return path if path.is_file() else None


def _forwarded(words: list[str]) -> Forwarded:
    flags, files = [], {}
    pending = list(words)
    while pending:
        if (word := pending.pop(0)).startswith("--config") or word == "--preprocess-conf":
            files[word] = Path(pending.pop(0)).read_bytes()
        else:
            flags.append(word)
    return Forwarded(flags, files)
