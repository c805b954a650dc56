"""The transforms of Winograd's F(4 x 4, 3 x 3), for maps of (frames, bins, channels).

Each is a rule for one line, applied along the bins and then along the frames. A line of values is
read as a polynomial at the points 0, a, -a, b, -b and infinity, where a b = 1.
"""

import numpy as np

from asr_toolkit.kernels.vectors import (
    LANES,
    Vector,
    borrowed,
    full,
    if_at_most,
    inlined,
    kernel,
    load,
    store,
)

BLOCK, TILE = 4, 6  # a block of the output comes from a tile of the input
_A, _B = 2 / 3, 3 / 2  # these round several times less than the usual 1 and 2
_A2, _B2 = _A**2, _B**2

Line = tuple[Vector, ...]


def _from_taps() -> np.ndarray:
    points = np.array([0, _A, -_A, _B, -_B])
    divisors = 5 * points**4 - 3 * (_A2 + _B2) * points**2 + 1
    line = np.vstack([np.vander(points, 3, increasing=True) / divisors[:, None], [0, 0, 1]])
    return np.kron(line, line).astype(np.float32)


FROM_TAPS = _from_taps()  # (36, 9): a filter's components


@inlined
def _from_tile(x: Line) -> Line:
    even_a, odd_a = x[4] - _B2 * x[2], x[3] - _B2 * x[1]
    even_b, odd_b = x[4] - _A2 * x[2], x[3] - _A2 * x[1]
    return (
        x[0] + even_a - _A2 * x[2],
        even_a + _A * odd_a,
        even_a - _A * odd_a,
        even_b + _B * odd_b,
        even_b - _B * odd_b,
        x[5] - _A2 * odd_a - _B2 * x[3],
    )


@inlined
def _from_block(x: Line) -> Line:
    even_a, odd_a = x[0] + _A2 * x[2], x[1] + _A2 * x[3]
    even_b, odd_b = x[0] + _B2 * x[2], x[1] + _B2 * x[3]
    return (
        x[0],
        even_a + _A * odd_a,
        even_a - _A * odd_a,
        even_b + _B * odd_b,
        even_b - _B * odd_b,
        x[3],
    )


@inlined
def _to_block(x: Line) -> Line:
    even_a, odd_a = x[1] + x[2], _A * (x[1] - x[2])
    even_b, odd_b = x[3] + x[4], _B * (x[3] - x[4])
    return (
        x[0] + even_a + even_b,
        odd_a + odd_b,
        _A2 * even_a + _B2 * even_b,
        x[5] + _A2 * odd_a + _B2 * odd_b,
    )


@inlined
def _at(maps: np.ndarray, frame: int, bin: int, channel: int) -> Vector:
    maps = borrowed(maps)
    if 0 <= frame < maps.shape[0] and 0 <= bin < maps.shape[1]:
        return load(maps, (frame, bin, channel))
    return full(0)


@inlined
def _four(m: np.ndarray, t: int, f: int, c: int) -> Line:
    m = borrowed(m)
    return _at(m, t, f, c), _at(m, t, f + 1, c), _at(m, t, f + 2, c), _at(m, t, f + 3, c)


@inlined
def _six(m: np.ndarray, t: int, f: int, c: int) -> Line:
    m = borrowed(m)
    return (_at(m, t, f - 1, c), *_four(m, t, f, c), _at(m, t, f + 4, c))


@inlined
def _column(rows: np.ndarray, i: int, j: int, k: int) -> Line:
    """Six rows, from `i` on."""
    return (
        load(rows, (i, j, k)),
        load(rows, (i + 1, j, k)),
        load(rows, (i + 2, j, k)),
        load(rows, (i + 3, j, k)),
        load(rows, (i + 4, j, k)),
        load(rows, (i + 5, j, k)),
    )


@inlined
def _corner(maps: np.ndarray, block: int) -> tuple[int, int]:
    row, column = divmod(block, (maps.shape[1] + BLOCK - 1) // BLOCK)
    return BLOCK * row, BLOCK * column


@inlined
def _put(rows: np.ndarray, row: int, line: Line) -> None:
    rows = borrowed(rows)
    for column in range(len(line)):
        store(rows, (row, column, 0), line[column])


@kernel
def spread(maps: np.ndarray, first: int, with_margin: bool, components: np.ndarray) -> None:
    """Fill (36, blocks, channels) from block `first` on, of their tiles or of them alone."""
    half = np.empty((TILE, TILE, LANES), np.float32)
    for block in range(components.shape[1]):
        frame, bin = _corner(maps, first + block)
        for channel in range(0, maps.shape[2], LANES):
            if with_margin:
                for row in range(TILE):
                    _put(half, row, _from_tile(_six(maps, frame + row - 1, bin, channel)))
            else:
                for row in range(BLOCK):
                    _put(half, row, _from_block(_four(maps, frame + row, bin, channel)))
            for column in range(TILE):
                line = _column(half, 0, column, 0)
                line = _from_tile(line) if with_margin else _from_block(line)
                for row in range(TILE):
                    store(components, (TILE * row + column, block, channel), line[row])


@kernel
def gather(
    components: np.ndarray, first: int, bias: np.ndarray, gate: np.ndarray, maps: np.ndarray
) -> None:
    """Fill those blocks of `maps`, with zero where `gate` isn't positive; or if empty, a ReLU."""
    half = np.empty((TILE, BLOCK, LANES), np.float32)
    for block in range(components.shape[1]):
        frame, bin = _corner(maps, first + block)
        for channel in range(0, maps.shape[2], LANES):
            for row in range(TILE):
                _put(half, row, _to_block(_column(components, TILE * row, block, channel)))
            for column in range(min(BLOCK, maps.shape[1] - bin)):
                line = _to_block(_column(half, 0, column, 0))
                for row in range(BLOCK):
                    if frame + row < maps.shape[0]:
                        place = (frame + row, bin + column, channel)
                        value = line[row] + load(bias, (channel,))
                        sign = load(gate, place) if len(gate) else value
                        store(maps, place, if_at_most(sign, 0, 0, value))
