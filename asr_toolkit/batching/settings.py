"""How utterances are grouped and augmented."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asr_toolkit.errors import UserError
from asr_toolkit.options import read_yaml, setting

DEFAULT_BATCH_SIZE = 16


@dataclass(frozen=True)
class BatchSettings:
    """Batches.

    Sizes are those of the whole update, whatever the number of workers.
    """

    batch_count: str = setting(
        "auto",
        "which limit applies: seq (--batch-size), frame, bin, or auto for each one that is set",
        choices=("auto", "seq", "frame", "bin"),
    )
    batch_size: int = setting(
        0,
        f"utterances a batch, over all workers; {DEFAULT_BATCH_SIZE} when no limit is set",
        aliases=("batchsize", "batch_seqs"),
        minimum=0,
    )
    maxlen_in: int = setting(
        800, "batches shrink for utterances longer than this many frames", minimum=1
    )
    maxlen_out: int = setting(150, "and for transcripts longer than this many tokens", minimum=1)
    batch_frames_in: int = setting(0, "most feature frames a batch", minimum=0)
    batch_frames_out: int = setting(0, "most tokens a batch", minimum=0)
    batch_frames_inout: int = setting(0, "most frames plus tokens a batch", minimum=0)
    batch_bins: int = setting(
        0, "most values a padded batch: frames x bins + tokens x outputs", minimum=0
    )
    accum_grad: int = setting(1, "batches joined into one update", minimum=1)
    sortagrad: int = setting(0, "first epochs that go from short to long; -1 for all", minimum=-1)
    minibatches: int = setting(0, "use only this many batches, for a trial; 0 for all", minimum=-1)

    def __post_init__(self) -> None:
        if self.batch_count == "bin" and not self.batch_bins:
            raise UserError("--batch-count bin needs --batch-bins.")
        if self.batch_count == "frame" and not any(self.frame_limits):
            raise UserError("--batch-count frame needs --batch-frames-in, -out or -inout.")

    @property
    def frame_limits(self) -> tuple[int, int, int]:
        return self.batch_frames_in, self.batch_frames_out, self.batch_frames_inout


@dataclass(frozen=True)
class AugmentSettings:
    """Augmentation."""

    time_warp: int = setting(0, "SpecAugment: most frames that time is warped by", minimum=0)
    freq_masks: int = setting(0, "SpecAugment: masks over bins", minimum=0)
    freq_mask_width: int = setting(27, "most bins a mask", minimum=0)
    time_masks: int = setting(0, "SpecAugment: masks over frames", minimum=0)
    time_mask_width: int = setting(40, "most frames a mask", minimum=0)
    time_mask_ratio: float = setting(
        1.0, "largest share of an utterance that one mask hides", minimum=0, maximum=1
    )
    mask_with_zero: bool = setting(False, "masks hold the corpus's mean, not the utterance's")
    tempo_change: float = setting(
        0.0, "speech gets faster or slower, by a factor of up to e to this", minimum=0, maximum=1
    )
    freq_warp: float = setting(0.0, "most bins that parts of the spectrum move by", minimum=0)
    contrast_change: float = setting(
        0.0, "distances from the mean grow or shrink, by up to e to this", minimum=0, maximum=1
    )
    gain_drift: float = setting(
        0.0, "most that the level and the tilt wander, in the features' units", minimum=0
    )
    sampling_probability: float = setting(
        0.0, "scheduled sampling: how often the decoder gets its own guess", minimum=0, maximum=1
    )


# For each step of ESPnet's preprocess file: its keys, our names and the values it assumes.
_PREPROCESS_STEPS = {
    "time_warp": {"max_time_warp": ("time_warp", 80)},
    "freq_mask": {"F": ("freq_mask_width", 30), "n_mask": ("freq_masks", 2)},
    "time_mask": {"T": ("time_mask_width", 40), "n_mask": ("time_masks", 2)},
}


def read_preprocess_conf(path: Path) -> dict[str, Any]:
    """The `AugmentSettings` values that an ESPnet preprocess file stands for."""
    content = read_yaml(path)
    steps = content.get("process") if isinstance(content, dict) else None
    if not isinstance(steps, list) or not all(isinstance(step, dict) for step in steps):
        raise UserError(f"{path}: expected a `process` list whose entries each have a `type`.")
    values: dict[str, Any] = {"time_warp": 0, "freq_masks": 0, "time_masks": 0}
    values.update(time_mask_ratio=1.0, mask_with_zero=False)
    kinds = [str(step.get("type")) for step in steps]
    for kind, step in zip(kinds, steps, strict=True):
        if kind not in _PREPROCESS_STEPS or kinds.count(kind) > 1:
            known = ", ".join(_PREPROCESS_STEPS)
            raise UserError(f"{path}: can't apply {kind}. The types are {known}, once each.")
        keys = _PREPROCESS_STEPS[kind]
        if unknown := step.keys() - {*keys, "type", "replace_with_zero", "inplace", "mode"}:
            raise UserError(f"{path}: {kind} has no setting {min(unknown)}.")
        for key, (name, default) in keys.items():
            if not str(step.get(key, default)).isdecimal():
                raise UserError(f"{path}: {key} of {kind} must be a whole number.")
            values[name] = int(step.get(key, default))
        with_zero = str(step.get("replace_with_zero", kind != "time_warp")).lower()
        if with_zero not in ("true", "false"):
            raise UserError(f"{path}: replace_with_zero of {kind} must be true or false.")
        values["mask_with_zero"] |= with_zero == "true"
    return values
