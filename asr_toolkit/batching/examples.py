"""Utterances ready for training, and the padded batch that they make."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from asr_toolkit.batching.augment import spec_augment, vary_voice
from asr_toolkit.batching.index import Index
from asr_toolkit.batching.loader import Loader
from asr_toolkit.batching.settings import AugmentSettings
from asr_toolkit.batching.trimming import Trimmer, read_features
from asr_toolkit.models.batch import Batch, pad


@dataclass(frozen=True)
class Example:
    id: str
    features: np.ndarray  # (frames, bins)
    labels: np.ndarray  # (tokens,)
    use_own_guess: np.ndarray | None = None  # (tokens,)


@dataclass(frozen=True)
class Augmentation:
    settings: AugmentSettings
    corpus_mean: np.ndarray
    seed: int
    epoch: int
    ctc_stride: int = 0  # feature frames to one of CTC's; 0 without CTC


def load_example(
    loader: Loader,
    index: Index,
    number: int,
    augmentation: Augmentation | None = None,
    trimmer: Trimmer | None = None,
) -> Example:
    name, labels = index.id(number), index.labels(number)
    features = read_features(loader, index, number)
    # CTC needs a frame for each token, and one more for the blank between equal neighbours.
    needed = len(labels) + int(index.repeats[number])
    if trimmer:
        features = trimmer.trim(" ".join(index.source(number)), features, needed)
    if augmentation is None:
        return Example(name, features, labels)
    # Seeded by the utterance, so that its draws are the same on any worker and in any batch.
    rng = np.random.default_rng([augmentation.seed, augmentation.epoch, number, 1])
    settings = augmentation.settings
    features = vary_voice(features, (needed - 1) * augmentation.ctc_stride + 1, settings, rng)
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
