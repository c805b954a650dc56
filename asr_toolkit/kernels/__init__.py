"""Compiled forms of the costliest layers, for float32 on a CPU.

Each computes what its plain torch layer does, up to rounding, and tests hold the two together.
The modules here import numba, so a layer asks `suits` before it imports one.
"""

import torch
from torch import Tensor

_WIDEST_VECTOR = 16


def suits(values: Tensor, *widths: int) -> bool:
    """Whether kernels can take these values, in a layer of these widths."""
    return (
        values.is_cpu
        and values.dtype == torch.float32
        and not any(width % _WIDEST_VECTOR for width in widths)
        and not torch.is_autocast_enabled("cpu")
        and not torch.compiler.is_exporting()
    )
