"""Decoding a manifest into ESPnet's result JSON."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from asr_toolkit.batching.levels import require_expected_levels
from asr_toolkit.batching.loader import Loader
from asr_toolkit.batching.manifest import Entry, read_entries, read_header
from asr_toolkit.errors import UserError, some_of
from asr_toolkit.inference.batches import batch_slices
from asr_toolkit.inference.cut_settings import CutSettings
from asr_toolkit.inference.joins import Join, best_joins
from asr_toolkit.inference.pieces import Cutter
from asr_toolkit.inference.searcher import Searcher
from asr_toolkit.inference.settings import DecodingSetup
from asr_toolkit.search.beam import Hypothesis
from asr_toolkit.text.tokenizer import Tokenizer

logger = logging.getLogger(__name__)


def decode_manifest(
    searcher: Searcher, path: Path, part: tuple[int, int], cutting: CutSettings | None = None
) -> dict[str, Any]:
    """The results for part K of N. Parts take turns by length, so they are about equal work."""
    entries = checked_entries(searcher, path)[part[0] - 1 :: part[1]]
    nbests: list[dict[int, list[Hypothesis]]] = [{} for _ in entries]  # by each piece's start
    for places, features in piece_batches(searcher, path, entries, cutting or CutSettings()):
        found = searcher.search(*searcher.encode(features))
        for (number, first), hypotheses in zip(places, found, strict=True):
            nbests[number][first] = hypotheses
    results, capped, tokenizer = {}, [], searcher.model_file.tokenizer
    for entry, pieces in zip(entries, nbests, strict=True):
        joins = best_joins([pieces[at] for at in sorted(pieces)], searcher.setup.search.nbest)
        results[entry.id] = _result(entry, joins, tokenizer)
        capped += [entry.id] * joins[0].capped
    logger.info(f"Decoded {len(results)} utterances of {path}.")
    if capped:
        logger.warning(
            f"{len(capped)} hypotheses were capped at the length limit (--maxlenratio): "
            f"{some_of(sorted(capped))}."
        )
    return {"utts": dict(sorted(results.items()))}


def checked_entries(searcher: Searcher, path: Path) -> list[Entry]:
    """A manifest's utterances, longest first, if this model and search can take them all."""
    model_file = searcher.model_file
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
    require_expected_levels(model_file, path)
    return entries


def piece_batches(
    searcher: Searcher, path: Path, longest_first: Sequence[Entry], cutting: CutSettings
) -> Iterator[tuple[list[tuple[int, int]], list[np.ndarray]]]:
    """The pieces that `transcribe` would make, each with its entry's number and its first frame."""
    cutter, setup, numbers = Cutter.of(searcher.model_file, cutting), searcher.setup, count()
    are_ours = searcher.model_file.features and read_header(path).get("features")
    cut = cutter.cut_utterance if are_ours else cutter.cut_by_length
    for utterances in _feature_batches(longest_first, setup):
        pieces = [
            (number, piece)
            for features, number in zip(utterances, numbers, strict=False)
            for piece in cut(features)
        ]
        pieces.sort(key=lambda placed: -len(placed[1].features))
        frames = [len(piece.features) for _, piece in pieces]
        for part in batch_slices(frames, setup.run.batchsize, setup.search.beam_size):
            batch = pieces[part]
            yield [(number, p.first) for number, p in batch], [p.features for _, p in batch]


def _feature_batches(
    longest_first: Sequence[Entry], setup: DecodingSetup
) -> Iterator[list[np.ndarray]]:
    loader = Loader()

    def load(group: Sequence[Entry]) -> list[np.ndarray]:
        features = [loader.read(e.id, e.filetype, e.location, (e.frames, e.bins)) for e in group]
        for entry, values in zip(group, features, strict=True):
            if not np.isfinite(values).all():
                raise UserError(f"utterance {entry.id}: {entry.location} holds NaN or infinity.")
        return features

    frames = [entry.frames for entry in longest_first]
    parts = batch_slices(frames, setup.run.batchsize, setup.search.beam_size)
    return loader.prefetch(load, [longest_first[part] for part in parts])


def _result(entry: Entry, joins: Sequence[Join], tokenizer: Tokenizer) -> dict[str, Any]:
    outputs = [
        entry.reference
        | {
            "name": f"{entry.reference.get('name', 'target1')}[{rank}]",
            "rec_text": join.text(tokenizer),
            "rec_token": " ".join(tokenizer.tokens[token] for token in join.tokens(tokenizer)),
            "rec_tokenid": " ".join(map(str, join.tokens(tokenizer))),
            "score": join.score,
            "capped": join.capped,
        }
        for rank, join in enumerate(joins, start=1)
    ]
    return {"output": outputs, "utt2spk": entry.speaker or entry.id}
