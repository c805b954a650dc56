"""Which layers of a finished model are given a faster form."""

from typing import Any

from torch import nn

from asr_toolkit.kernels import attention, encoders, heads

# Each is a subclass of the layer that it stands for, with the same weights under the same names.
# It computes the same up to rounding, and tests hold the two together.
_FASTER: dict[type, Any] = {
    faster.__bases__[-1]: faster
    for faster in (
        encoders.FastVgg,
        encoders.FastRecurrentLayer,
        attention.FastAdditive,
        heads.FastCtcHead,
        heads.FastAttentionDecoder,
        heads.FastTransducer,
        heads.FastRnnLm,
    )
}


def accelerate[Model: nn.Module](model: Model) -> Model:
    """Change a model in place, and return it. Do this last: hook, prune or quantise it before.

    A faster layer reads its parts' weights without calling them. So a layer stays plain if one of
    its parts has a hook, or is no longer torch's own.
    """
    for module in model.modules():
        if type(module) in _FASTER and all(map(_is_untouched, module.modules())):
            module.__class__ = _FASTER[type(module)]
    return model


def _is_untouched(module: nn.Module) -> bool:
    is_own = type(module).__module__.startswith(("torch.nn.modules.", "asr_toolkit."))
    kinds = ("forward", "forward_pre", "backward", "backward_pre")
    return is_own and not any(getattr(module, f"_{kind}_hooks") for kind in kinds)
