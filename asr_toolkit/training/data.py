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
from asr_toolkit.models.settings import ModelSettings
from asr_toolkit.options import flag
from asr_toolkit.storage.header import ModelHeader
from asr_toolkit.text.tokenizer import Tokenizer
from asr_toolkit.training.settings import TrainingSetup

logger = logging.getLogger(__name__)

_MAX_FRAMES = 100 * MAX_TRAINING_SECONDS
_TOO_LONG = f"over {_MAX_FRAMES} frames long"


@dataclass(frozen=True)
class DataSet:
    index: Index
    batches: list[np.ndarray]  # of utterance numbers
    left_out: np.ndarray  # utterances that are too long, or that the model can't align
    ctc_stride: int = 0  # so that augmentation can keep the others long enough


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
            is_long = index.frames[part.left_out] > _MAX_FRAMES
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
    train_set, valid_set = (
        _open_set(path, dictionary, tokenizer, setup) for path in (train, valid)
    )
    bins, features = train_set.index.bins, header.get("features")
    known = features and valid_header.get("features")
    if valid_set.index.bins != bins or (known and features != valid_header["features"]):
        raise UserError(f"{train} and {valid} have different features. Make both the same way.")
    for source in setup.sources:
        if source.gives_features:
            _require_same_features(source.model, train, bins, features)
            features = features or (source.model.features and asdict(source.model.features))
    cmvn = header.get("cmvn") or {"mean": [0.0] * bins, "std": [1.0] * bins}
    mean, std = (np.array(cmvn[name], np.float32) for name in ("mean", "std"))
    trimmer = None
    if features:
        settings = FeatureSettings(**features)
        trimmer = Trimmer.measure(train_set.index, settings, train_set.ctc_stride)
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


def _open_set(path: Path, dictionary: Path, tokenizer: Tokenizer, setup: TrainingSetup) -> DataSet:
    index, outputs = Index.open(path), len(tokenizer.tokens)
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
    if (index.frames > _MAX_FRAMES).all():
        raise UserError(f"{path}: every utterance is {_TOO_LONG}. Segment each. {HOW_TO_SEGMENT}")
    fits = _can_align(index, setup.model) & (index.frames <= _MAX_FRAMES)
    usable = np.flatnonzero(fits)
    if not len(usable):
        raise UserError(
            f"{path}: every utterance is too short for its transcript, at {setup.model.stride} "
            f"frames an encoder frame: {some_of([index.id(n) for n in range(len(index))])}. "
            "Use larger units or less subsampling."
        )
    frames, tokens = index.frames[usable], index.label_counts[usable]
    batches = make_batches(frames, tokens, index.bins, outputs, setup.batch)
    stride = setup.model.stride if setup.model.has_ctc else 0
    return DataSet(index, [usable[batch] for batch in batches], np.flatnonzero(~fits), stride)


def _can_align(index: Index, model: ModelSettings) -> np.ndarray:
    """CTC needs a frame for each token, and one more for the blank between equal neighbours."""
    needed = index.label_counts + index.repeats if model.has_ctc else 0
    return -(-index.frames // model.stride) >= np.maximum(needed, 1)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
