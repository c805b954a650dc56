"""The model: a front end and an encoder, under a CTC head, a decoder or transducer, or both."""

from dataclasses import replace
from itertools import chain

import torch
from torch import Tensor, nn

from asr_toolkit.models.batch import Batch, Encoded, Losses
from asr_toolkit.models.frontends.fbank import Fbank
from asr_toolkit.models.heads.ctc import CtcHead, best_frames, ctc_losses
from asr_toolkit.models.heads.decoder import Decoder
from asr_toolkit.models.heads.transducer import Transducer
from asr_toolkit.models.heads.whisper import WhisperDecoder
from asr_toolkit.models.initialization import initialize
from asr_toolkit.models.settings import ModelSettings


class HybridModel(nn.Module):
    def __init__(self, bins: int, outputs: int, settings: ModelSettings) -> None:
        super().__init__()
        self.settings, self.bins, self.outputs = settings, bins, outputs
        self.frontend = settings.frontend.build(1 if settings.frontend.reads_audio else bins)
        self.encoder = settings.encoder.build(self.frontend.output_size)
        width = self.encoder.output_size
        self.ctc = CtcHead(width, outputs, settings.ctc) if settings.ctc else None
        head = settings.decoder.build(width, outputs) if settings.decoder else None
        self.transducer: Transducer | None = head if settings.has_transducer else None
        self.decoder: Decoder | None = head if settings.has_decoder else None
        self.losses = nn.ModuleDict(
            {name: loss.build(width, outputs) for name, loss in settings.losses.items()}
        )
        initialize(self, settings.choices.initializer)

    @property
    def device(self) -> torch.device:
        return next(chain(self.buffers(), self.parameters())).device

    @property
    def cmvn(self) -> Fbank | None:
        """The front end, if it is one that takes the training set's mean and deviation."""
        return self.frontend if isinstance(self.frontend, Fbank) else None

    @property
    def figure_names(self) -> list[str]:
        """The keys of `Losses.figures`, for a worker that has no utterance to run."""
        heads = {"ctc": self.ctc, "trans": self.transducer, "att": self.decoder, **self.losses}
        losses = [f"loss_{name}" for name, head in heads.items() if head]
        return ["loss", *losses, *["acc"] * bool(self.decoder)]

    def set_language(self, code: str) -> bool:
        """For training, search and the model's file alike. False if the model has no prompt."""
        if not isinstance(self.decoder, WhisperDecoder):
            return False
        self.settings = ModelSettings(**self.settings.values | {"prompt_language": code})
        self.decoder.settings = replace(self.decoder.settings, prompt_language=code)
        return True

    def encode(self, features: Tensor, lengths: Tensor, *early: list[Encoded]) -> Encoded:
        """From what the front end reads to (batch, encoder frames, width), and the new lengths."""
        return self.encoder(*self.frontend(features, lengths), *early)

    def forward(self, batch: Batch) -> Losses:
        early_share = self.settings.early_ctc_share if self.training else 0
        early: list[Encoded] = []
        asked = [early] if early_share else []  # so that a simple encoder needn't know of it
        encoded, lengths = self.encode(batch.features, batch.feature_lengths, *asked)
        count, ctc_share = len(lengths), self.settings.choices.mtlalpha
        labels = batch.labels, batch.label_lengths
        parts, figures, ctc_frames = [], {}, None

        def add(name: str, share: float, losses: Tensor) -> None:
            parts.append(share * losses)
            figures[name] = (losses.detach().sum(), count)

        if self.decoder is not None:
            losses, correct = self.decoder.losses(encoded, lengths, batch)
            add("loss_att", 1 - ctc_share, losses)
            figures["acc"] = (correct, int(batch.label_lengths.sum()) + count)
        if self.transducer is not None:
            add("loss_trans", 1 - ctc_share, self.transducer(encoded, lengths, *labels))
        if self.ctc is not None:
            log_probs = self.ctc(encoded)
            add("loss_ctc", ctc_share * (1 - early_share), ctc_losses(log_probs, lengths, *labels))
            for frames, counts in early:
                parts.append(
                    ctc_share * early_share * ctc_losses(self.ctc(frames), counts, *labels)
                )
            ctc_frames = (best_frames(log_probs)[1], lengths)
        for name, loss in self.losses.items():
            add(f"loss_{name}", 1, loss(encoded, lengths, batch))
        total = torch.stack(parts).sum(0)
        figures["loss"] = (total.detach().sum(), count)
        return Losses(total, figures, ctc_frames)

    def attention_weights(self, batch: Batch) -> list[Tensor]:
        """For each utterance, (tokens + 1, encoder frames) under teacher forcing, if any."""
        encoded, lengths = self.encode(batch.features, batch.feature_lengths)
        if not (self.decoder and (steps := self.decoder(encoded, lengths, batch.labels)[1])):
            return []
        sizes = zip(
            torch.cat(steps, 1), batch.label_lengths.tolist(), lengths.tolist(), strict=True
        )
        return [grid[: tokens + 1, :frames] for grid, tokens, frames in sizes]
