"""Arithmetic on lengths, for numbers, arrays and tensors alike. No torch."""

import operator
from collections.abc import Sequence
from typing import Any


def strided_lengths(lengths: Any, stride: int) -> Any:
    return (lengths + stride - 1) // stride


def ctc_frames_needed(tokens: Sequence[int]) -> int:
    """CTC takes a frame for each token, and a blank between two that are the same."""
    return len(tokens) + sum(map(operator.eq, tokens, tokens[1:]))
