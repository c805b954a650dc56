"""Learning curves from a training's `log`, for its PNG files and for report.html."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SETS = {"training": "main/", "validation": "validation/main/"}  # the prefixes of the log's keys
_MAX_POINTS = 300
_WIDE_RANGE = 20  # a figure that falls by more than this factor gets a logarithmic axis

Entry = Mapping[str, Any]


def is_number(*values: Any) -> bool:
    return all(isinstance(value, int | float) and math.isfinite(value) for value in values)


def curves(log: Sequence[Entry], updates_per_epoch: float) -> dict[str, np.ndarray]:
    """For each figure's key, such as main/loss, its (points, 2) epochs and values."""
    found: dict[str, list[tuple[float, float]]] = {}
    for entry in log:
        for key, value in entry.items():
            if key.startswith(tuple(SETS.values())) and is_number(value):
                found.setdefault(key, []).append((entry["iteration"] / updates_per_epoch, value))
    return {key: np.array(found[key]) for key in sorted(found)}


def figure_name(key: str) -> str:
    return key.partition("main/")[2]


def draw(lines: Mapping[str, np.ndarray], x_name: str, inches: tuple[float, float]) -> "Figure":
    """One chart. Each line has its key as its label, and as its id in SVG."""
    from matplotlib.figure import Figure  # slow, and a page may have no curves

    figure = Figure(inches)
    # Margins in inches, since a layout engine would draw everything twice.
    left, bottom = 0.65 / inches[0], 0.5 / inches[1]
    axes = figure.add_axes((left, bottom, 0.97 - left, 0.96 - bottom))
    for key, points in lines.items():
        runs = np.array_split(points, min(len(points), _MAX_POINTS))
        x, y = np.array([run.mean(0) for run in runs]).T
        axes.plot(x, y, label=key, gid=key, marker=".", markevery=[-1])
    values = np.concatenate(list(lines.values()))[:, 1]
    is_accuracy = any(figure_name(key) == "acc" for key in lines)
    if not is_accuracy and 0 < _WIDE_RANGE * values.min() < values.max():
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
    axes.set(xlabel=x_name, xlim=(0, None))
    axes.grid(alpha=0.4)
    return figure
