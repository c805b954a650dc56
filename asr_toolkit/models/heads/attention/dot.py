"""Dot-product attention."""

from torch import Tensor, nn

from asr_toolkit.kernels.pooled import pooled, times
from asr_toolkit.models.heads.attention.base import Attention, AttentionState, HeadMemory, Memory
from asr_toolkit.models.settings import ModelSettings


class Dot(Attention):
    """A frame's energy is scale x tanh(key) . tanh(query)."""

    def __init__(self, settings: ModelSettings, scale: float, key_bias: bool) -> None:
        super().__init__()
        self.scale = scale
        self.key = nn.Linear(settings.eprojs, settings.adim, bias=key_bias)
        self.query = nn.Linear(settings.dunits, settings.adim)

    def prepare(self, encoded: Tensor) -> list[HeadMemory]:
        return [HeadMemory(pooled(self.key(encoded).tanh().mT))]

    def attend(self, memory: Memory, query: Tensor, state: AttentionState) -> AttentionState:
        return (memory.weigh(times(self.scale * self.query(query).tanh(), memory.heads[0].keys)),)
