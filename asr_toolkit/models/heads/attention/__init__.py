"""ESPnet's 12 attention types, over a grid of utterances x hypotheses."""

from collections.abc import Callable
from functools import partial

from asr_toolkit.models.heads.attention.additive import Additive
from asr_toolkit.models.heads.attention.base import Attention
from asr_toolkit.models.heads.attention.dot import Dot
from asr_toolkit.models.heads.attention.multi_head import MultiHead
from asr_toolkit.models.heads.settings import AttentionSettings

_SHARP = 2.0  # what energies are multiplied by, in the types that don't scale them by their width


def make_attention(inputs: int, settings: AttentionSettings) -> Attention:
    additive, dot = partial(Additive, inputs, settings), partial(Dot, inputs, settings)
    heads = partial(MultiHead, inputs, settings)
    scaled, reach = settings.adim**-0.5, settings.aconv_filts
    types: dict[str, Callable[[], Attention]] = {
        "noatt": Attention,
        "dot": lambda: dot(_SHARP, key_bias=True),
        "add": lambda: additive(_SHARP),
        "location": lambda: additive(_SHARP, "last", reach),
        "location2d": lambda: additive(_SHARP, "window", reach),
        "location_recurrent": lambda: additive(_SHARP, "recurrent", reach),
        "coverage": lambda: additive(_SHARP, "sum"),
        "coverage_location": lambda: additive(_SHARP, "sum", reach),
        "multi_head_dot": lambda: heads(lambda _: dot(scaled, key_bias=False)),
        "multi_head_add": lambda: heads(lambda _: additive(scaled)),
        "multi_head_loc": lambda: heads(lambda _: additive(_SHARP, "last", reach)),
        "multi_head_multi_res_loc": lambda: heads(
            lambda head: additive(scaled, "last", reach * (head + 1) // settings.aheads)
        ),
    }
    return types[settings.atype]()
