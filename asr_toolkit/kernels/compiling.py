"""Compiling kernels with numba, whose cache on disk may save time but never stops a run."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial, wraps
from pathlib import Path
from typing import Any, cast

import numba
from llvmlite import binding
from numba.extending import overload

# Numba's own annotations are of calls from Python, not of those from compiled code.
_compile: Callable[..., Any] = partial(numba.njit, nogil=True, error_model="numpy")
_config: Any = numba.config


def _processor_features() -> str:
    """Those that numba compiles for: the host's, unless its environment variables say otherwise."""
    if _config.CPU_FEATURES is not None:
        return _config.CPU_FEATURES
    with suppress(RuntimeError):  # LLVM can't tell on every system
        features = binding.get_host_cpu_features().flatten()
        return features if _config.ENABLE_AVX else features.replace("+avx", "-avx")
    return ""


FEATURES = _processor_features()
_PROCESSOR = binding.get_process_triple(), _config.CPU_NAME or binding.get_host_cpu_name(), FEATURES
_SHARED = [Path(__file__).with_name(name).read_bytes() for name in ("compiling.py", "vectors.py")]
_VERSION = zlib.crc32(b"".join(_SHARED) + repr(_PROCESSOR).encode())


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """For Python to call. Compiled then, and kept on disk if any of numba's folders can be written.

    It may raise nothing but MemoryError, since other errors are taken for the cache's.
    """
    # In the cache's file names: it wouldn't see a change to the shared files, and unlike machines
    # that compile at the same time could swap their code.
    function.__qualname__ += f"_{_VERSION}"
    uncached = _compile(function)
    try:
        current = cached = _compile(function, cache=True)
    except RuntimeError:
        return uncached

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal current
        for next_try in (cached, uncached):
            try:
                return current(*arguments)
            except MemoryError:
                raise
            except Exception:  # a full disk, or a file that a crash emptied or cut short
                with suppress(OSError, RuntimeError):
                    _compile(function, cache=True).recompile()  # which empties the cache's index
                current = next_try
        return uncached(*arguments)

    return cast(Function, call)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """For kernels to call. It becomes a part of each."""
    options: Any = {"forceinline": True, "error_model": "numpy"}
    overload(function, jit_options=options, strict=False)(lambda *_: function)
    return function
