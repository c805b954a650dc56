"""ESPnet's 12 attention types, over a grid of utterances x hypotheses."""

from collections.abc import Callable

from asr_toolkit.models.heads.attention.additive import Additive
from asr_toolkit.models.heads.attention.base import Attention, AttentionState, Memory
from asr_toolkit.models.heads.attention.dot import Dot
from asr_toolkit.models.heads.attention.multi_head import MultiHead
from asr_toolkit.models.settings import ModelSettings

__all__ = ["Attention", "AttentionState", "Memory", "make_attention"]

_SHARP = 2.0  # what energies are multiplied by, in the types that don't scale them by their width

_TYPES: dict[str, Callable[[ModelSettings], Attention]] = {
    "noatt": lambda s: Attention(),
    "dot": lambda s: Dot(s, _SHARP, key_bias=True),
    "add": lambda s: Additive(s, _SHARP),
    "location": lambda s: Additive(s, _SHARP, "last", s.aconv_filts),
    "location2d": lambda s: Additive(s, _SHARP, "window", s.aconv_filts),
    "location_recurrent": lambda s: Additive(s, _SHARP, "recurrent", s.aconv_filts),
    "coverage": lambda s: Additive(s, _SHARP, "sum"),
    "coverage_location": lambda s: Additive(s, _SHARP, "sum", s.aconv_filts),
    "multi_head_dot": lambda s: MultiHead(s, lambda _: Dot(s, s.adim**-0.5, key_bias=False)),
    "multi_head_add": lambda s: MultiHead(s, lambda _: Additive(s, s.adim**-0.5)),
    "multi_head_loc": lambda s: MultiHead(s, lambda _: Additive(s, _SHARP, "last", s.aconv_filts)),
    "multi_head_multi_res_loc": lambda s: MultiHead(
        s, lambda head: Additive(s, s.adim**-0.5, "last", s.aconv_filts * (head + 1) // s.aheads)
    ),
}


def make_attention(settings: ModelSettings) -> Attention:
    return _TYPES[settings.atype](settings)
