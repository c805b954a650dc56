"""The flags of `asrtk train`, which a recipe can check without torch."""

import argparse
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from asr_toolkit.batching.settings import AugmentSettings, BatchSettings, read_preprocess_conf
from asr_toolkit.errors import UserError
from asr_toolkit.espnet_flags import TRAINING_FLAGS, accept_espnet_flags, note_unused_flags
from asr_toolkit.first_defaults import departures
from asr_toolkit.models.settings import LmSettings, ModelSettings, add_model_flags
from asr_toolkit.options import Parser, flag, rules_of, setting, settings_from, values_of
from asr_toolkit.training.sources import (
    Source,
    StartSettings,
    inherit_architecture,
    parts_of,
    read_sources,
)

logger = logging.getLogger(__name__)

LENGTH_SETTINGS = ("epochs", "patience", "early_stop_criterion")
MIN_EPS = 1e-30  # much less is zero in float32, and a weight with no gradient would get 0 / 0


@dataclass(frozen=True)
class OptimizerSettings:
    """Optimisation."""

    opt: str = setting(
        "adamw",
        "optimizer; whitened is adamw on decorrelated gradients",
        choices=("adamw", "whitened", "adam", "adadelta", "sgd", "noam"),
    )
    lr: float | None = setting(
        None,
        "peak learning rate: 0.001 if not given, 1 for adadelta and sgd; for noam its factor, 10",
        aliases=("transformer_lr",),
        minimum=0,
    )
    schedule: str = setting(
        "constant",
        "the rate after warm-up; cosine falls to zero at the last epoch",
        choices=("constant", "cosine", "inverse-sqrt"),
    )
    warmup_steps: int | None = setting(
        None,
        "updates over which the rate rises: none if not given, 25000 for noam",
        aliases=("transformer_warmup_steps",),
        minimum=0,
    )
    eps: float = setting(1e-8, "the optimizer's epsilon", minimum=MIN_EPS)
    eps_decay: float = setting(
        0.01,
        "adadelta: after a worse epoch, reload the best model and scale eps by this; 0 never does",
        minimum=0,
    )
    weight_decay: float = setting(0.0, "weight decay", minimum=0)
    grad_clip: float = setting(
        5.0, "largest norm of an update's gradient; 0 for any", aliases=("gradclip",), minimum=0
    )
    criterion: str = setting(
        "acc", "what makes a model best; loss when there is no decoder", choices=("acc", "loss")
    )
    n_average: int = setting(1, "average this many epochs' weights into model.avg", minimum=1)
    average_of: str = setting("last", "which epochs are averaged", choices=("last", "best"))
    freeze_mods: str = setting("", "parts that don't learn, with commas: enc, dec, att, ctc")
    train_dtype: str = setting(
        "float32",
        "precision; the 16-bit ones are mixed, with weights and losses in float32",
        choices=("float32", "float64", "bfloat16", "float16"),
    )
    seed: int = setting(1, "seeds weights, batch order, augmentation and dropout", minimum=0)

    def __post_init__(self) -> None:
        if self.opt == "noam" and self.schedule != "constant":
            raise UserError("--opt noam has a schedule of its own. Pass --schedule constant.")
        if self.schedule == "inverse-sqrt" and not self.warmup_steps:
            raise UserError("--schedule inverse-sqrt needs --warmup-steps.")
        parts_of("--freeze-mods", self.freeze_mods)

    @property
    def frozen_parts(self) -> list[str]:
        return parts_of("--freeze-mods", self.freeze_mods)


@dataclass(frozen=True)
class RunSettings:
    """Running.

    These may differ when a run is continued, unless they would have ended it already.
    """

    epochs: int = setting(
        30, "passes over the training set; 0 only validates", aliases=("epoch",), minimum=0
    )
    patience: int = setting(0, "stop after this many epochs with no gain; 0 never does", minimum=0)
    early_stop_criterion: str | None = setting(
        None,
        "the figure that --patience watches, if not --criterion",
        choices=("validation/main/acc", "validation/main/loss"),
    )
    ngpu: int = setting(0, "workers a machine, one a GPU; 0 is one CPU worker", minimum=0)
    device: str = setting("auto", "cpu runs the workers on CPU cores", choices=("auto", "cpu"))
    num_nodes: int = setting(1, "machines, each with --ngpu workers", minimum=1)
    dist_backend: str = setting("nccl", "how workers on GPUs talk", choices=("nccl", "gloo"))
    plain: bool = setting(False, "run torch's own layers, without our faster forms of them")
    snapshot_minutes: float = setting(10.0, "time between snapshots within an epoch", minimum=0)
    save_interval_iters: int = setting(0, "also take one every so many updates", minimum=0)
    keep_snapshots: int = setting(2, "snapshots kept", minimum=1)
    report_interval_iters: int = setting(100, "updates between rows of the table", minimum=1)
    num_save_attention: int = setting(3, "utterances whose attention is plotted", minimum=0)
    tensorboard_dir: Path | None = setting(None, "for TensorBoard, if not OUTDIR/tensorboard")
    loader_timeout: float = setting(120.0, "seconds that reading an utterance may take", minimum=1)
    worker_timeout: float = setting(900.0, "seconds that one step of a worker may take", minimum=1)

    @property
    def uses_gpus(self) -> bool:
        return self.ngpu > 0 and self.device != "cpu"


