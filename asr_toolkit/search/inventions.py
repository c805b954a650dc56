"""Taking out what a decoder such as Whisper's invents: loops, and text on other sounds."""

import math
import re
from dataclasses import replace

from torch import Tensor

from asr_toolkit.models.heads.decoder import Decoder
from asr_toolkit.search.beam import Hypothesis

_LEAST_TOKENS = 32  # people repeat short things too, such as digits
_TIMES, _TIMES_IF_CAPPED = 10, 3  # one that never ended needs less proof
# Speech has either sign now and then, so it takes both.
_DOUBTFUL, _NO_SPEECH = -0.5, 0.6  # a score a token, and the decoder's own probability


def without_inventions(
    decoder: Decoder, encoded: Tensor, lengths: Tensor, nbest: list[Hypothesis]
) -> list[Hypothesis]:
    """For one utterance, as a batch of one."""
    best, *_ = nbest = list(map(without_loops, nbest))
    is_doubtful = best.looped or best.score < _DOUBTFUL * (len(best.tokens) + 1)
    if is_doubtful and (chance := float(decoder.no_speech(encoded, lengths))) > _NO_SPEECH:
        return [Hypothesis((), math.log(chance))]
    return nbest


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
