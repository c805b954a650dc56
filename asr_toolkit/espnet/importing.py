"""An ESPnet checkpoint and its `model.json`, as one of our files."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.espnet.checkpoint import read_weights
from asr_toolkit.espnet.config import EspnetConfig
from asr_toolkit.espnet.weights import convert
from asr_toolkit.features.cmvn import mean_and_std, read_stats
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.models.lm import RnnLm
from asr_toolkit.models.settings import LmSettings, ModelSettings
from asr_toolkit.storage.lm_file import LmFile
from asr_toolkit.storage.model_file import ModelFile
from asr_toolkit.text.tokenizer import Tokenizer

_NO_CMVN = Path("none")  # for a model that was trained without
_PITCH_VALUES = 3  # that Kaldi's make_fbank_pitch.sh adds to a frame


def import_recognizer(
    checkpoint: Path,
    config: EspnetConfig,
    tokenizer: Tokenizer,
    cmvn: Path | None = None,
    features: FeatureSettings | None = None,
) -> ModelFile:
    settings, bins = config.settings, config.bins
    assert isinstance(settings, ModelSettings)
    if features and features.n_mels != bins:
        advice = "Give the --n-mels that it was trained with."
        if bins == features.n_mels + _PITCH_VALUES:
            advice = "The rest is Kaldi's pitch, which isn't made here: leave the settings out."
        raise UserError(f"the model takes {bins} values a frame, not {features.n_mels}. {advice}")

    def build() -> HybridModel:
        return HybridModel(bins, len(tokenizer.tokens), settings)

    model = _filled(build, _converted(checkpoint, config, build))
    if cmvn and cmvn != _NO_CMVN:
        mean, std = map(torch.from_numpy, mean_and_std(read_stats(cmvn)))
        if len(mean) != bins:
            raise UserError(
                f"{cmvn} has {len(mean)} values a frame, but the model takes {bins}. "
                "Name the cmvn.ark of its training set."
            )
        model.frontend.load_state_dict({"mean": mean, "std": std})
    return ModelFile(model, tokenizer, features, takes_normalised=cmvn is None)


def import_language_model(checkpoint: Path, config: EspnetConfig, tokenizer: Tokenizer) -> LmFile:
    settings, outputs = config.settings, len(tokenizer.tokens)
    assert isinstance(settings, LmSettings)
    weights = _converted(checkpoint, config, lambda: RnnLm(outputs, settings))
    # The weights have the last word: tying two that differ would lose one.
    is_tied = settings.tie_weights and weights["output.weight"].equal(weights["embedding.weight"])
    fitting = replace(settings, tie_weights=is_tied)
    return LmFile(_filled(lambda: RnnLm(outputs, fitting), weights), tokenizer)


def _converted(
    checkpoint: Path, config: EspnetConfig, build: Callable[[], nn.Module]
) -> dict[str, Tensor]:
    theirs = read_weights(checkpoint)
    try:
        weights = convert(theirs, config.settings, build)
    except UserError as error:
        raise UserError(
            f"{checkpoint} doesn't fit {config.path}: {error} "
            "If that is another model's, name this one's with --model-conf."
        ) from None
    if broken := [name for name, value in weights.items() if not value.isfinite().all()]:
        raise UserError(
            f"{checkpoint} holds NaN or infinity, in {some_of(broken, 2)}. "
            "Its training diverged: import an earlier snapshot."
        )
    return weights


def _filled[Model: nn.Module](build: Callable[[], Model], weights: dict[str, Tensor]) -> Model:
    model = build()
    model.load_state_dict(model.state_dict() | weights)  # ESPnet has none of our buffers
    return model.eval()
