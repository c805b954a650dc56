"""The heads and the language model, with less work for the same results. For any device."""

from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from asr_toolkit.kernels.cells import SharedSteps
from asr_toolkit.kernels.ctc_frames import AskedFrames
from asr_toolkit.kernels.joint import JointLattice
from asr_toolkit.kernels.pooled import linear_terms, pooled, times
from asr_toolkit.models.batch import padding_mask
from asr_toolkit.models.heads.attention.base import Memory
from asr_toolkit.models.heads.attention_decoder import AttentionDecoder, Cells
from asr_toolkit.models.heads.ctc import CtcFrames, CtcHead
from asr_toolkit.models.heads.transducer import Transducer
from asr_toolkit.models.lm import RnnLm
from asr_toolkit.models.token_rnn import Step

_SMALL_VOCABULARY = 1024  # up to about here, a table of all CTC's probabilities is the faster way
_OUTPUT_MULTIPLE = 16


class FastCtcHead(CtcHead):
    def frames(self, encoded: Tensor, lengths: Tensor, few_tokens: bool) -> CtcFrames:
        if few_tokens and self.output.out_features > _SMALL_VOCABULARY:
            return AskedFrames(self.output, encoded, lengths)
        return super().frames(encoded, lengths, few_tokens)


def _pooled_cell(of_input: Any, of_state: Any, signal: Tensor, state: Any) -> Any:
    """Each of the first two is a pooled matrix and its bias."""
    is_lstm = isinstance(state, tuple)
    terms = linear_terms(signal, *of_input), linear_terms(state[0] if is_lstm else state, *of_state)
    weights, biases = zip(*terms, strict=True)
    return (torch.lstm_cell if is_lstm else torch.gru_cell)(signal, state, *weights, *biases)


class FastAttentionDecoder(AttentionDecoder):
    def stepper(self) -> Step:
        weights = [(c.weight_ih, c.weight_hh, c.bias_ih, c.bias_hh) for c in self.cells]
        return SharedSteps(self.embedding, weights)

    def _prepare(self, encoded: Tensor, lengths: Tensor) -> tuple[Memory, Cells]:
        values, memory = pooled(encoded), self.attention.remember(encoded, lengths)
        heads = [replace(head, keys=pooled(head.keys)) for head in memory.heads]
        cells = [
            partial(
                _pooled_cell,
                (pooled(c.weight_ih.t()), c.bias_ih),
                (pooled(c.weight_hh.t()), c.bias_hh),
            )
            for c in self.cells
        ]
        return replace(memory, values=values, heads=heads, matmul=times), cells


class FastTransducer(Transducer):
    def stepper(self) -> Step:
        return SharedSteps(self.embedding, self.rnn.all_weights)

    def _pairs(
        self, frames: Tensor, lengths: Tensor, histories: Tensor, counts: Tensor, columns: Tensor
    ) -> Tensor:
        late = padding_mask(lengths, frames.size(1), frames.device)
        long = padding_mask(counts, histories.size(1), frames.device)
        # Outputs that are never chosen, since an odd count slows a matrix product by a third.
        spare = -self.outputs % _OUTPUT_MULTIPLE
        weight = F.pad(self.output.weight, (0, 0, 0, spare))
        bias = F.pad(self.output.bias, (0, spare), value=-torch.inf)
        real = ~(late[:, :, None] | long[:, None])
        return JointLattice.apply(frames, histories, weight, bias, columns.flatten(0, 1), real)


class FastRnnLm(RnnLm):
    def stepper(self) -> Step:
        return SharedSteps(self.embedding, self.rnn.all_weights)

    def logits_of(self, signals: Tensor, tokens: Tensor) -> Tensor:
        weight, bias = self.output.weight[tokens], self.output.bias[tokens]
        if tokens.dim() == 1:
            return F.linear(signals, weight, bias)
        return (signals[:, None] * weight).sum(2) + bias
