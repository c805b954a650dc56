"""Decoding a manifest into ESPnet's result JSON."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from asr_toolkit.batching.levels import require_expected_levels
from asr_toolkit.batching.loader import Loader
from asr_toolkit.batching.manifest import Entry, read_entries, read_header
from asr_toolkit.errors import UserError, some_of
from asr_toolkit.inference.batches import Batch, batch_slices, encode_pieces
from asr_toolkit.inference.joins import Join, best_joins
from asr_toolkit.inference.searcher import Searcher
from asr_toolkit.inference.segmenter import Piece, Segmenter
from asr_toolkit.search.beam import Hypothesis
from asr_toolkit.text.tokenizer import Tokenizer

logger = logging.getLogger(__name__)


def decode_manifest(searcher: Searcher, path: Path, part: tuple[int, int]) -> dict[str, Any]:
    """The results for part K of N. Parts take turns by length, so they are about equal work."""
    entries = checked_entries(searcher, path)[part[0] - 1 :: part[1]]
    found = search_utterances(searcher, encode_utterances(searcher, path, entries), len(entries))
    results, capped, looped = {}, [], []
    for entry, joins in zip(entries, found, strict=True):
        results[entry.id] = _result(entry, joins, searcher.tokenizer)
        capped += [entry.id] * joins[0].capped
        looped += [entry.id] * joins[0].looped
    logger.info(f"Decoded {len(results)} utterances of {path}.")
    if capped:
        logger.warning(
            f"{len(capped)} hypotheses were capped at the length limit (--maxlenratio): "
            f"{some_of(sorted(capped))}."
        )
    if looped:
        names = some_of(sorted(looped))
        logger.warning(f"{len(looped)} hypotheses repeated themselves, and were cut: {names}.")
    return {"utts": dict(sorted(results.items()))}


def checked_entries(searcher: Searcher, path: Path) -> list[Entry]:
    """A manifest's utterances, longest first, if this model and search can take them all."""
    model_file = searcher.model_file
    entries = sorted(read_entries(path), key=lambda entry: -entry.frames)
    made_with = read_header(path).get("features")
    if reads_audio := model_file.model.settings.frontend.reads_audio:
        if any(entry.filetype != "sound" for entry in entries):
            raise UserError(
                f"{path} names stored features, and this model reads audio. Make the features and "
                "the manifest again with --filetype sound."
            )
        made_with = made_with and {"sample_rate": made_with["sample_rate"]}
    if made_with and model_file.features:
        expected = asdict(model_file.features)
        if changed := [name for name, value in made_with.items() if expected.get(name) != value]:
            raise UserError(
                f"{path} has features with {changed[0]} {made_with[changed[0]]}, but the model was "
                f"trained with {expected.get(changed[0])}. Make them with the model's settings."
            )
    for entry in entries:
        if entry.frames and not reads_audio and entry.bins != model_file.model.bins:
            raise UserError(
                f"{path}: utterance {entry.id} has {entry.bins} values a frame, but the model "
                f"takes {model_file.model.bins}. Make the features with the model's settings."
            )
    require_expected_levels(model_file, path)
    return entries


def encode_utterances(
    searcher: Searcher, path: Path, longest_first: Sequence[Entry]
) -> Iterator[Batch]:
    """The pieces that `transcribe` would make, each with the number of its entry."""
    setup, loader = searcher.setup, Loader()
    segmenter = Segmenter.of(searcher.model_file, setup.segmenting)
    are_ours = searcher.model_file.features and read_header(path).get("features")

    def read(entry: Entry) -> np.ndarray:
        if segmenter.keep_samples:
            return loader.read_samples(entry.id, entry.filetype, entry.location)
        return _read(loader, entry)

    def cut(inputs: np.ndarray) -> Iterator[Piece]:
        if segmenter.keep_samples:
            return segmenter.cut_samples([inputs])
        return segmenter.cut_utterance(inputs) if are_ours else segmenter.cut_by_length(inputs)

    def load(part: slice) -> list[tuple[int, np.ndarray]]:
        return list(enumerate(map(read, longest_first[part]), part.start))

    frames = [entry.frames for entry in longest_first]
    parts = list(batch_slices(frames, setup.run.batchsize, setup.search.beam_size))
    for loaded in loader.prefetch(load, parts):
        pieces = (replace(piece, utterance=n) for n, features in loaded for piece in cut(features))
        yield from encode_pieces(searcher.model, setup, pieces)


def _read(loader: Loader, entry: Entry) -> np.ndarray:
    features = loader.read(entry.id, entry.filetype, entry.location, (entry.frames, entry.bins))
    if not np.isfinite(features).all():
        raise UserError(f"utterance {entry.id}: {entry.location} holds NaN or infinity.")
    return features


def search_utterances(
    searcher: Searcher, batches: Iterable[Batch], count: int, **changes: Any
) -> list[list[Join]]:
    """The n best of each of `count` utterances, with `changes` to the search settings."""
    found: list[dict[int, list[Hypothesis]]] = [{} for _ in range(count)]  # by each piece's start
    for batch in batches:
        for piece, nbest in zip(batch.pieces, searcher.search(batch, **changes), strict=True):
            found[piece.utterance][piece.first] = nbest
    most = searcher.setup.search.nbest
    return [best_joins([pieces[at] for at in sorted(pieces)], most) for pieces in found]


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
