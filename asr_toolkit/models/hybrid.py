"""The hybrid model: one encoder under a CTC head, an attention decoder or transducer, or both."""

import math
from importlib import import_module

import torch
from torch import Tensor, nn

from asr_toolkit.models.batch import BLANK, Batch, Encoded, Losses, log_softmax, with_ends
from asr_toolkit.models.encoders import ENCODERS
from asr_toolkit.models.frontends.fbank import Normalizer
from asr_toolkit.models.heads.ctc import CtcHead, best_frames, ctc_losses
from asr_toolkit.models.heads.decoder import Decoder
from asr_toolkit.models.heads.transducer import Transducer
from asr_toolkit.models.initialization import initialize
from asr_toolkit.models.settings import ModelSettings


class HybridModel(nn.Module):
    smoothing_target: Tensor  # (outputs,): the distribution that label smoothing mixes in

    def __init__(self, bins: int, outputs: int, settings: ModelSettings) -> None:
        super().__init__()
        self.settings, self.bins, self.outputs = settings, bins, outputs
        self.normalizer = Normalizer(bins, settings.feature_norm == "utterance")
        kind = ENCODERS[settings.etype]
        encoder = getattr(import_module(f"asr_toolkit.models.encoders.{kind.module}"), kind.name)
        self.encoder: nn.Module = encoder(bins, settings)
        self.ctc = (
            CtcHead(settings.eprojs, outputs, settings.dropout_rate) if settings.has_ctc else None
        )
        self.decoder = Decoder(outputs, settings) if settings.has_decoder else None
        self.transducer = Transducer(outputs, settings) if settings.has_transducer else None
        self.register_buffer("smoothing_target", torch.full((outputs,), 1 / outputs))
        initialize(self, settings.initializer)
        if self.ctc is not None and (blank := settings.initial_blank):
            # Or else the first updates are spent on learning to say blank everywhere.
            self.ctc.output.bias.detach()[BLANK] = math.log((outputs - 1) * blank / (1 - blank))

    @property
    def device(self) -> torch.device:
        return self.smoothing_target.device

    @property
    def figure_names(self) -> list[str]:
        """The keys of `Losses.figures`, for a worker that has no utterance to run."""
        heads = {"loss_ctc": self.ctc, "loss_trans": self.transducer}
        heads_and_figures = {**heads, "loss_att": self.decoder, "acc": self.decoder}
        return ["loss", *(name for name, head in heads_and_figures.items() if head)]

    def encode(self, features: Tensor, lengths: Tensor, *early: list[Encoded]) -> Encoded:
        """From features as stored to (batch, encoder frames, eprojs), and the new lengths."""
        return self.encoder(self.normalizer(features, lengths), lengths, *early)

    def forward(self, batch: Batch) -> Losses:
        early_share = self.settings.interctc_weight if self.training and self.ctc else 0
        early: list[Encoded] = []
        asked = [early] if early_share else []  # so that a simple encoder needn't know of it
        encoded, lengths = self.encode(batch.features, batch.feature_lengths, *asked)
        count, ctc_share = len(lengths), self.settings.mtlalpha
        parts, figures, ctc_frames = [], {}, None
        if self.decoder is not None:
            logits, _ = self.decoder(encoded, lengths, batch.labels, batch.use_own_guess)
            losses, correct = self._attention_losses(logits, batch)
            parts.append((1 - ctc_share) * losses)
            figures["loss_att"] = (losses.detach().sum(), count)
            figures["acc"] = (correct, int(batch.label_lengths.sum()) + count)
        if self.transducer is not None:
            losses = self.transducer(encoded, lengths, batch.labels, batch.label_lengths)
            parts.append((1 - ctc_share) * losses)
            figures["loss_trans"] = (losses.detach().sum(), count)
        if self.ctc is not None:
            log_probs = self.ctc(encoded)
            losses = ctc_losses(log_probs, lengths, batch.labels, batch.label_lengths)
            parts.append(ctc_share * (1 - early_share) * losses)
            for frames, counts in early:
                more = ctc_losses(self.ctc(frames), counts, batch.labels, batch.label_lengths)
                parts.append(ctc_share * early_share * more)
            figures["loss_ctc"] = (losses.detach().sum(), count)
            ctc_frames = (best_frames(log_probs)[1], lengths)
        total = torch.stack(parts).sum(0)
        figures["loss"] = (total.detach().sum(), count)
        return Losses(total, figures, ctc_frames)

    def _attention_losses(self, logits: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """Each utterance's smoothed cross-entropy, and the number of tokens predicted rightly."""
        targets, padding = with_ends(batch.labels, batch.label_lengths, self.outputs - 1)
        log_probs = log_softmax(logits)
        likelihood = log_probs.gather(2, targets[:, :, None])[:, :, 0]
        if self.settings.lsm_weight:
            # Not a matrix product, which mixed precision would round.
            smooth = (log_probs * self.smoothing_target).sum(2)
            likelihood = likelihood.lerp(smooth, self.settings.lsm_weight)
        correct = (logits.argmax(2) == targets) & ~padding
        return -likelihood.masked_fill(padding, 0).sum(1), correct.sum()

    def attention_weights(self, batch: Batch) -> list[Tensor]:
        """For each utterance, (tokens + 1, encoder frames) under teacher forcing."""
        if self.decoder is None:
            return []
        encoded, lengths = self.encode(batch.features, batch.feature_lengths)
        weights = torch.cat(self.decoder(encoded, lengths, batch.labels)[1], dim=1)
        sizes = zip(weights, batch.label_lengths.tolist(), lengths.tolist(), strict=True)
        return [grid[: tokens + 1, :frames] for grid, tokens, frames in sizes]