@dataclass(frozen=True)
class TrainingSetup[Architecture: (ModelSettings, LmSettings)]:
    model: Architecture
    batch: BatchSettings
    augment: AugmentSettings
    optimizer: OptimizerSettings
    run: RunSettings
    sources: tuple[Source, ...] = ()

    def identity(self) -> dict[str, Any]:
        """The settings that change the model or its data."""
        values = {name: value for group in self._groups for name, value in values_of(group).items()}
        return values | dict.fromkeys(("init", "enc_init", "dec_init")) | self._starts

    def departures(self) -> dict[str, Any]:
        """Those of them that differ from their first defaults."""
        return departures(*self._groups) | self._starts

    @property
    def length(self) -> dict[str, Any]:
        """The settings that say when training ends."""
        return {name: getattr(self.run, name) for name in LENGTH_SETTINGS}

    @property
    def _groups(self) -> tuple[Any, ...]:
        return self.model, self.batch, self.augment, self.optimizer

    @property
    def _starts(self) -> dict[str, str]:
        return {s.option: f"{s.model.digest} {','.join(s.parts)}" for s in self.sources}

    @property
    def final_model(self) -> str:
        """The file in the output folder that is meant for decoding."""
        return "model.avg" if self.optimizer.n_average > 1 else "model.best"


def setup_from[Architecture: (ModelSettings, LmSettings)](
    model: Architecture, values: Mapping[str, Any]
) -> TrainingSetup[Architecture]:
    return TrainingSetup(
        model,
        settings_from(BatchSettings, values),
        settings_from(AugmentSettings, values),
        settings_from(OptimizerSettings, values),
        settings_from(RunSettings, values),
    )


def recognizer_setup(arguments: argparse.Namespace) -> TrainingSetup[ModelSettings]:
    values = vars(arguments)
    if arguments.preprocess_conf:
        values = values | read_preprocess_conf(Path(arguments.preprocess_conf))
    note_unused_flags(values, TRAINING_FLAGS)
    model = ModelSettings(**values)
    sources = read_sources(settings_from(StartSettings, values))
    if arguments.init:
        model = inherit_architecture(sources[0].model, model)
    setup = replace(setup_from(model, values), sources=sources)
    if model.ctc and model.ctc.interctc_weight and not model.early_ctc_share:
        logger.info(f"Note: --interctc-weight has no effect with --etype {model.encoder.etype}.")
    if model.frontend.reads_audio and departures(setup.augment).keys() - {"sampling_probability"}:
        logger.info("Note: the front end reads audio, so there are no features to augment.")
    return setup


def trainer_parser(prog: str, description: str) -> Parser:
    """With the flags that every kind of training has."""
    parser = Parser(prog, description)
    parser.add_config()
    parser.add_argument("--dict", type=Path, metavar="FILE", help="the dictionary")
    parser.add_argument("--outdir", type=Path, metavar="DIR", help="for models, snapshots and logs")
    parser.add_argument(
        "--resume", nargs="?", metavar="SNAPSHOT", help="continue from this one, not the newest"
    )
    parser.add_argument("--check-only", action="store_true", help="check the inputs, then stop")
    return parser


def training_parser() -> Parser:
    parser = trainer_parser("asrtk train", "Train a recognizer, or continue its training.")
    parser.add_argument("--train-json", type=Path, metavar="JSON", help="the training manifest")
    parser.add_argument("--valid-json", type=Path, metavar="JSON", help="the validation manifest")
    parser.add_argument(
        "--preprocess-conf",
        nargs="?",
        metavar="YAML",
        help="ESPnet's SpecAugment file, in place of the SpecAugment flags",
    )
    # Configs name the RNN model this way; any other module is a model that doesn't exist here.
    rnn_module = "espnet.nets.pytorch_backend.e2e_asr:E2E"
    parser.add_argument("--model-module", choices=[rnn_module], help=argparse.SUPPRESS)
    others = (BatchSettings, AugmentSettings, OptimizerSettings, RunSettings, StartSettings)
    add_model_flags(parser, taken=[*rules_of(*others), *map(flag, TRAINING_FLAGS)])
    for kind in others:
        parser.add_settings(kind)
    accept_espnet_flags(parser, TRAINING_FLAGS)
    return parser


def parse_training(argv: Sequence[str]) -> TrainingSetup[ModelSettings]:
    return recognizer_setup(training_parser().parse(argv))
