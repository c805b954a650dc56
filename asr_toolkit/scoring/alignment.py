"""Aligning a hypothesis with its reference, exactly as sclite does or as jiwer does.

sclite charges 4 for a substitution and 3 for an insertion or a deletion. The cheapest alignment
is thus the one that gains most, at 3 a match and 1 a substitution. Equally cheap ones can hold
different numbers of errors, so ties must fall as in sclite too, which kaldialign's don't.

Write each symbol c as `$cc`, and the gain is the length of the longest common subsequence. A row
of that table fits in one integer, with a zero bit wherever the length grows, and the next row
takes four operations on it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

Pair = tuple[Sequence[str], Sequence[str]]  # a reference's symbols and a hypothesis's

_BLOCK = 256  # symbols; a multiple of 8, so that a block's bits are whole bytes
_LETTERS = {"equal": "C", "replace": "S", "delete": "D", "insert": "I"}


def align(pairs: Sequence[Pair]) -> list[str]:
    """For each pair, a letter a step: Correct, Substitution, Deletion or Insertion."""
    return [sclite_steps(*pair) for pair in pairs]


def fewest_edits(reference: Sequence[str], hypothesis: Sequence[str]) -> str:
    """The steps when every error costs the same."""
    return "".join(
        _LETTERS[run.tag] * max(run.src_end - run.src_start, run.dest_end - run.dest_start)
        for run in Levenshtein.opcodes(reference, hypothesis)
    )


def sclite_steps(reference: Sequence[str], hypothesis: Sequence[str]) -> str:
    if reference == hypothesis:
        return "C" * len(reference)
    table = _Table(reference, hypothesis)
    steps, i, j = [], len(reference), len(hypothesis)
    for block in reversed(list(table.blocks())):
        rows = table.rows(block._replace(right=j))
        while i > block.top and j:
            # From the end backwards, sclite prefers a pair, then an insertion, then a deletion.
            if reference[i - 1] == hypothesis[j - 1]:
                step = "C"
            else:
                row, column = i - block.top, j - block.left
                here = _gain(rows[row], column)
                if column and here == _gain(rows[row - 1], column - 1) + 1:
                    step = "S"
                else:
                    step = "I" if column and here == _gain(rows[row], column - 1) else "D"
            steps.append(step)
            i, j = i - (step != "I"), j - (step != "D")
    return "D" * i + "I" * j + "".join(reversed(steps))


class _Block(NamedTuple):
    """Some rows of the table, in the columns that a cheapest alignment may cross them."""

    top: int
    left: int
    right: int
    first_row: int


class _Table:
    """Only each block's first row is kept, and the block is computed again on the way back."""

    def __init__(self, reference: Sequence[str], hypothesis: Sequence[str]) -> None:
        self._reference, self._hypothesis = reference, hypothesis
        self._places: list[dict[str, int]] = []  # in each block of columns, each symbol's bits
        for start in range(0, len(hypothesis), _BLOCK):
            places: dict[str, int] = {}
            for index, symbol in enumerate(hypothesis[start : start + _BLOCK]):
                places[symbol] = places.get(symbol, 0) | 0b110 << 3 * index
            self._places.append(places)

    def blocks(self) -> Iterator[_Block]:
        length, width = len(self._reference), len(self._hypothesis)
        # Straying from the diagonal costs 3 a column, and the fewest edits cost at most 4 each.
        edits = Levenshtein.distance(self._reference, self._hypothesis, score_hint=_BLOCK)
        middle, reach = (width - length) // 2, 2 * edits // 3 + 2
        block = None
        for top in range(0, length, _BLOCK):
            left = max(0, top + middle - reach) // _BLOCK * _BLOCK
            right = min(width, top + _BLOCK + middle + reach)
            row = -1
            if block:  # the new columns have gained nothing yet
                row = self.rows(block)[-1] | -1 << 3 * (block.right - block.left)
                row >>= 3 * (left - block.left)
            yield (block := _Block(top, left, right, row))

    def rows(self, block: _Block) -> list[int]:
        """The first row, and the row after each of the block's reference symbols."""
        symbols = self._reference[block.top : block.top + _BLOCK]
        places = self._places[block.left // _BLOCK : -(-block.right // _BLOCK)]
        masks = places[0] if len(places) == 1 else {s: _joined(places, s) for s in set(symbols)}
        ones = (1 << 3 * (block.right - block.left)) - 1
        row, dollars = block.first_row & ones, ones // 0b111
        rows = [row]
        for symbol in symbols:
            mask = masks.get(symbol, 0)
            for matches in (dollars, mask, mask):
                grown = row & matches
                row = (row + grown) | (row ^ grown)
            rows.append(row := row & ones)
        return rows


def _joined(places: Sequence[dict[str, int]], symbol: str) -> int:
    parts = (block.get(symbol, 0).to_bytes(3 * _BLOCK // 8, "little") for block in places)
    return int.from_bytes(b"".join(parts), "little")


def _gain(row: int, columns: int) -> int:
    return 3 * columns - (row & (1 << 3 * columns) - 1).bit_count()
