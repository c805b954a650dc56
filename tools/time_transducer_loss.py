"""Time the transducer loss beside PyPI's warprnnt-numba, forward and backward. For Linux.

Both get the same weights and inputs. Each run is a process of its own, for the sake of its memory.
"""

import argparse
import resource
import time
from collections.abc import Iterator
from multiprocessing import get_context
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from warprnnt_numba import RNNTLossNumba

from asr_toolkit import accelerate
from asr_toolkit.kernels.joint import CPU_CHUNK, logit_grads, pair_scores
from asr_toolkit.models.heads.settings import TransducerSettings
from asr_toolkit.models.heads.transducer import Transducer
from asr_toolkit.models.heads.transducer_loss import transducer_losses
from asr_toolkit.models.runtime import tune_process

ENCODER_WIDTH = 320


class PairsOfLogits(torch.autograd.Function):
    """Training's steps from logits on, a chunk at a time as there, but with the logits given."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, columns: Tensor) -> Tensor:
        ctx.save_for_backward(logits, columns)
        return torch.cat([pair_scores(*chunk) for chunk in chunks(logits, columns)])

    @staticmethod
    def backward(ctx: Any, pair_grads: Tensor) -> tuple[Tensor, None]:
        logits, columns = ctx.saved_tensors
        grads = torch.empty_like(logits)
        for grad, *chunk in chunks(grads, logits, columns, pair_grads):
            grad.copy_(logit_grads(*chunk))
        return grads, None


def chunks(widest: Tensor, *others: Tensor) -> Iterator[tuple[Tensor, ...]]:
    rows = max(1, CPU_CHUNK // widest.size(1))
    return zip(*(each.split(rows) for each in (widest, *others)), strict=True)


def from_logits(logits: Tensor, lengths: Tensor, labels: Tensor, counts: Tensor) -> Tensor:
    """Our loss with the peer's interface. Training never holds all the logits."""
    columns = F.pad(labels[:, None, :, None], (1, 0, 0, 1)).expand(*logits.shape[:3], 2)
    pairs = PairsOfLogits.apply(logits.flatten(0, 2), columns.flatten(0, 2)).view(columns.shape)
    return transducer_losses(pairs[..., 0], pairs[:, :, :-1, 1], lengths, counts)


def peer(logits: Tensor, lengths: Tensor, labels: Tensor, counts: Tensor) -> Tensor:
    return RNNTLossNumba(reduction="none")(logits, labels.int(), lengths.int(), counts.int())


def run(ours: bool, networks: bool, batch: int, frames: int, tokens: int, outputs: int) -> str:
    tune_process()
    torch.manual_seed(0)
    head = accelerate(Transducer(ENCODER_WIDTH, outputs, TransducerSettings()))
    labels = torch.randint(1, outputs - 1, (batch, tokens))
    targets = torch.full((batch,), frames), labels, torch.full((batch,), tokens)
    shape = (ENCODER_WIDTH,) if networks else (tokens + 1, outputs)
    given = torch.randn(batch, frames, *shape, requires_grad=True)
    before = peak_gigabytes()
    for _ in range(2):  # the first pass also gets its memory from the system
        given.grad, start = None, time.process_time()
        if not networks:
            losses = (from_logits if ours else peer)(given, *targets)
        elif ours:
            losses = head(given, *targets)
        else:
            cells = head.frame_projection(given)[:, :, None] + head.predict(labels)[:, None]
            losses = peer(head.output(cells.tanh_()), *targets)
        losses.sum().backward()
    return (
        f"{time.process_time() - start:.2f} CPU seconds, {peak_gigabytes() - before:.2f} GB added, "
        f"loss {losses.mean():.2f}, gradient norm {given.grad.norm():.3f}"
    )


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for size in ("utterances", "frames", "labels", "outputs"):
        parser.add_argument(size, type=int)
    sizes = vars(parser.parse_args()).values()
    for networks, work in ((False, "the loss alone"), (True, "networks and loss")):
        for ours, name in ((True, "asr_toolkit"), (False, "warprnnt-numba")):
            with get_context("fork").Pool(1) as pool:
                print(f"{work}, {name}: {pool.apply(run, (ours, networks, *sizes))}", flush=True)


if __name__ == "__main__":
    main()
