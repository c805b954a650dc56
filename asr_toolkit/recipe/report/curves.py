"""Learning curves from the training log, laid out for the page to draw as SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from asr_toolkit.errors import UserError
from asr_toolkit.files import read_json

WIDTH, HEIGHT = 280, 140  # of a chart, without its labels
_MAX_POINTS = 300
_WIDE_RANGE = 20  # a figure that falls by more than this factor gets a logarithmic axis
_PREFIXES = {"training": "main/", "validation": "validation/main/"}
_TITLES = {
    "loss": "Loss",
    "loss_ctc": "CTC loss",
    "loss_att": "Attention loss",
    "loss_trans": "Transducer loss",
    "acc": "Decoder accuracy, %",
    "cer_ctc": "CTC token errors, %",
}
_SHARES = ("acc", "cer_ctc")

Entry = Mapping[str, Any]
Ticks = list[tuple[float, str]]  # position and label


@dataclass(frozen=True)
class Chart:
    title: str
    x_name: str
    x_ticks: Ticks
    y_ticks: Ticks
    lines: dict[str, list[list[float]]]  # for training and validation, each point's x and y
    last: dict[str, float]  # the final value of each line


def read_log(path: Path) -> list[Entry]:
    """Nothing, for a model that was not trained here."""
    log = read_json(path) if path.exists() else []
    if not isinstance(log, list) or not all(
        isinstance(entry, dict) and _is_number(entry.get("epoch"), entry.get("iteration"))
        for entry in log
    ):
        raise UserError(f"{path}: not a log of `asrtk train`. Move it away to report without it.")
    return log


def charts(log: Sequence[Entry]) -> list[Chart]:
    """One for each figure that the log has."""
    # An entry's epoch counts those that are finished, so the ratio is least at an epoch's end.
    ratios = [entry["iteration"] / entry["epoch"] for entry in log if entry["epoch"]]
    updates_per_epoch = min(ratios, default=0)
    keys = {key for entry in log for key in entry if "main/" in key}
    found = []
    for name in dict.fromkeys([*_TITLES, *sorted(key.rpartition("/")[2] for key in keys)]):
        scale = (1 / (updates_per_epoch or 1), 100 if name in _SHARES else 1)
        lines = {
            line: np.array(points) * scale
            for line, prefix in _PREFIXES.items()
            if (points := _points(log, prefix + name))
        }
        if lines:
            found.append(_chart(name, "epoch" if updates_per_epoch else "update", lines))
    return found


def _is_number(*values: Any) -> bool:
    return all(isinstance(value, int | float) and math.isfinite(value) for value in values)


def _points(log: Sequence[Entry], key: str) -> list[tuple[float, float]]:
    return [(entry["iteration"], entry[key]) for entry in log if _is_number(entry.get(key))]


def _chart(name: str, x_name: str, lines: Mapping[str, np.ndarray]) -> Chart:
    everything = np.concatenate(list(lines.values()))
    (_, low), (right, high) = everything.min(0), everything.max(0)
    right = right or 1
    is_logarithmic = name != "acc" and 0 < _WIDE_RANGE * low < high
    y_marks = _powers_of_ten(low, high) if is_logarithmic else round_marks(min(0, low), high)
    warp = np.log if is_logarithmic else np.asarray
    bottom, top = warp(y_marks[0]), warp(y_marks[-1])

    def height(values: Any) -> Any:
        return np.round(HEIGHT * (top - warp(values)) / (top - bottom), 1)

    def placed(points: np.ndarray) -> list[list[float]]:
        xs, ys = _thinned(points).T
        return np.column_stack([np.round(WIDTH * xs / right, 1), height(ys)]).tolist()

    x_marks = [mark for mark in round_marks(0, right) if mark <= right * (1 + 1e-9)]
    return Chart(
        title=_TITLES.get(name, name),
        x_name=x_name,
        x_ticks=[(round(WIDTH * mark / right, 1), f"{mark:g}") for mark in x_marks],
        y_ticks=[(height(mark), f"{mark:g}") for mark in y_marks],
        lines={line: placed(points) for line, points in lines.items()},
        last={line: points[-1, 1] for line, points in lines.items()},
    )


def _thinned(points: np.ndarray) -> np.ndarray:
    """The means of runs of points, if there are more than a chart can show."""
    runs = np.array_split(points, min(len(points), _MAX_POINTS))
    return np.array([run.mean(0) for run in runs])


def round_marks(low: float, high: float) -> list[float]:
    """Up to about six round numbers, from at most `low` to at least `high`."""
    high = high if high > low else low + 1
    rough = (high - low) / 5
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [step * count for count in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _powers_of_ten(low: float, high: float) -> list[float]:
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    step = math.ceil((last - first) / 5)
    return [10.0**exponent for exponent in range(first, last + step, step)]
