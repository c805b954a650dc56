"""Decoding a manifest into ESPnet's result JSON."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from asr_toolkit.batching.levels import require_expected_levels
from asr_toolkit.batching.loader import Loader
from asr_toolkit.batching.manifest import Entry, read_entries, read_header
from asr_toolkit.errors import UserError, some_of
from asr_toolkit.inference.batches import batch_slices
from asr_toolkit.inference.searcher import Searcher
from asr_toolkit.inference.settings import DecodingSetup
from asr_toolkit.search.beam import Hypothesis
from asr_toolkit.text.tokenizer import Tokenizer

logger = logging.getLogger(__name__)

MAX_FRAMES = 30_000  # five minutes: the search's time is quadratic in an utterance's length


def decode_manifest(searcher: Searcher, path: Path, part: tuple[int, int]) -> dict[str, Any]:
    """The results for part K of N. Parts take turns by length, so they are about equal work."""
    entries = checked_entries(searcher, path)[part[0] - 1 :: part[1]]
    results, capped = {}, []
    for group, features in feature_batches(entries, searcher.setup):
        for entry, found in zip(group, searcher.recognize(features), strict=True):
            results[entry.id] = _result(entry, found, searcher.model_file.tokenizer)
            capped += [entry.id] * found[0].capped
    logger.info(f"Decoded {len(results)} utterances of {path}.")
    if capped:
        logger.warning(
            f"{len(capped)} hypotheses were capped at the length limit (--maxlenratio): "
            f"{some_of(sorted(capped))}."
        )
    return {"utts": dict(sorted(results.items()))}


def checked_entries(searcher: Searcher, path: Path) -> list[Entry]:
    """A manifest's utterances, longest first, if this model and search can take them all."""
    model_file, settings = searcher.model_file, searcher.setup.search
    entries = sorted(read_entries(path), key=lambda entry: -entry.frames)
    made_with = read_header(path).get("features")
    if made_with and model_file.features:
        expected = asdict(model_file.features)
        if changed := [name for name, value in made_with.items() if expected.get(name) != value]:
            raise UserError(
                f"{path} has features with {changed[0]} {made_with[changed[0]]}, but the model was "
                f"trained with {expected.get(changed[0])}. Make them with the model's settings."
            )
    for entry in entries:
        if entry.frames and entry.bins != model_file.model.bins:
            raise UserError(
                f"{path}: utterance {entry.id} has {entry.bins} values a frame, but the model "
                f"takes {model_file.model.bins}. Make the features with the model's settings."
            )
        if entry.frames > MAX_FRAMES and settings.search != "greedy":
            raise UserError(
                f"{path}: utterance {entry.id} has {entry.frames} frames, and a beam search takes "
                f"at most {MAX_FRAMES}. Cut it with a segments file, or pass --search greedy."
            )
    require_expected_levels(model_file, path)
    return entries


def feature_batches(
    longest_first: Sequence[Entry], setup: DecodingSetup
) -> Iterator[tuple[Sequence[Entry], list[np.ndarray]]]:
    loader = Loader()

    def load(group: Sequence[Entry]) -> list[np.ndarray]:
        features = [loader.read(e.id, e.filetype, e.location, (e.frames, e.bins)) for e in group]
        for entry, values in zip(group, features, strict=True):
            if not np.isfinite(values).all():
                raise UserError(f"utterance {entry.id}: {entry.location} holds NaN or infinity.")
        return features

    frames = [entry.frames for entry in longest_first]
    parts = batch_slices(frames, setup.run.batchsize, setup.search.beam_size)
    groups = [longest_first[part] for part in parts]
    return zip(groups, loader.prefetch(load, groups), strict=True)


def _result(entry: Entry, found: Sequence[Hypothesis], tokenizer: Tokenizer) -> dict[str, Any]:
    outputs = [
        entry.reference
        | {
            "name": f"{entry.reference.get('name', 'target1')}[{rank}]",
            "rec_text": tokenizer.decode(hypothesis.tokens),
            "rec_token": " ".join(tokenizer.tokens[token] for token in hypothesis.tokens),
            "rec_tokenid": " ".join(map(str, hypothesis.tokens)),
            "score": hypothesis.score,
            "capped": hypothesis.capped,
        }
        for rank, hypothesis in enumerate(found, start=1)
    ]
    return {"output": outputs, "utt2spk": entry.speaker or entry.id}
