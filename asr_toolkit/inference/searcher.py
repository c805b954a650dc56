"""A model file with its settings settled, ready to search. All decoding goes through it."""

import logging
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from asr_toolkit.inference.batches import Batch
from asr_toolkit.inference.language_files import Phrases, read_hotwords, read_language
from asr_toolkit.inference.settings import DecodingSetup
from asr_toolkit.kernels.accelerating import accelerate
from asr_toolkit.models.runtime import require_gpus
from asr_toolkit.options import settings_from
from asr_toolkit.published.loading import open_model
from asr_toolkit.search.beam import Hypothesis
from asr_toolkit.search.hotwords import Hotwords
from asr_toolkit.search.recognize import search_encoded
from asr_toolkit.search.settings import SearchSettings, fit_to_model
from asr_toolkit.search.spelling import Spelling
from asr_toolkit.storage.header import stored_settings
from asr_toolkit.storage.model_file import ModelFile

logger = logging.getLogger(__name__)


class Searcher:
    def __init__(self, model_file: ModelFile, setup: DecodingSetup) -> None:
        self.model, self.tokenizer = model_file.model, model_file.tokenizer
        search = settings_from(SearchSettings, model_file.search | setup.search_given)
        self.setup = replace(setup, search=fit_to_model(search, self.model.settings))
        if search.language and not self.model.set_language(search.language):
            logger.warning("Note: --language has no effect, since only Whisper takes one.")
        if setup.run.ngpu:
            require_gpus(1, "Pass --ngpu 0 to decode on the CPU.")
        packed = {"lm": model_file.lm, "ngram": model_file.ngram, "hotwords": model_file.hotwords}
        language, self.fusion = read_language(self.tokenizer, setup.files, packed)
        self.model_file = replace(model_file, **language)
        for network in filter(None, (self.model, language["lm"] and language["lm"].model)):
            network.to("cuda" if setup.run.ngpu else "cpu")
            if not setup.run.plain:
                accelerate(network)
        self._warn_of_greedy_search()

    @classmethod
    def open(cls, path: Path, setup: DecodingSetup) -> "Searcher":
        model_file = open_model(path)
        stored_settings(path, SearchSettings, model_file.search)
        return cls(model_file, setup)

    def with_hotwords(self, source: Phrases) -> "Searcher":
        """The same model and search, with these phrases in place of its own."""
        other, spelling = copy(self), Spelling(self.tokenizer)
        phrases = read_hotwords(source, spelling)
        other.fusion = replace(
            self.fusion, hotwords=Hotwords(phrases, spelling) if phrases else None
        )
        other._warn_of_greedy_search()
        return other

    def search(self, batch: Batch, **changes: Any) -> list[list[Hypothesis]]:
        """Each piece's n best. `changes` are to the search settings."""
        settings = replace(self.setup.search, **changes)
        return search_encoded(self.model, batch.encoded, batch.lengths, settings, self.fusion)

    def _warn_of_greedy_search(self) -> None:
        if self.setup.search.search == "greedy" and self.fusion.weighted(self.setup.search):
            logger.warning(
                "Greedy search ignores language models and phrases. To use them: --search beam."
            )
