"""Dot-product attention."""

from torch import Tensor, nn

from asr_toolkit.models.heads.attention.base import Attention, AttentionState, HeadMemory, Memory
from asr_toolkit.models.heads.settings import AttentionSettings


class Dot(Attention):
    """A frame's energy is scale x tanh(key) . tanh(query)."""

    def __init__(
        self, inputs: int, settings: AttentionSettings, scale: float, key_bias: bool
    ) -> None:
        super().__init__()
        self.scale = scale
        self.key = nn.Linear(inputs, settings.adim, bias=key_bias)
        self.query = nn.Linear(settings.dunits, settings.adim)

    def prepare(self, encoded: Tensor) -> list[HeadMemory]:
        return [HeadMemory(self.key(encoded).tanh().mT)]

    def attend(self, memory: Memory, query: Tensor, state: AttentionState) -> AttentionState:
        query = self.scale * self.query(query).tanh()
        return (memory.weigh(memory.matmul(query, memory.heads[0].keys)),)
