"""A model file with its settings settled, ready to search. All decoding goes through it."""

import logging
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from asr_toolkit.inference.language_files import Phrases, read_hotwords, with_language
from asr_toolkit.inference.settings import DecodingSetup
from asr_toolkit.kernels.accelerating import accelerate
from asr_toolkit.models.runtime import require_gpus
from asr_toolkit.options import Parser
from asr_toolkit.search.beam import Hypothesis
from asr_toolkit.search.encoding import encode
from asr_toolkit.search.hotwords import Hotwords
from asr_toolkit.search.recognize import search_encoded
from asr_toolkit.search.settings import SearchSettings, fit_to_model
from asr_toolkit.search.spelling import Spelling
from asr_toolkit.storage.header import stored_settings
from asr_toolkit.storage.model_file import ModelFile

logger = logging.getLogger(__name__)


class Searcher:
    def __init__(self, model_file: ModelFile, setup: DecodingSetup) -> None:
        self.setup = replace(setup, search=fit_to_model(setup.search, model_file.model.settings))
        if setup.run.ngpu:
            require_gpus(1, "Pass --ngpu 0 to decode on the CPU.")
        self.model_file, self.fusion = with_language(model_file, setup.files)
        if setup.run.ngpu:
            self.model_file.model.cuda()
            if self.model_file.lm:
                self.model_file.lm.model.cuda()
        accelerate(self.model_file.model)
        if self.model_file.lm:
            accelerate(self.model_file.lm.model)
        self._warn_of_greedy_search()

    @classmethod
    def open(cls, path: Path, parser: Parser, argv: Sequence[str]) -> "Searcher":
        """`parser` is a `decoding_parser`. What `argv` doesn't set comes from the model file."""
        model_file = ModelFile.load(path)
        stored_settings(path, SearchSettings, model_file.search)
        parser.set_defaults(**model_file.search)
        return cls(model_file, DecodingSetup.from_flags(vars(parser.parse(argv))))

    def with_hotwords(self, source: Phrases) -> "Searcher":
        """The same model and search, with these phrases in place of its own."""
        other, spelling = copy(self), Spelling(self.model_file.tokenizer)
        phrases = read_hotwords(source, spelling)
        other.fusion = replace(
            self.fusion, hotwords=Hotwords(phrases, spelling) if phrases else None
        )
        other._warn_of_greedy_search()
        return other

    def encode(self, features: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
        """The encoder's output and lengths, for arrays of at least `MIN_FRAMES` frames each."""
        return encode(self.model_file.model, features)

    def search(
        self, encoded: Tensor, lengths: Tensor, settings: SearchSettings | None = None
    ) -> list[list[Hypothesis]]:
        """Each utterance's n best, under `settings` if they are given."""
        settings = settings or self.setup.search
        return search_encoded(self.model_file.model, encoded, lengths, settings, self.fusion)

    def _warn_of_greedy_search(self) -> None:
        if self.setup.search.search == "greedy" and self.fusion.weighted(self.setup.search):
            logger.warning(
                "Greedy search ignores language models and phrases. To use them: --search beam."
            )
