"""A head that predicts one token after another: its loss, and all that a search asks of it."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from asr_toolkit.models.batch import Batch, log_softmax, with_ends
from asr_toolkit.models.parts import DecoderSettings


class Decoder(nn.Module):
    """A subclass writes `start` and `step`, on a grid of utterances x hypotheses."""

    smoothing_target: Tensor  # (outputs,): the distribution that label smoothing mixes in
    most_tokens: int | None = None  # that it can write, if it has a limit
    attends_throughout: bool = False  # to all of a token's sound, and not to one moment of it
    may_invent: bool = False  # loops, or text on other sounds, which the search then takes out

    def __init__(self, outputs: int, settings: DecoderSettings) -> None:
        super().__init__()
        self.eos, self.lsm_weight = outputs - 1, settings.lsm_weight  # the end is also the start
        self.register_buffer("smoothing_target", torch.full((outputs,), 1 / outputs))

    def start(self, encoded: Tensor, lengths: Tensor, beam: int) -> Any:
        """The state of `beam` hypotheses an utterance, before any token."""
        raise NotImplementedError

    def step(self, state: Any, parents: Tensor, tokens: Tensor) -> tuple[Tensor, Any]:
        """Hypothesis [u, k] becomes hypothesis [u, parents[u, k]] followed by tokens[u, k].

        Gives the next token's logits, (utterances, beam, outputs), and the new state.
        """
        raise NotImplementedError

    def reorder(self, state: Any, rows: Tensor) -> Any:
        """The state of these utterances alone. This serves tensors that have a row for each."""
        return tuple(part[rows] for part in state)

    def no_speech(self, encoded: Tensor, lengths: Tensor) -> Tensor:
        """If it `may_invent`: for each utterance, the probability that nothing is said."""
        raise NotImplementedError

    def forward(
        self, encoded: Tensor, lengths: Tensor, labels: Tensor, use_own_guess: Tensor | None = None
    ) -> tuple[Tensor, list[Tensor]]:
        """Logits (batch, tokens + 1, outputs); and any attention, (batch, 1, frames) a step."""
        state, logits = self.start(encoded, lengths, 1), list[Tensor]()
        for position, tokens in enumerate(F.pad(labels, (1, 0), value=self.eos).split(1, dim=1)):
            if use_own_guess is not None and position > 0:
                tokens = logits[-1].argmax(2).where(use_own_guess[:, position - 1, None], tokens)
            scores, state = self.step(state, torch.zeros_like(tokens), tokens)
            logits.append(scores)
        return torch.cat(logits, dim=1), []

    def losses(self, encoded: Tensor, lengths: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each utterance's smoothed cross-entropy, and the number of tokens predicted rightly."""
        logits, _ = self(encoded, lengths, batch.labels, batch.use_own_guess)
        targets, padding = with_ends(batch.labels, batch.label_lengths, self.eos)
        log_probs = log_softmax(logits)
        likelihood = log_probs.gather(2, targets[:, :, None])[:, :, 0]
        if self.lsm_weight:
            # Not a matrix product, which mixed precision would round.
            smooth = (log_probs * self.smoothing_target).sum(2)
            likelihood = likelihood.lerp(smooth, self.lsm_weight)
        correct = (logits.argmax(2) == targets) & ~padding
        return -likelihood.masked_fill(padding, 0).sum(1), correct.sum()
