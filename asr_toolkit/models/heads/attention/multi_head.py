"""Several heads of one type, whose contexts are joined."""

from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor, nn

from asr_toolkit.models.heads.attention.base import Attention, AttentionState, HeadMemory, Memory
from asr_toolkit.models.heads.settings import AttentionSettings


class MultiHead(Attention):
    """The state is the heads' mean weights, then each one's own: (batch, beam, heads, frames)."""

    def __init__(
        self, inputs: int, settings: AttentionSettings, make_head: Callable[[int], Attention]
    ) -> None:
        super().__init__()
        numbers, width = range(settings.aheads), settings.adim
        self.heads = nn.ModuleList(map(make_head, numbers))
        self.values = nn.ModuleList(nn.Linear(inputs, width, bias=False) for _ in numbers)
        self.output = nn.Linear(settings.aheads * width, inputs, bias=False)

    def _each_head(self) -> list[Attention]:
        return [head for head in self.heads if isinstance(head, Attention)]

    def prepare(self, encoded: Tensor) -> list[HeadMemory]:
        return [head.prepare(encoded)[0] for head in self._each_head()]

    def start(self, memory: Memory, beam: int) -> AttentionState:
        (even,) = super().start(memory, beam)
        return even, even[:, :, None].expand(-1, -1, len(self.heads), -1)

    def attend(self, memory: Memory, query: Tensor, state: AttentionState) -> AttentionState:
        parts = zip(self._each_head(), memory.heads, state[1].unbind(2), strict=True)
        each = [
            head.attend(replace(memory, heads=[own]), query, (last,))[0]
            for head, own, last in parts
        ]
        weights = torch.stack(each, dim=2)
        return weights.mean(2), weights

    def read(self, memory: Memory, state: AttentionState) -> Tensor:
        # Averaging and projecting commute, and in this order all heads read the same frames.
        means = memory.matmul(state[1].flatten(1, 2), memory.values)
        means = means.unflatten(1, state[1].shape[1:3])
        contexts = [value(mean) for value, mean in zip(self.values, means.unbind(2), strict=True)]
        return self.output(torch.cat(contexts, dim=2))
