"""Aligning texts that have markup, with sclite's costs and its choice among equally cheap ways."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from asr_toolkit.scoring.markup import NO_WORD, Network

_WORTH_COMPILING = 500_000  # cells of all the tables


class Reading(NamedTuple):
    """The words that were chosen. An optional word that one side lacks is on both, as correct."""

    steps: str
    reference: str
    hypothesis: str


def align_networks(pairs: Sequence[tuple[Network, Network]]) -> list[Reading]:
    search: Callable[..., Any] = _cheapest_path
    if sum(len(first.words) * len(second.words) for first, second in pairs) > _WORTH_COMPILING:
        import numba  # here, since it takes longer to load than most scoring does

        search = numba.njit(search)
    readings = []
    for pair in pairs:
        codes = {NO_WORD: 0}
        readings.append(_reading(*pair, search(*_arrays(pair[0], codes), *_arrays(pair[1], codes))))
    return readings


def _arrays(network: Network, codes: dict[str, int]) -> tuple[np.ndarray, ...]:
    """The words' codes; the cost of skipping each; and what each follows, with the end last."""
    words = np.array([codes.setdefault(word, len(codes)) for word in network.words])
    skips = np.where(words == 0, 0.001, np.where(network.optional, 2, 3)).astype(np.float32)
    before = [*network.before, network.ends]
    offsets = np.cumsum([0, *map(len, before)])
    return words, skips, offsets, np.array([word for words in before for word in words])


def _cheapest_path(
    said: np.ndarray,
    deletions: np.ndarray,
    said_offsets: np.ndarray,
    said_before: np.ndarray,
    heard: np.ndarray,
    insertions: np.ndarray,
    heard_offsets: np.ndarray,
    heard_before: np.ndarray,
) -> list[tuple[int, int]]:
    """Its cells, from the last to the start. Costs are float32, whose rounding settles ties."""
    table = np.zeros((len(said), len(heard)), np.float32)
    never = np.float32(np.inf)

    def best_before(i: int, j: int) -> tuple[Any, int, int]:
        cost, from_i, from_j = never, 0, 0
        for a in range(said_offsets[i], said_offsets[i + 1]):
            for b in range(heard_offsets[j], heard_offsets[j + 1]):
                if table[said_before[a], heard_before[b]] < cost:
                    from_i, from_j = said_before[a], heard_before[b]
                    cost = table[from_i, from_j]
        return cost, from_i, from_j

    def best_step(i: int, j: int) -> tuple[Any, int, int]:
        paired, from_i, from_j = best_before(i, j)
        paired += np.float32(4 if said[i] != heard[j] else 0 if said[i] else 1)
        deleted, above, inserted, left = never, 0, never, 0
        for a in range(said_offsets[i], said_offsets[i + 1]):
            if table[said_before[a], j] < deleted:
                deleted, above = table[said_before[a], j], said_before[a]
        for b in range(heard_offsets[j], heard_offsets[j + 1]):
            if table[i, heard_before[b]] < inserted:
                inserted, left = table[i, heard_before[b]], heard_before[b]
        deleted, inserted = deleted + deletions[i], inserted + insertions[j]
        if paired <= deleted and paired <= inserted:
            return paired, from_i, from_j
        return (deleted, above, j) if deleted < inserted else (inserted, i, left)

    for i in range(len(said)):
        for j in range(0 if i else 1, len(heard)):
            table[i, j] = best_step(i, j)[0]
    path = [best_before(len(said), len(heard))[1:]]
    while path[-1] != (0, 0):
        path.append(best_step(path[-1][0], path[-1][1])[1:])
    return path


def _reading(reference: Network, hypothesis: Network, path: list[tuple[int, int]]) -> Reading:
    steps, said_words, heard_words = [], [], []
    for (from_i, from_j), (i, j) in zip(path[:0:-1], path[-2::-1], strict=True):
        said = reference.words[i] if i != from_i and reference.words[i] != NO_WORD else ""
        heard = hypothesis.words[j] if j != from_j and hypothesis.words[j] != NO_WORD else ""
        if not (said and heard) and (reference.optional[i] if said else hypothesis.optional[j]):
            said = heard = said or heard
        if said or heard:
            steps.append("C" if said == heard else "S" if said and heard else "D" if said else "I")
            said_words += [said] * bool(said)
            heard_words += [heard] * bool(heard)
    return Reading("".join(steps), " ".join(said_words), " ".join(heard_words))
