"""What all attention types share: the memory of a batch, and reading it by weights."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from asr_toolkit.models.batch import padding_mask

# The last step's weights (batch, beam, frames), then whatever else a type carries along.
AttentionState = tuple[Tensor, ...]


@dataclass(frozen=True)
class HeadMemory:
    keys: Tensor  # a row for each utterance, in whatever form the head needs at each step
    band: Tensor | None = None  # for a kernel: the location filters as one matrix


@dataclass(frozen=True)
class Memory:
    """What attention computes once for a batch. An utterance's hypotheses all share its row."""

    values: Tensor  # (batch, frames, width)
    padding: Tensor  # (batch, 1, frames)
    heads: list[HeadMemory]
    # (batch,), on the CPU: how many of a row's hypotheses are wanted. The rest get any weights.
    places: Tensor | None = None
    matmul: Callable[[Tensor, Tensor], Tensor] = torch.matmul  # for products with these tensors

    def keep(self, rows: Tensor) -> "Memory":
        heads = [replace(head, keys=head.keys[rows]) for head in self.heads]
        return replace(self, values=self.values[rows], padding=self.padding[rows], heads=heads)

    def weigh(self, energies: Tensor) -> Tensor:
        """Weights from energies, both (batch, beam, frames). Padding gets none."""
        return energies.masked_fill(self.padding, -torch.inf).softmax(2)


class Attention(nn.Module):
    """On its own this is `noatt`, whose weights stay as they start: even over the utterance."""

    def remember(self, encoded: Tensor, lengths: Tensor) -> Memory:
        padding = padding_mask(lengths, encoded.size(1), encoded.device)
        return Memory(encoded, padding[:, None], self.prepare(encoded))

    def prepare(self, encoded: Tensor) -> list[HeadMemory]:
        return []

    def start(self, memory: Memory, beam: int) -> AttentionState:
        real = (~memory.padding).to(memory.values.dtype)
        return ((real / real.sum(2, keepdim=True)).expand(-1, beam, -1),)

    def attend(self, memory: Memory, query: Tensor, state: AttentionState) -> AttentionState:
        return state

    def read(self, memory: Memory, state: AttentionState) -> Tensor:
        return memory.matmul(state[0], memory.values)

    def forward(
        self, memory: Memory, query: Tensor, state: AttentionState
    ) -> tuple[Tensor, AttentionState]:
        """The context (batch, beam, width) for a query (batch, beam, dunits), and the state."""
        state = self.attend(memory, query, state)
        return self.read(memory, state), state
