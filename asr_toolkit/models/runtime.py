"""Process-wide settings for the commands that run models. Library calls leave them alone."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from asr_toolkit.errors import UserError

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h


def tune_process() -> None:
    # Saturated gates give denormal numbers, which are many times slower on some processors.
    torch.set_flush_denormal(True)
    # oneDNN caches a kernel for each shape, and most batches have a length of their own: at the
    # default of 1,024 kernels, memory creeps up by most of a gigabyte and nothing gets faster.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "16")
    if platform.libc_ver()[0] == "glibc":
        # Otherwise every large activation is mapped, faulted in and unmapped at every step.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_ARENA_MAX, 1)  # so that what one thread frees, another can use


def require_gpus(wanted: int, remedy: str) -> None:
    found = torch.cuda.device_count()
    if found < wanted:
        why = "" if torch.version.cuda else f" (torch {torch.__version__} is built without CUDA)"
        raise UserError(f"--ngpu {wanted}, but this machine has {found} GPUs{why}. {remedy}")


def is_out_of_memory(error: BaseException) -> bool:
    # On a CPU, and from cuDNN and cuBLAS, only the text tells.
    signs = (
        "can't allocate memory",
        "bad_alloc",
        "out of memory",
        "ALLOC_FAILED",
        "ALLOCATION_FAILED",
    )
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)
    )


@contextmanager
def mixed_precision(device: torch.device, dtype: str) -> Iterator[None]:
    """Autocast for the 16-bit types, and nothing for the others."""
    with ExitStack() as stack:
        if dtype.endswith("16"):
            stack.enter_context(torch.autocast(device.type, getattr(torch, dtype)))
            # Torch hands a CPU's LSTM to oneDNN even where that has no 16-bit kernel.
            stack.enter_context(torch.backends.mkldnn.flags(enabled=False, allow_tf32=None))
        yield
