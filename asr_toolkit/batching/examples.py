"""Utterances ready for training, and the padded batch that they make."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from asr_toolkit.batching.augment import perturb, spec_augment
from asr_toolkit.batching.index import Index
from asr_toolkit.batching.loader import Loader
from asr_toolkit.batching.settings import AugmentSettings
from asr_toolkit.batching.trimming import Trimmer, read_features
from asr_toolkit.models.batch import Batch, pad


@dataclass(frozen=True)
class Example:
    id: str
    features: np.ndarray  # (frames, bins), or (samples,) for a front end that reads audio
    labels: np.ndarray  # (tokens,)
    use_own_guess: np.ndarray | None = None  # (tokens,)


@dataclass(frozen=True)
class Augmentation:
    settings: AugmentSettings
    corpus_mean: np.ndarray
    seed: int
    epoch: int


def load_example(
    loader: Loader,
    index: Index,
    number: int,
    shortest: int = 1,
    trimmer: Trimmer | None = None,
    augmentation: Augmentation | None = None,
) -> Example:
    """Neither trimming nor a change of tempo leaves fewer frames than `shortest`."""
    name, labels = index.id(number), index.labels(number)
    features = (
        trimmer.read(loader, index, number, shortest)
        if trimmer
        else read_features(loader, index, number)
    )
    if augmentation is None:
        return Example(name, features, labels)
    # Seeded by the utterance, so that its draws are the same on any worker and in any batch.
    rng = np.random.default_rng([augmentation.seed, augmentation.epoch, number, 1])
    settings = augmentation.settings
    if features.ndim == 2:
        features = perturb(features, shortest, settings, rng)
        features = spec_augment(features, augmentation.corpus_mean, settings, rng)
    chance = settings.sampling_probability
    return Example(name, features, labels, rng.random(len(labels)) < chance if chance else None)


def collate(examples: Sequence[Example], device: torch.device) -> Batch:
    guesses = [example.use_own_guess for example in examples if example.use_own_guess is not None]
    return Batch(
        *pad([example.features for example in examples], device),
        *pad([example.labels for example in examples], device),
        pad(guesses, device)[0] if guesses else None,
    )
