"""Counting n-grams an order at a time, so that memory doesn't grow with the order.

The text's places are kept sorted by the n-gram that starts at each. Sorting the places of one
n-gram by their next word gives the next order, so the work goes in chunks.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, starmap

import numpy as np

from asr_toolkit.ngrams.numbering import BEGIN, END, NumberedText

_CHUNK = 1 << 18


@dataclass(frozen=True)
class Counted:
    """The distinct n-grams of one order, sorted by their words' numbers. All arrays are int32."""

    places: np.ndarray  # where in the text one of them starts; for a 1-gram, its word
    contexts: np.ndarray  # the number, in the order below, of all but the last word
    suffixes: np.ndarray  # and of all but the first
    counts: np.ndarray


def whole_runs(values: np.ndarray) -> Iterator[slice]:
    """Chunks of a sorted array, cut only where the value changes."""
    starts = np.unique(np.searchsorted(values, values[::_CHUNK]))
    return starmap(slice, pairwise([*starts, len(values)]))


def count_ngrams(text: NumberedText, highest: int) -> Iterator[Counted]:
    tokens, size = text.tokens, len(text.words)
    counts, nothing = np.bincount(tokens, minlength=size).astype(np.int32), np.zeros(size, np.int32)
    counts[BEGIN] = 0  # which is never predicted
    yield Counted(np.arange(size, dtype=np.int32), nothing, nothing, counts)

    places = tokens.argsort().astype(np.int32)
    at_place, in_order = tokens.copy(), tokens[places]  # the number of the n-gram at each place
    for length in range(1, highest):
        goes_on = tokens[length - 1 :][places] != END
        places, in_order = places[goes_on], in_order[goes_on]
        is_first = np.empty(len(places), bool)
        for part in whole_runs(in_order):
            keys = in_order[part].astype(np.int64) * size + tokens[length:][places[part]]
            ranks = keys.argsort()
            places[part] = places[part][ranks]
            is_first[part] = np.diff(keys[ranks], prepend=-1) > 0
        contexts = in_order[is_first]
        del in_order, goes_on  # since memory peaks while the caller has two orders
        counts = np.diff(np.arange(len(places) + 1, dtype=np.int32)[np.append(is_first, True)])
        yield Counted(places[is_first], contexts, at_place[1:][places[is_first]], counts)
        in_order = is_first.cumsum(dtype=np.int32) - 1
        at_place[places] = in_order
