"""From ESPnet's names and shapes of weights to ours."""

import re
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.models.settings import LmSettings, ModelSettings
from asr_toolkit.options import values_of

# Patterns for the start of a name. The first that matches replaces it; None drops the weight.
Renames = dict[str, str | None]

_RNN = r"enc\.enc\.\d\."
_ENCODER: Renames = {
    r"enc\.enc\.0\.conv1_1": "encoder.vgg.blocks.0.first",
    r"enc\.enc\.0\.conv1_2": "encoder.vgg.blocks.0.second",
    r"enc\.enc\.0\.conv2_1": "encoder.vgg.blocks.1.first",
    r"enc\.enc\.0\.conv2_2": "encoder.vgg.blocks.1.second",
    _RNN + r"nbrnn\.(\w+)_l(\d+)_reverse": r"encoder.layers.\2.back.\1_l0",
    _RNN + r"nbrnn\.(\w+)_l(\d+)": r"encoder.layers.\2.ahead.\1_l0",
    _RNN + r"birnn(\d+)\.(\w+)_reverse": r"encoder.layers.\1.back.\2",
    _RNN + r"(?:bi)?rnn(\d+)": r"encoder.layers.\1.ahead",
    _RNN + r"bt(\d+)": r"encoder.layers.\1.projection",
    _RNN + "l_last": "encoder.projection.0",
}
_DECODER: Renames = {
    r"dec\.embed": "decoder.embedding",
    r"dec\.decoder": "decoder.cells",
    r"dec\.output": "decoder.output",
}
_ATTENTION_PARTS = {
    **{"mlp_enc": "key", "mlp_k": "key", "mlp_dec": "query", "mlp_q": "query"},
    **{"loc_conv": "filters", "mlp_att": "location", "wvec": "location", "att_lstm": "cell"},
    "gvec": "energy",
}
_LM: Renames = {
    r"predictor\.embed|encoder": "embedding",
    r"predictor\.rnn\.(\d+)\.(\w+)": r"rnn.\2_l\1",
    r"predictor\.lo|decoder": "output",
}


def _attention(atype: str) -> Renames:
    theirs, ours = r"dec\.att\.0\.", "decoder.attention."
    renames: Renames = {
        r"att\.0\.": None,  # the same module is stored under two names
        theirs + r"gvec\.(\d+\.)?bias": None,  # softmax cancels it
        # An additive head's biases all enter one sum, so here the key's stands for them.
        theirs + r"wvec\.bias": ours + "key.bias",
        theirs + "mlp_v": ours + "values",
        theirs + "mlp_o": ours + "output",
    }
    if atype != "multi_head_dot":
        renames[theirs + r"mlp_q\.(\d+)\.bias"] = ours + r"heads.\1.key.bias"
    for old, new in _ATTENTION_PARTS.items():
        renames[theirs + old + r"\.(\d+)"] = ours + r"heads.\1." + new
        renames[theirs + old] = ours + new
    return renames


def _renames(settings: ModelSettings | LmSettings) -> Renames:
    if isinstance(settings, LmSettings):
        return _LM
    # ESPnet stores both heads whatever mtlalpha is, and one that had no loss is still random.
    ctc: Renames = {r"ctc\.ctc_lo": "ctc.output" if settings.ctc else None}
    if not settings.has_decoder:
        return _ENCODER | ctc | {r"(dec|att)\.": None}
    return _ENCODER | ctc | _DECODER | _attention(settings.values["atype"])


def _renamed(name: str, renames: Renames) -> str | None:
    for pattern, replacement in renames.items():
        if found := re.match(pattern, name):
            return replacement and found.expand(replacement) + name[found.end() :]
    return name


def our_name(name: str, settings: ModelSettings | LmSettings) -> str | None:
    """The weight that one of ESPnet's becomes, if any."""
    return _renamed(name, _renames(settings))


def convert(
    weights: Mapping[str, Tensor],
    settings: ModelSettings | LmSettings,
    build: Callable[[], nn.Module],
) -> dict[str, Tensor]:
    """Every parameter of the model that `build` makes, or an error that names what doesn't fit."""
    counts = ("elayers", "dlayers", "layer", "aheads")
    values = values_of(settings)
    if large := [name for name in counts if values.get(name, 0) > max(len(weights), 100)]:
        raise UserError(f"it has too few weights for {large[0]} {values[large[0]]}.")
    with torch.device("meta"):  # a wrong model.json may describe a model too large to make
        shapes = {name: p.shape for name, p in build().named_parameters(remove_duplicate=False)}
    renames, converted, unknown = _renames(settings), dict[str, Tensor](), []
    for name, value in weights.items():
        if (ours := _renamed(name, renames)) is None:
            continue
        if ours not in shapes:
            unknown.append(name)
            continue
        if ".loc_conv." in name and value.dim() == 4:
            value = value.squeeze(1)
        if value.shape != shapes[ours]:
            raise UserError(f"{name} is {list(value.shape)}, where {list(shapes[ours])} is due.")
        converted[ours] = converted[ours] + value if ours in converted else value
    if unknown:
        raise UserError(f"these weights are unknown: {some_of(unknown, 4)}.")
    if missing := [name for name in shapes if name not in converted]:
        raise UserError(f"it has no weights for {some_of(missing, 4)}.")
    return converted
