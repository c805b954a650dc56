"""One update, the same for any number of workers.

Each worker backpropagates the sum of its utterances' losses over the update's global count, and
one all-reduce then adds the gradients. No worker talks to another during its backward pass, so
one that has nothing to run, or runs out of memory and starts again, can't put the rest out of step.
"""

import gc
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from asr_toolkit.batching.examples import Example, collate
from asr_toolkit.errors import UserError, some_of
from asr_toolkit.models.batch import Losses
from asr_toolkit.models.runtime import is_out_of_memory, mixed_precision
from asr_toolkit.text.tokenizer import Tokenizer
from asr_toolkit.training.models import Model
from asr_toolkit.training.optimizers import learning_parameters, make_optimizer
from asr_toolkit.training.settings import OptimizerSettings
from asr_toolkit.training.tally import Tally
from asr_toolkit.training.workers import Workers

logger = logging.getLogger(__name__)

Pieces = Sequence[Sequence[Example]]  # each piece is run as one padded batch


class Updater:
    def __init__(
        self,
        model: Model,
        tokenizer: Tokenizer,
        settings: OptimizerSettings,
        workers: Workers,
    ) -> None:
        self.model, self.tokenizer = model, tokenizer
        self.settings, self.workers = settings, workers
        parameters = learning_parameters(model, settings.frozen_parts)
        self.optimizer = make_optimizer(parameters, settings)
        # For bfloat16 too, since autocast may run cuDNN's LSTMs in float16 whichever is asked for.
        self.scaler = torch.amp.GradScaler(
            workers.device.type, init_scale=2.0**10, enabled=settings.train_dtype.endswith("16")
        )
        # Every gradient is a view of this, so exchanging or clipping them is a single call.
        sizes = [parameter.numel() for parameter in parameters]
        self.gradient = parameters[0].new_zeros(sum(sizes))
        for parameter, part in zip(parameters, self.gradient.split(sizes), strict=True):
            parameter.grad = part.view_as(parameter)
        self.scaler.scale(self.gradient[:1])  # a worker with no utterance must have a scale too
        self._suspects: list[str] = []

    def state_dict(self) -> dict[str, Any]:
        parts: dict[str, Any] = {
            "model": self.model,
            "optimizer": self.optimizer,
            "scaler": self.scaler,
        }
        return {name: part.state_dict() for name, part in parts.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.scaler.load_state_dict(state["scaler"])

    def backward(self, pieces: Pieces, global_count: int, iteration: int) -> Tally:
        """Leave the update's whole gradient on every worker, and return this one's figures."""

        def attempt(pieces: Pieces) -> Tally:
            self._seed_dropout(iteration)
            self.gradient.zero_()
            tally, not_finite = Tally(self.model, self.tokenizer), []
            for piece in pieces:
                losses = self._forward(piece)
                self.scaler.scale(losses.per_utterance.sum() / global_count).backward()
                tally.add(losses, piece)
                not_finite += _not_finite(losses, piece)
            if not not_finite and not self.gradient.sum().isfinite():
                not_finite = [example.id for piece in pieces for example in piece]
            self._suspects = not_finite
            return tally

        tally = self._within_memory(attempt, pieces)
        self.workers.add_up(self.gradient)
        return tally

    def apply(self, rate: float, loss: float, iteration: int) -> bool:
        """Clip and step, or skip and say so. Every worker decides alike, from summed values."""
        self.scaler.unscale_(self.optimizer)
        norm = float(torch.linalg.vector_norm(self.gradient))
        # With a scaled loss, an overflow is how the scale finds its level, and no fault.
        may_overflow = self.scaler.get_scale() > 1 and math.isfinite(loss)
        self.scaler.update()
        if not (math.isfinite(norm) and math.isfinite(loss)):
            if self._suspects and not may_overflow:
                logger.warning(
                    f"Update {iteration} is skipped by all workers: the loss or gradient of "
                    f"{some_of(self._suspects, 64)} is not finite."
                )
            return may_overflow
        if 0 < self.settings.grad_clip < norm:
            self.gradient.mul_(self.settings.grad_clip / norm)
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()
        return True

    @torch.no_grad()
    def evaluate(self, piece: Sequence[Example], tally: Tally) -> None:
        def attempt(pieces: Pieces) -> list[tuple[Losses, Sequence[Example]]]:
            return [(self._forward(part), part) for part in pieces]

        for losses, part in self._within_memory(attempt, [piece]):
            if not (faulty := _not_finite(losses, part)):
                tally.add(losses, part)
                continue
            logger.warning(f"Validation leaves out {some_of(faulty)}: the loss is not finite.")
            if rest := [example for example in part if example.id not in faulty]:
                self.evaluate(rest, tally)

    def _forward(self, piece: Sequence[Example]) -> Losses:
        self.workers.watchdog.step()
        with mixed_precision(self.workers.device, self.settings.train_dtype):
            return self.model(collate(piece, self.workers.device))

    def _seed_dropout(self, iteration: int) -> None:
        """From the update's number, so that a continued run draws what an unbroken one would."""
        entropy = np.random.SeedSequence([self.settings.seed, iteration, self.workers.rank, 2])
        seed = int(entropy.generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.workers.device.type == "cuda":
            torch.cuda.manual_seed(seed)

    def _within_memory[Result](self, attempt: Callable[[Pieces], Result], pieces: Pieces) -> Result:
        """Start again with pieces half as large, for as long as memory runs out."""
        while True:
            try:
                return attempt(pieces)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            # Outside the handler, whose traceback keeps the failed attempt's tensors alive.
            gc.collect()  # an error from another thread is part of a cycle
            torch.cuda.empty_cache()
            largest = max(map(len, pieces))
            if largest == 1:
                longest = max((piece[0] for piece in pieces), key=lambda one: len(one.features))
                raise UserError(
                    f"out of memory on utterance {longest.id} alone ({len(longest.features)} "
                    "frames). Cut it shorter, or use a smaller model."
                )
            size = (largest + 1) // 2
            logger.warning(
                f"Worker {self.workers.rank} ran out of memory, and tries again in pieces of "
                f"{size}. The result is the same."
            )
            pieces = list(_split(pieces, size))


def _split(pieces: Pieces, size: int) -> Iterator[Sequence[Example]]:
    for piece in pieces:
        for start in range(0, len(piece), size):
            yield piece[start : start + size]


def _not_finite(losses: Losses, piece: Sequence[Example]) -> list[str]:
    finite = losses.per_utterance.isfinite().tolist()
    return [example.id for example, fine in zip(piece, finite, strict=True) if not fine]
