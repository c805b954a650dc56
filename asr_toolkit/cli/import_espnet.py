"""`asrtk import-espnet`"""

import logging
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path

from asr_toolkit.errors import UserError
from asr_toolkit.espnet.config import EspnetConfig, read_config
from asr_toolkit.espnet.units import subword_tokenizer
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.models.settings import LmSettings
from asr_toolkit.options import Parser, flag
from asr_toolkit.text.tokenizer import BARE, Tokenizer

logger = logging.getLogger(__name__)

_FEATURE_SETTINGS = [field.name for field in fields(FeatureSettings)]


def _parser() -> Parser:
    parser = Parser(
        "asrtk import-espnet",
        "Convert an ESPnet1 RNN model or language model. If a model was trained on Kaldi's "
        "filterbank without pitch, give --cmvn and --n-mels, and it can also transcribe audio.",
    )
    parser.add_argument("checkpoint", type=Path, help="a best or averaged model, or a snapshot")
    parser.add_argument("out", type=Path, help="the file to write")
    parser.add_argument("--model-conf", type=Path, help="its model.json, if not beside it")
    parser.add_argument(
        "--cmvn",
        type=Path,
        help="the training set's cmvn.ark, or none if it had none; the model takes raw features",
    )
    units = parser.add_mutually_exclusive_group()
    units.add_argument(
        "--unit",
        choices=("char", "word"),
        help="what the tokens are; by default, they are judged by their look",
    )
    units.add_argument("--subword-model", type=Path, help="the tokens' SentencePiece model")
    parser.add_settings(FeatureSettings)
    parser.set_defaults(**dict.fromkeys(_FEATURE_SETTINGS))  # to tell which ones are given
    return parser


def main(argv: Sequence[str]) -> None:
    arguments = _parser().parse(argv)
    checkpoint, out, cmvn = arguments.checkpoint, arguments.out, arguments.cmvn
    config = read_config(_config_path(arguments))
    if out.exists() and any(out.samefile(source) for source in (checkpoint, config.path)):
        raise UserError(f"{out} is a file being imported. Name a new one to write.")
    tokenizer = _tokenizer(arguments, config)
    given = {
        name: value for name in _FEATURE_SETTINGS if (value := vars(arguments)[name]) is not None
    }
    features = FeatureSettings(**given) if given else None
    is_lm = isinstance(config.settings, LmSettings)
    if is_lm and (cmvn or given):
        name = flag(next(iter(given), "cmvn"))
        raise UserError(f"{checkpoint} is a language model, which has no use for {name}.")

    from asr_toolkit.espnet.importing import import_language_model, import_recognizer

    what = "words" if tokenizer.unit == "word" else "tokens"
    if is_lm:
        import_language_model(checkpoint, config, tokenizer).save(out)
        logger.info(f"Wrote {out}: a language model of {len(config.units)} {what}.")
        return
    import_recognizer(checkpoint, config, tokenizer, cmvn, features).save(out)
    takes = "features without CMVN" if cmvn else "features that are already normalised"
    logger.info(f"Wrote {out}: a model of {len(config.units)} {what}. It takes {takes}.")
    if features and not cmvn:
        logger.warning("Without --cmvn, it can't transcribe audio.")
    if config.preprocess_conf:
        logger.warning(
            f"Training used {config.preprocess_conf}, which isn't applied here. If it does more "
            "than augment, apply it to the features first."
        )


def _config_path(arguments: Namespace) -> Path:
    checkpoint = arguments.checkpoint
    if not checkpoint.is_file():
        raise UserError(f"{checkpoint} is not a file. Name one such as results/model.acc.best.")
    beside = checkpoint.with_name("model.json")
    if arguments.model_conf or beside.exists():
        return arguments.model_conf or beside
    if checkpoint.with_name("config.yaml").exists():
        raise UserError(f"{checkpoint} has ESPnet2's config.yaml. Only ESPnet1's models convert.")
    raise UserError(f"{checkpoint} has no model.json beside it. Name that with --model-conf.")


def _tokenizer(arguments: Namespace, config: EspnetConfig) -> Tokenizer:
    if arguments.subword_model:
        return subword_tokenizer(config.units, arguments.subword_model)
    return Tokenizer(config.units, arguments.unit or BARE)
