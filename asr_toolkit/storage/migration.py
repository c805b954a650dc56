"""Files of format version 1, which releases up to 0.3.0 wrote, turned into today's content.

They are torch archives, so reading even their plain values takes torch.
"""

import zipfile
from pathlib import Path
from typing import Any

from asr_toolkit.features.framing import Framing
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.options import settings_from


def is_archive(path: Path) -> bool:
    """By its start, since the weights in another kind of file may look like an archive's end."""
    with path.open("rb") as stream:
        return stream.read(4) == b"PK\x03\x04"


def read_archive(path: Path) -> Any:
    """Its tensors and plain values. Nothing from it is run."""
    import torch

    with path.open("rb") as stream:
        if zipfile.ZipFile(stream).testzip() is not None:  # torch would load flipped bits
            raise zipfile.BadZipFile
        stream.seek(0)
        return torch.load(stream, map_location="cpu", weights_only=True)


def upgraded(content: dict[str, Any], kind: str) -> dict[str, Any]:
    if kind == "model":
        return _model(content)
    if kind == "snapshot" and "etype" in content["identity"]["settings"]:  # not an LM's
        content["state"]["model"] = _recognizer_weights(content["state"]["model"])
    return content


def _recognizer_weights(weights: dict[str, Any]) -> dict[str, Any]:
    """Under today's names."""
    smoothing = weights.pop("smoothing_target")
    if "decoder.output.weight" in weights:
        weights["decoder.smoothing_target"] = smoothing
    return {name.replace("normalizer.", "frontend."): value for name, value in weights.items()}


def _model(content: dict[str, Any]) -> dict[str, Any]:
    """The digest stays as it is stored, since experiments are named after it."""
    weights, features, usual = content["weights"], content["features"], content.pop("usual_frames")
    # Before 0.3.0, these two weren't recorded.
    content.setdefault("takes_normalised", not (usual or weights["normalizer.mean"].any()))
    if not content.setdefault("framing", None) and features and usual:
        content["framing"] = vars(Framing.guess(usual, settings_from(FeatureSettings, features)))
    hotwords = content["hotwords"].splitlines()
    return content | {"weights": _recognizer_weights(weights), "hotwords": hotwords, "origin": None}
