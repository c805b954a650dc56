"""Shallow fusion: the language models and phrases that join a search, and their weights."""

from dataclasses import dataclass

import torch

from asr_toolkit.search.language import LanguageScorer, Predictor
from asr_toolkit.search.scorers import Scorer
from asr_toolkit.search.settings import SearchSettings


@dataclass(frozen=True)
class Fusion:
    hotwords: Predictor | None = None
    lm: Predictor | None = None
    ngram: Predictor | None = None

    def weighted(self, settings: SearchSettings) -> list[tuple[float, Predictor]]:
        """Those that count under these settings, the phrases first."""
        pairs = (
            (settings.hotword_weight, self.hotwords),
            (settings.lm_weight, self.lm),
            (settings.ngram_weight, self.ngram),
        )
        return [(weight, predictor) for weight, predictor in pairs if weight and predictor]

    def scorers(
        self, settings: SearchSettings, utterances: int, device: torch.device
    ) -> list[tuple[float, Scorer]]:
        return [
            (weight, LanguageScorer(predictor, utterances, settings.beam_size, device))
            for weight, predictor in self.weighted(settings)
        ]


NO_FUSION = Fusion()
