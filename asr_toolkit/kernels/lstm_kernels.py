"""An LSTM's loops over time, which run whole without Python's lock.

Arrays have a row for each real frame, utterance after utterance, with a row of zeros before and
after each, which is the state that it starts from. `firsts` are the rows at which utterances are
entered, longest first, and `heading` is 1 or -1. Gates are in torch's order.
"""

import numpy as np

from asr_toolkit.kernels.vectors import (
    LANES,
    Four,
    full,
    inlined,
    kernel,
    load,
    plus_times,
    sigmoid,
    store,
    tanh,
)

GROUP, PANEL = 4, 4 * LANES  # the rows and columns of a product that fit in registers


@inlined
def _load_four(array: np.ndarray, row: int, column: int, apart: int) -> Four:
    return (
        load(array, (row, column)),
        load(array, (row, column + apart)),
        load(array, (row, column + 2 * apart)),
        load(array, (row, column + 3 * apart)),
    )


@inlined
def _store_four(array: np.ndarray, row: int, column: int, apart: int, four: Four) -> None:
    for part in range(4):
        store(array, (row, column + part * apart), four[part])


@inlined
def _row_or_zeros(rows: np.ndarray, number: int) -> np.uintp:
    return np.uintp(rows[number] if number < len(rows) else 0)


@inlined
def _multiply(values: np.ndarray, rows: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
    """`values[rows] @ weight`. Unlike BLAS, it needn't rearrange the weight at each step."""
    depth = values.shape[1]
    for panel in range(len(panels) // depth):
        for top in range(0, len(rows), GROUP):
            r0, r1 = _row_or_zeros(rows, top), _row_or_zeros(rows, top + 1)
            r2, r3 = _row_or_zeros(rows, top + 2), _row_or_zeros(rows, top + 3)
            s0 = s1 = s2 = s3 = (full(0), full(0), full(0), full(0))
            for k in range(depth):
                w = _load_four(panels, panel * depth + k, 0, LANES)
                s0, s1 = plus_times(s0, w, values[r0, k]), plus_times(s1, w, values[r1, k])
                s2, s3 = plus_times(s2, w, values[r2, k]), plus_times(s3, w, values[r3, k])
            _store_four(out, top, panel * PANEL, LANES, s0)
            _store_four(out, top + 1, panel * PANEL, LANES, s1)
            _store_four(out, top + 2, panel * PANEL, LANES, s2)
            _store_four(out, top + 3, panel * PANEL, LANES, s3)


@inlined
def _rows_at(step: int, firsts: np.ndarray, lengths: np.ndarray, heading: int) -> np.ndarray:
    count = len(lengths)
    while lengths[count - 1] <= step:
        count -= 1
    rows = np.empty(count, np.intp)
    for number in range(count):
        rows[number] = firsts[number] + heading * step
    return rows


@kernel
def run(
    firsts: np.ndarray,
    lengths: np.ndarray,
    heading: int,
    panels: np.ndarray,
    gates: np.ndarray,
    cells: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """`gates` comes with the inputs' share, and leaves with the gates' values."""
    units = cells.shape[1]
    recurrent = np.empty((len(firsts) + GROUP, 4 * units), np.float32)
    for step in range(lengths[0]):
        previous = _rows_at(step - 1, firsts, lengths, heading)
        _multiply(outputs, previous, panels, recurrent)
        for number, row in enumerate(_rows_at(step, firsts, lengths, heading)):
            for unit in range(0, units, LANES):
                x, h = (
                    _load_four(gates, row, unit, units),
                    _load_four(recurrent, number, unit, units),
                )
                let_in, keep = sigmoid(x[0] + h[0]), sigmoid(x[1] + h[1])
                news, let_out = tanh(x[2] + h[2]), sigmoid(x[3] + h[3])
                cell = keep * load(cells, (row - heading, unit)) + let_in * news
                _store_four(gates, row, unit, units, (let_in, keep, news, let_out))
                store(cells, (row, unit), cell)
                store(outputs, (row, unit), let_out * tanh(cell))


@kernel
def run_back(
    firsts: np.ndarray,
    lengths: np.ndarray,
    heading: int,
    panels: np.ndarray,
    gates: np.ndarray,
    cells: np.ndarray,
    of_outputs: np.ndarray,
) -> None:
    """Replace the gates' values by the gradients of their inputs."""
    units = cells.shape[1]
    recurrent = np.zeros((len(firsts) + GROUP, units + PANEL), np.float32)
    carried = np.zeros((len(firsts), units), np.float32)  # the cells' gradient
    for step in range(lengths[0] - 1, -1, -1):
        rows = _rows_at(step, firsts, lengths, heading)
        for number, row in enumerate(rows):
            for unit in range(0, units, LANES):
                let_in, keep, news, let_out = _load_four(gates, row, unit, units)
                shown = tanh(load(cells, (row, unit)))
                of_output = load(of_outputs, (row, unit)) + load(recurrent, (number, unit))
                of_cell = load(carried, (number, unit)) + of_output * let_out * (1 - shown * shown)
                of_gates = (
                    of_cell * news * let_in * (1 - let_in),
                    of_cell * load(cells, (row - heading, unit)) * keep * (1 - keep),
                    of_cell * let_in * (1 - news * news),
                    of_output * shown * let_out * (1 - let_out),
                )
                _store_four(gates, row, unit, units, of_gates)
                store(carried, (number, unit), of_cell * keep)
        _multiply(gates, rows, panels, recurrent)
