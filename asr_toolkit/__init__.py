"""A recipe-driven toolkit for end-to-end speech recognition."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asr_toolkit.inference.recognizer import Recognizer
    from asr_toolkit.kernels.accelerating import accelerate
    from asr_toolkit.published.loading import load_model

__version__ = "0.4.0"
IMPORT_VARIABLE = "ASRTK_IMPORT"  # Python files of the user's own parts, with colons between
__all__ = ["Recognizer", "accelerate", "load_model"]

# Imported on first use, so that commands that need no torch don't wait for it.
_EXPORTS = {
    "Recognizer": "asr_toolkit.inference.recognizer",
    "accelerate": "asr_toolkit.kernels.accelerating",
    "load_model": "asr_toolkit.published.loading",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)
