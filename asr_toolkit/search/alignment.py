"""Forced alignment: the best path of known tokens through a model's frames."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from asr_toolkit.models.batch import BLANK

BAND = 1000  # tokens to each side of the best path that `share_words` keeps in view
_WORST = -30.0  # no frame costs more, so that a wrong stretch of text can be outweighed


def frames_needed(tokens: Sequence[int]) -> int:
    """CTC takes a frame for each token, and a blank between two that are the same."""
    return len(tokens) + sum(left == right for left, right in pairwise(tokens))


def ctc_spans(log_probs: np.ndarray, tokens: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Each token's first frame and the one after its last, in (frames, outputs) that suffice."""
    labels = _with_blanks(tokens)
    start = np.where(np.arange(len(labels)) == 0, 0, -np.inf)
    scores, moves = _viterbi(log_probs, labels, start)
    state = len(labels) - 1 - int(scores[:-3:-1].argmax())
    path = np.empty(len(moves), int)
    for frame in reversed(range(len(moves))):
        path[frame] = state
        state -= int(moves[frame, state])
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
    pieces: Iterable[np.ndarray], tokens: Sequence[int], words: np.ndarray, band: int = BAND
) -> list[int] | None:
    """How many words have been said by the end of each piece; None if they can't all be.

    This is one CTC path through all the pieces, each (frames, outputs), on which no word spans
    two. `words` is (words, 2): each one's first token, and the one after its last. Tokens between
    words are left out at a cut. Only a band of the text is searched, so the time is linear.
    """
    labels = _with_blanks(tokens)
    # Before word k, a piece starts in the blank entries[k]; it may end in any of exits[k].
    entries = np.append(2 * words[:, 0], len(labels) - 1)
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
        final, moves = _viterbi(
            np.maximum(log_probs, _WORST), labels[base : base + len(start)], start
        )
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


def _with_blanks(tokens: Sequence[int]) -> np.ndarray:
    labels = np.full(2 * len(tokens) + 1, BLANK)
    labels[1::2] = tokens
    return labels


def _viterbi(
    log_probs: np.ndarray, labels: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each state's score at the last frame, and (frames, states): how far its best path moved.

    `labels` alternates blanks and tokens, and `start` holds the scores before the first frame.
    """
    skip = np.full(len(labels), -np.inf)
    skip[2:][labels[2:] != labels[:-2]] = 0  # past a blank, between two different tokens
    padded = np.concatenate([[-np.inf, -np.inf], start])
    stay, step, jump = padded[2:], padded[1:-1], padded[:-2]
    moves = np.empty((len(log_probs), len(labels)), np.int8)
    for frame, row in zip(log_probs, moves, strict=True):
        jumped = jump + skip
        moved = np.maximum(step, jumped)
        np.multiply(moved > stay, (jumped > step).view(np.int8) + 1, out=row)
        np.add(np.maximum(stay, moved, out=moved), frame[labels], out=stay)
    return stay, moves
