"""Cutting the repeats out of a hypothesis that went round in a loop."""

import re
from dataclasses import replace

from asr_toolkit.search.beam import Hypothesis

_LEAST_TOKENS = 32  # people repeat short things too, such as digits
_TIMES, _TIMES_IF_CAPPED = 10, 3  # one that never ended needs less proof


def without_loops(hypothesis: Hypothesis) -> Hypothesis:
    """A loop's first round stays."""
    text = "".join(map(chr, hypothesis.tokens))
    times = _TIMES_IF_CAPPED if hypothesis.capped else _TIMES
    kept, done = "", 0
    for loop in re.finditer(rf"(.+?)\1{{{times - 1},}}", text, re.DOTALL):
        if len(loop[0]) >= _LEAST_TOKENS:
            is_last = hypothesis.capped and loop[1].startswith(text[loop.end() :])
            kept, done = kept + text[done : loop.end(1)], len(text) if is_last else loop.end()
    if not done:
        return hypothesis
    return replace(hypothesis, tokens=tuple(map(ord, kept + text[done:])), looped=True)
