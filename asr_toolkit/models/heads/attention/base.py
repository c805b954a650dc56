"""What all attention types share: the memory of a batch, and reading it by weights."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from asr_toolkit.kernels.pooled import pooled, times
from asr_toolkit.models.batch import padding_mask

# The last step's weights (batch, beam, frames), then whatever else a type carries along.
AttentionState = tuple[Tensor, ...]


@dataclass(frozen=True)
class HeadMemory:
    keys: Tensor  # a row for each utterance, in whatever form the head needs at each step
    band: Tensor | None = None  # the location filters as one matrix, the same for every utterance


@dataclass(frozen=True)
class Memory:
    """What attention computes once for a batch. An utterance's hypotheses all share its row."""

    values: Tensor  # (batch, frames, eprojs)
    padding: Tensor  # (batch, 1, frames)
    heads: list[HeadMemory]
    # (batch,), on the CPU: how many of a row's hypotheses are wanted. The rest get any weights.
    places: Tensor | None = None

    def keep(self, rows: Tensor) -> "Memory":
        heads = [replace(head, keys=head.keys[rows]) for head in self.heads]
        return Memory(self.values[rows], self.padding[rows], heads)

    def wanted_frames(self, beam: int) -> Tensor:
        """(batch, beam)"""
        frames = (~self.padding).sum(2).repeat(1, beam)
        if self.places is not None:
            frames.masked_fill_(padding_mask(self.places, beam, frames.device), 0)
        return frames

    def weigh(self, energies: Tensor) -> Tensor:
        """Weights from energies, both (batch, beam, frames). Padding gets none."""
        return energies.masked_fill(self.padding, -torch.inf).softmax(2)


class Attention(nn.Module):
    """On its own this is `noatt`, whose weights stay as they start: even over the utterance."""

    def remember(self, encoded: Tensor, lengths: Tensor) -> Memory:
        padding = padding_mask(lengths, encoded.size(1), encoded.device)
        return Memory(pooled(encoded), padding[:, None], self.prepare(encoded))

    def prepare(self, encoded: Tensor) -> list[HeadMemory]:
        return []

    def start(self, memory: Memory, beam: int) -> AttentionState:
        real = (~memory.padding).to(memory.values.dtype)
        return ((real / real.sum(2, keepdim=True)).expand(-1, beam, -1),)

    def attend(self, memory: Memory, query: Tensor, state: AttentionState) -> AttentionState:
        return state

    def read(self, memory: Memory, state: AttentionState) -> Tensor:
        return times(state[0], memory.values)

    def forward(
        self, memory: Memory, query: Tensor, state: AttentionState
    ) -> tuple[Tensor, AttentionState]:
        """The context (batch, beam, eprojs) for a query (batch, beam, dunits), and the state."""
        state = self.attend(memory, query, state)
        return self.read(memory, state), state
