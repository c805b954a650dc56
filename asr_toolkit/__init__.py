"""A recipe-driven toolkit for end-to-end speech recognition."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asr_toolkit.inference.recognizer import Recognizer
    from asr_toolkit.storage.model_file import load_model

__version__ = "0.3.0"
__all__ = ["Recognizer", "load_model"]

# Imported on first use, so that commands that need no torch don't wait for it.
_EXPORTS = {
    "Recognizer": "asr_toolkit.inference.recognizer",
    "load_model": "asr_toolkit.storage.model_file",
}


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)
