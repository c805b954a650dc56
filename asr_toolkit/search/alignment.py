"""Forced alignment: the best path of known tokens through a model's frames."""

from collections.abc import Iterable, Sequence

import numpy as np

from asr_toolkit.models.batch import BLANK

BAND = 1000  # tokens to each side of the best path that `share_words` keeps in view
_WORST = -30.0  # no frame costs more, so that a wrong stretch of text can be outweighed
# What a path pays for leaving out a line and each of its tokens, and for a frame of speech between
# two lines. So a line stays unless the model is sure that something else is there.
LINE_COST, TOKEN_COST, FILLER_COST = 4.0, 2.0, 2.0
_FILLER, _NO_GATES = -1, np.empty(0, int)


def ctc_spans(log_probs: np.ndarray, tokens: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Each token's first frame and the one after its last, in (frames, outputs) that suffice."""
    labels = _with_blanks(tokens)
    start = np.where(np.arange(len(labels)) == 0, 0, -np.inf)
    scores, moves = _viterbi(log_probs, labels, start)
    path = _path(scores, moves)
    states = np.arange(1, len(labels), 2)
    return np.searchsorted(path, states), np.searchsorted(path, states, "right")


def emission_frames(blank: np.ndarray, label: np.ndarray) -> np.ndarray:
    """The frame of each label on a transducer's best path. Several may share a frame.

    `blank` is (frames, labels + 1) and `label` (frames, labels), as in `Transducer.lattice`.
    """
    frames, count = label.shape
    waited = np.cumsum(blank, axis=0, dtype=np.float64) - blank  # the blanks before each frame
    reached, numbers = waited[:, 0], np.arange(frames)
    origins = np.empty((count, frames), int)  # for a path at this frame, where the label was
    for index in range(count):
        emitted = reached + label[:, index] - waited[:, index + 1]
        best = np.maximum.accumulate(emitted)
        origins[index] = np.maximum.accumulate(np.where(emitted == best, numbers, 0))
        reached = best + waited[:, index + 1]
    path, frame = np.empty(count, int), frames - 1
    for index in reversed(range(count)):
        path[index] = frame = origins[index, frame]
    return path


def share_words(
    pieces: Iterable[np.ndarray],
    tokens: Sequence[int],
    words: np.ndarray,
    lines: Sequence[int] = (),
    band: int = BAND,
) -> list[int] | None:
    """How many words have been passed by the end of each piece; None if they can't all be.

    This is one CTC path through all the pieces, each (frames, outputs), on which no word spans
    two. `words` is (words, 2): each one's first token, and the one after its last. Tokens between
    words are left out at a cut. Only a band of the text is searched, so the time is linear.

    `lines` counts the words before each end of a line. There the path may pass over speech, or
    leave out the text up to a later one.
    """
    # Before word k, a piece starts in the blank entries[k]; it may end in any of exits[k].
    entries = 2 * np.append(words[:, 0], len(tokens))
    gates = entries[list(lines)]
    labels = _with_blanks(tokens, gates)
    ends = np.append(entries[0], 2 * words[:, 1])
    exits = np.stack([entries, ends, np.maximum(ends - 1, entries[0])], axis=1)
    first, scores = 0, np.zeros(1)  # scores[i] is of having said first + i words
    history = []
    for log_probs in pieces:
        middle = entries[first + scores.argmax()]
        low = max(first, int(np.searchsorted(entries, middle - 2 * band)))
        high = int(np.searchsorted(entries, middle + 2 * (band + len(log_probs)), "right"))
        kept, base = scores[low - first : high - first], entries[low]
        start = np.full(entries[high - 1] + 1 - base, -np.inf)
        start[entries[low : low + len(kept)] - base] = kept - kept.max()
        near = gates[slice(*np.searchsorted(gates, [base, base + len(start)]))] - base
        final, moves = _viterbi(_with_filler(log_probs), labels[base:][: len(start)], start, near)
        choices = np.maximum(exits[low:high] - base, 0)
        states = choices[np.arange(len(choices)), final[choices].argmax(1)]
        first, scores = low, final[states]
        for row in moves[::-1]:
            states = states - row[states]
        history.append((low, np.searchsorted(entries, states + base).astype(np.int32)))
    count = len(words)
    if count >= first + len(scores) or scores[count - first] == -np.inf:
        return None
    counts = []
    for low, before in reversed(history):
        counts.append(count)
        count = int(before[count - low])
    return counts[::-1]


def spoken_words(
    log_probs: np.ndarray, tokens: Sequence[int], words: np.ndarray, lines: Sequence[int]
) -> np.ndarray:
    """(words,): those of one piece's share that the path of `share_words` doesn't leave out."""
    gates = 2 * np.append(words[:, 0], len(tokens))[list(lines)]
    labels = _with_blanks(tokens, gates)
    start = np.where(np.arange(len(labels)) == 0, 0, -np.inf)
    return np.isin(
        2 * words[:, 0] + 1, _path(*_viterbi(_with_filler(log_probs), labels, start, gates))
    )


def _with_blanks(tokens: Sequence[int], gates: np.ndarray = _NO_GATES) -> np.ndarray:
    labels = np.full(2 * len(tokens) + 1, BLANK)
    labels[1::2], labels[gates] = tokens, _FILLER
    return labels


def _with_filler(log_probs: np.ndarray) -> np.ndarray:
    """With a column for any speech, and a blank frame at each end in which to leave out lines."""
    scores = np.full((len(log_probs) + 2, log_probs.shape[1] + 1), -np.inf, log_probs.dtype)
    scores[1:-1, :-1], scores[[0, -1], BLANK] = np.maximum(log_probs, _WORST), 0
    scores[:, _FILLER] = np.maximum(scores[:, BLANK], scores.max(1) - FILLER_COST)
    return scores


def _path(scores: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Each frame's state, on the best path that gets past every token."""
    state = len(scores) - 1 - int(scores[:-3:-1].argmax())
    path = np.empty(len(moves), int)
    for frame in reversed(range(len(moves))):
        path[frame] = state
        state -= int(moves[frame, state])
    return path


def _viterbi(
    log_probs: np.ndarray, labels: np.ndarray, start: np.ndarray, gates: np.ndarray = _NO_GATES
) -> tuple[np.ndarray, np.ndarray]:
    """Each state's score at the last frame, and (frames, states): how far its best path moved.

    `labels` alternates blanks and tokens, and `start` holds the scores before the first frame.
    A path that gets to one of the blanks `gates` may go straight on to a later one.
    """
    skip = np.full(len(labels), -np.inf)
    skip[3::2][labels[3::2] != labels[1:-2:2]] = 0  # past a blank, between two different tokens
    numbers = np.arange(len(gates))
    paid = LINE_COST * numbers + TOKEN_COST * gates / 2
    padded = np.concatenate([[-np.inf, -np.inf], start])
    stay, step, jump = padded[2:], padded[1:-1], padded[:-2]
    moves = np.empty((len(log_probs), len(labels)), np.int32 if len(gates) else np.int8)
    for frame, row in zip(log_probs, moves, strict=True):
        jumped = jump + skip
        moved = np.maximum(step, jumped)
        np.multiply(moved > stay, (jumped > step).view(np.int8) + 1, out=row)
        np.maximum(stay, moved, out=moved)
        if len(gates) > 1:
            best = np.maximum.accumulate(offers := moved[gates] + paid)
            origins = gates[np.maximum.accumulate(numbers * (offers == best))]
            moved[gates], row[gates] = best - paid, gates - origins + row[origins]
        np.add(moved, frame[labels], out=stay)
    return stay, moves
