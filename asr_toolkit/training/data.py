"""The training and validation sets, checked against the dictionary and the model. No torch."""

import hashlib
import json
import logging
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from asr_toolkit.batching.index import Index
from asr_toolkit.batching.manifest import read_header
from asr_toolkit.batching.plan import make_batches
from asr_toolkit.batching.trimming import Trimmer
from asr_toolkit.corpus.screening import HOW_TO_SEGMENT, MAX_TRAINING_SECONDS
from asr_toolkit.errors import UserError, some_of
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.options import flag
from asr_toolkit.storage.header import ModelHeader
from asr_toolkit.text.tokenizer import Tokenizer
from asr_toolkit.training.settings import TrainingSetup

logger = logging.getLogger(__name__)

_TOO_LONG = f"over {MAX_TRAINING_SECONDS} s long"


@dataclass(frozen=True)
class DataSet:
    index: Index
    batches: list[np.ndarray]  # of utterance numbers
    shortest: np.ndarray  # for each utterance, the fewest frames that the model can align it with
    left_out: np.ndarray  # utterances that have fewer, or are too long


@dataclass(frozen=True)
class TrainingData:
    train: DataSet
    valid: DataSet
    tokenizer: Tokenizer
    features: dict[str, Any] | None  # their settings, unless they were made elsewhere
    mean: np.ndarray
    std: np.ndarray
    trimmer: Trimmer | None = None  # None unless the features' settings are known

    def identity(self) -> dict[str, str]:
        """Fingerprints, under the names that a refusal to continue will use."""
        return {
            "the dictionary": _digest(self.tokenizer.tokens),
            "the features": _digest([self.features, self.mean.tolist(), self.std.tolist()]),
            "the training data": self.train.index.fingerprint,
            "the validation data": self.valid.index.fingerprint,
        }

    def report_left_out(self, listing: Path) -> str:
        """Warn of the utterances left out, and return the text for `listing`."""
        lines = []
        for part in (self.train, self.valid):
            index, numbers = part.index, part.left_out.tolist()
            is_long = index.frames[part.left_out] >= part.shortest[part.left_out]
            for chosen, cause, advice in (
                (part.left_out[~is_long], "too short for their transcripts", ""),
                (part.left_out[is_long], _TOO_LONG, f" To use one, segment it. {HOW_TO_SEGMENT}"),
            ):
                if len(chosen):
                    logger.warning(
                        f"{index.path}: left out {len(chosen)} of {len(index)} utterances, "
                        f"{cause}: {some_of([index.id(n) for n in chosen])}. "
                        f"Training lists them in {listing}.{advice}"
                    )
            lines += [
                f"{index.id(n)} {index.frames[n]} frames, {index.label_counts[n]} tokens, "
                f"in {index.path}\n"
                for n in numbers
            ]
        return "".join(lines)


def open_data(train: Path, valid: Path, dictionary: Path, setup: TrainingSetup) -> TrainingData:
    tokenizer = Tokenizer.load(dictionary)
    header, valid_header = read_header(train), read_header(valid)
    for path, made_with in ((train, header), (valid, valid_header)):
        if made_with and Tokenizer.from_spec(made_with["tokenizer"]).tokens != tokenizer.tokens:
            raise UserError(f"{path} was made with another dictionary than {dictionary}.")
    if header:  # it knows the units even when the dictionary was copied without its record
        tokenizer = Tokenizer.from_spec(header["tokenizer"])
    indexes = [_open_index(path, dictionary, len(tokenizer.tokens)) for path in (train, valid)]
    bins, features = indexes[0].bins, header.get("features")
    known = features and valid_header.get("features")
    if indexes[1].bins != bins or (known and features != valid_header["features"]):
        raise UserError(f"{train} and {valid} have different features. Make both the same way.")
    for source in setup.sources:
        if source.gives_features:
            _require_same_features(source.model, train, bins, features)
            features = features or (source.model.features and asdict(source.model.features))
    cmvn = header.get("cmvn") or {"mean": [0.0] * bins, "std": [1.0] * bins}
    mean, std = (np.array(cmvn[name], np.float32) for name in ("mean", "std"))
    settings, reads_audio = FeatureSettings(**features or {}), setup.model.frontend.reads_audio
    train_set, valid_set = (
        _plan_set(each, len(tokenizer.tokens), settings, setup) for each in indexes
    )
    trimmer = Trimmer.measure(train_set.index, settings, reads_audio) if features else None
    return TrainingData(train_set, valid_set, tokenizer, features, mean, std, trimmer)


def _require_same_features(
    model: ModelHeader, train: Path, bins: int, features: dict[str, Any] | None
) -> None:
    ours, theirs = {"n_mels": bins}, {"n_mels": model.bins}
    if features and model.features:
        ours, theirs = features, asdict(model.features)
    if changed := [name for name in theirs if ours[name] != theirs[name]]:
        raise UserError(
            f"{train} has features with {flag(changed[0])} {ours[changed[0]]}, but {model.path} "
            f"takes {theirs[changed[0]]}. Make them with the model's settings."
        )


def _open_index(path: Path, dictionary: Path, outputs: int) -> Index:
    index = Index.open(path)
    if len(index.token_counts) >= outputs:
        raise UserError(
            f"{path}: utterance {index.first_with_token_from(outputs - 1)} has a token id beyond "
            f"the {outputs - 2} of {dictionary}. Pass the dictionary that it was made with."
        )
    if index.outputs not in (None, outputs):
        raise UserError(
            f"{path} was made for {index.outputs} outputs, but {dictionary} gives {outputs} (its "
            "lines, blank and end). Pass the dictionary that it was made with."
        )
    return index


def _plan_set(
    index: Index, outputs: int, features: FeatureSettings, setup: TrainingSetup
) -> DataSet:
    path, model, longest = index.path, setup.model, features.frames(MAX_TRAINING_SECONDS)
    if (index.frames > longest).all():
        raise UserError(f"{path}: every utterance is {_TOO_LONG}. Segment each. {HOW_TO_SEGMENT}")
    needed = np.maximum(index.ctc_frames * bool(model.ctc), 1)
    shortest = np.searchsorted(model.output_lengths(np.arange(longest + 1), features), needed)
    fits = (shortest <= index.frames) & (index.frames <= longest)
    if not len(usable := np.flatnonzero(fits)):
        raise UserError(
            f"{path}: every utterance is too short for its transcript, at "
            f"{model.stride(features):g} frames an encoder frame: "
            f"{some_of([index.id(n) for n in range(len(index))])}. "
            "Use larger units or less subsampling."
        )
    frames, tokens = index.frames[usable], index.label_counts[usable]
    batches = make_batches(frames, tokens, index.bins, outputs, setup.batch)
    return DataSet(index, [usable[batch] for batch in batches], shortest, np.flatnonzero(~fits))


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
