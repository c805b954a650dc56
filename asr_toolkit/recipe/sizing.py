"""Settings that suit a corpus's size, sample rate and script. A start for tuning, not its end."""

import math
from pathlib import Path
from typing import Any

from asr_toolkit.corpus.summary import Summary
from asr_toolkit.options import read_yaml
from asr_toolkit.recipe.install import EGS

_SMALL_HOURS = 10
# Below so many hours, start from this recipe's model.
_MODELS = (
    (3, "an4/asr1/conf/train.yaml"),
    (_SMALL_HOURS, "mini_librispeech/asr1/conf/train.yaml"),
    (50, "commonvoice/asr1/conf/train_small.yaml"),
    (math.inf, "commonvoice/asr1/conf/train.yaml"),
)
_SUBWORDS = ((_SMALL_HOURS, 0), (100, 500), (500, 2000), (math.inf, 5000))
_MOST_HOURS_TO_PERTURB = 100
_SMALL_VOCABULARY, _USES_OF_A_WORD = 1000, 20
_LEAST_UPDATES, _MOST_EPOCHS = 4000, 100


def is_worth_perturbing(train: Summary) -> bool:
    return train.hours < _MOST_HOURS_TO_PERTURB


def feature_config(train: Summary) -> dict[str, Any]:
    """Most of the audio's own band, up to the 8 kHz that speech needs."""
    rate = min(next(iter(train.sample_rates)), 16000)
    is_small = train.hours < _SMALL_HOURS
    config = {"sample-rate": rate, "n-mels": 40 if is_small or rate < 16000 else 80}
    return config | ({} if is_worth_perturbing(train) else {"compress": "true"})


def unit_config(train: Summary) -> dict[str, Any]:
    if not train.uses_spaces:
        return {"unit": "char"}
    # Commands, digits and the like: every word is heard often enough to be learnt whole.
    if train.distinct_words <= min(_SMALL_VOCABULARY, train.words / _USES_OF_A_WORD):
        return {"unit": "word"}
    pieces = next(count for hours, count in _SUBWORDS if train.hours < hours)
    # Subwords need room beyond the alphabet (large in Korean), and enough words to be cut from.
    if 3 * len(train.characters) < pieces <= train.distinct_words / 2:
        return {"unit": "unigram", "nbpe": pieces}
    return {"unit": "char"}


def training_config(train: Summary) -> dict[str, Any]:
    config = read_yaml(_model_config(train))
    utterances = train.utterances * (3 if is_worth_perturbing(train) else 1)
    updates = math.ceil(utterances / int(config["batch-size"]))  # an epoch
    epochs = max(int(config["epochs"]), min(_MOST_EPOCHS, math.ceil(_LEAST_UPDATES / updates)))
    warmup = min(int(config["warmup-steps"]), epochs * updates // 10)
    return config | {"epochs": epochs, "warmup-steps": warmup}


def search_configs(train: Summary) -> dict[str, dict[str, Any]]:
    """The search that goes with the model, and its language model if it has one."""
    paths = (_model_config(train).with_name(f"{name}.yaml") for name in ("decode", "lm"))
    return {path.stem: read_yaml(path) for path in paths if path.exists()}


def ngram_configs(train: Summary) -> dict[str, dict[str, Any]]:
    """A word n-gram model mends the spelling of a recognizer that has heard little speech."""
    spells_words = train.uses_spaces and unit_config(train)["unit"] != "word"
    return {"ngram": {"order": 3}} if spells_words and train.hours < _SMALL_HOURS else {}


def _model_config(train: Summary) -> Path:
    return EGS / next(name for hours, name in _MODELS if train.hours < hours)
