"""ESPnet's `model.json`: a recognizer's `[idim, odim, arguments]`, or an LM's arguments alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asr_toolkit.errors import UserError, errors_of
from asr_toolkit.files import read_json
from asr_toolkit.models.encoders.settings import RECURRENT_ENCODERS
from asr_toolkit.models.settings import LmSettings, ModelSettings, model_groups
from asr_toolkit.options import checked, rules_of
from asr_toolkit.text.dictionary import BLANK, EOS

MAX_SIZE = 1_000_000  # of any width or count among the arguments

# The arguments that carry over, each with the value that ESPnet takes where a file lacks it.
_MODEL_DEFAULTS = {
    **{"etype": "blstmp", "elayers": 4, "eunits": 300, "eprojs": 320, "subsample": "1"},
    **{"atype": "dot", "adim": 320, "aconv_chans": -1, "aconv_filts": 100, "aheads": 4, "awin": 5},
    **{"dtype": "lstm", "dlayers": 1, "dunits": 320, "context_residual": False},
    **{"mtlalpha": 0.5, "dropout_rate": 0.0, "dropout_rate_decoder": 0.0},
}
_LM_DEFAULTS = {
    **{"type": "lstm", "layer": 2, "unit": 650, "embed_unit": None, "tie_weights": False},
    **{"dropout_rate": 0.0, "emb_dropout_rate": 0.0},
}
_MODEL_MODULES = ("e2e_asr:E2E",)
_LM_MODULES = ("default", "seq_rnn", "default:DefaultRNNLM", "seq_rnn:SequentialRNNLM")


@dataclass(frozen=True)
class EspnetConfig:
    path: Path
    settings: ModelSettings | LmSettings
    units: list[str]  # the dictionary, without blank and end
    bins: int = 0  # a recognizer's values a frame
    preprocess_conf: str | None = None


def read_config(path: Path) -> EspnetConfig:
    content = read_json(path)
    with errors_of(path):
        match content:
            case [int(bins), _, dict(arguments)] if 0 < bins <= MAX_SIZE:
                return _recognizer(path, bins, arguments)
            case [list(), _, dict()]:
                raise UserError("the model has several encoders, and only one can be converted.")
            case {"char_list_dict": dict(ids)}:
                return _language_model(path, ids, content)
        raise UserError("not the model.json that ESPnet's asr_train.py or lm_train.py writes.")


def _recognizer(path: Path, bins: int, arguments: Mapping[str, Any]) -> EspnetConfig:
    _check_kind(arguments, _MODEL_MODULES)
    for name, what in (("num_encs", "encoders"), ("num_spkrs", "speakers")):
        if arguments.get(name) not in (None, 1):
            raise UserError(f"the model has several {what}, and only one can be converted.")
    if arguments.get("use_frontend"):
        raise UserError("the model has a frontend (WPE or a beamformer), which can't be converted.")
    values = _given(arguments, _MODEL_DEFAULTS)
    if values["aconv_chans"] == -1:  # ESPnet's way to say that the attention has no filters
        del values["aconv_chans"]
    if values["etype"] not in RECURRENT_ENCODERS:
        raise UserError(f"etype {values['etype']} is not one of ESPnet's RNN encoders.")
    settings = _settings(ModelSettings, values)
    units = _units(arguments.get("char_list"))
    return EspnetConfig(path, settings, units, bins, arguments.get("preprocess_conf"))


def _language_model(path: Path, ids: dict[str, Any], arguments: Mapping[str, Any]) -> EspnetConfig:
    _check_kind(arguments, _LM_MODULES)
    tokens = {number: token for token, number in ids.items() if isinstance(number, int)}
    units = _units([tokens.get(number) for number in range(len(ids))])
    values = _given(arguments, _LM_DEFAULTS)
    values["type"] = str(values["type"]).lower()  # seq_rnn's are capitals
    return EspnetConfig(path, _settings(LmSettings, values), units)


def _check_kind(arguments: Mapping[str, Any], modules: tuple[str, ...]) -> None:
    if arguments.get("backend") == "chainer":
        raise UserError("the model is the Chainer backend's. Only the PyTorch backend's convert.")
    module = str(arguments.get("model_module") or modules[0]).rpartition(".")[2]
    if module not in modules:
        raise UserError(
            f"the model is {module}. Only ESPnet's RNN recognizer (e2e_asr) and its RNN language "
            "models convert; train any other kind again here."
        )


def _given(arguments: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: default if arguments.get(name) is None else arguments[name]
        for name, default in defaults.items()
    }


def _settings[Settings](kind: type[Settings], values: Mapping[str, Any]) -> Settings:
    """Checked as flags are, so that a setting's rules stay in one place."""
    given = checked(values, rules_of(*model_groups() if kind is ModelSettings else [kind]))
    for name, value in given.items():
        if isinstance(value, int) and value > MAX_SIZE:
            raise UserError(f"{name}: must be at most {MAX_SIZE}, not {value}.")
    return kind(**given)


def _units(tokens: Any) -> list[str]:
    match tokens:
        case [first, *units, last] if (first, last) == (BLANK, EOS) and units:
            if all(isinstance(unit, str) for unit in units):
                return units
    raise UserError(f"its dictionary must run from {BLANK} to {EOS}, with no id left out.")
