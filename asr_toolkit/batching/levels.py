"""Whether features made elsewhere are normalised as a model expects, going by their statistics."""

from itertools import islice
from pathlib import Path

import numpy as np

from asr_toolkit.batching.loader import Loader
from asr_toolkit.batching.manifest import read_entries, read_header
from asr_toolkit.errors import UserError
from asr_toolkit.storage.model_file import ModelFile

_UTTERANCES = 16
_FRAMES = 1000  # of each
_FEWEST_FRAMES = 30
RAW_ADVICE = (
    "To give it features without CMVN, or audio, import it again with --cmvn and its training "
    "set's cmvn.ark, or with --cmvn none if it was trained without."
)


def require_expected_levels(model_file: ModelFile, manifest: Path) -> None:
    """Otherwise the model would give wrong text, and no sign of why."""
    if not (cmvn := model_file.model.cmvn):
        return
    mean, std = cmvn.mean.cpu().numpy(), cmvn.std.cpu().numpy()
    is_ours = bool(read_header(manifest).get("features"))  # and so never normalised
    if not model_file.takes_normalised and (is_ours or not mean.any()):
        return
    if len(frames := _sample(manifest, len(mean))) < _FEWEST_FRAMES:
        return
    found = "a mean of {:.1f} and a deviation of {:.1f}".format(*_level_and_spread(frames))
    level, spread = _level_and_spread((frames - mean) / std)
    # Another voice or microphone shifts the level, but leaves the spread near 1.
    is_twice = abs(level) > 1.5 and spread < 0.45
    if model_file.takes_normalised and (is_twice or abs(level) > 5 or spread > 2.2):
        raise UserError(
            f"{manifest} has features with {found}, but the model takes normalised ones, near 0 "
            f"and 1, as in ESPnet's dump/. Apply CMVN exactly once. {RAW_ADVICE}"
        )
    if is_twice:
        raise UserError(
            f"{manifest} has features with {found}, so they seem normalised already, but the "
            "model does that itself. Give it features without CMVN. For ESPnet's dump/, import "
            "the model without --cmvn."
        )


def _sample(manifest: Path, bins: int) -> np.ndarray:
    """Frames of the first utterances, but for digital silence, which repeats one frame."""
    entries = (entry for entry in read_entries(manifest) if entry.frames and entry.bins == bins)
    loader, parts = Loader(), [np.zeros((0, bins))]
    for features in loader.prefetch(
        lambda entry: loader.read(entry.id, entry.filetype, entry.location, (entry.frames, bins)),
        islice(entries, _UTTERANCES),
    ):
        is_usable = (features[1:] != features[:-1]).any(1) & np.isfinite(features[1:]).all(1)
        parts.append(features[1:][is_usable][:_FRAMES])
    return np.concatenate(parts)


def _level_and_spread(frames: np.ndarray) -> tuple[float, float]:
    """Medians over the bins, since a telephone's band or pitch sets some of them apart."""
    return float(np.median(frames.mean(0))), float(np.median(frames.std(0)))
