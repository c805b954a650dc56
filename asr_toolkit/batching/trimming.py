"""Training clips lose the silence that decoding would leave out of them."""

from dataclasses import dataclass, field

import numpy as np

from asr_toolkit.batching.index import Index
from asr_toolkit.batching.loader import Loader
from asr_toolkit.features.framing import Framing
from asr_toolkit.features.settings import FeatureSettings

_SAMPLE, _LONGEST = 300, 6000  # utterances, and their frames


@dataclass(frozen=True)
class Trimmer:
    settings: FeatureSettings
    framing: Framing
    reads_audio: bool  # the model takes a clip's samples, and its features only show the speech
    # Finding speech takes longer than a GPU takes to learn from it, so it is done once a clip.
    _known: dict[str, list[tuple[int, int]]] = field(default_factory=dict, compare=False)

    @classmethod
    def measure(cls, index: Index, settings: FeatureSettings, reads_audio: bool) -> "Trimmer":
        """From a sample of the training set that is the same in every run."""
        loader, numbers = Loader(), np.flatnonzero((index.label_counts > 0) & (index.frames > 0))
        sample = np.random.default_rng(0).permutation(numbers)[:_SAMPLE].tolist()
        clips = loader.prefetch(lambda n: read_features(loader, index, n)[:_LONGEST], sample)
        return cls(settings, Framing.measure(list(clips), settings), reads_audio)

    def read(self, loader: Loader, index: Index, number: int, shortest: int) -> np.ndarray:
        source = " ".join(index.source(number))
        if not self.reads_audio:
            return self.trim(source, read_features(loader, index, number), shortest)
        if source not in self._known:
            self.trim(source, read_features(loader, index, number), shortest)
        samples = loader.read_samples(*index.source(number))
        return np.concatenate([samples[self.settings.samples(*s)] for s in self._known[source]])

    def trim(self, source: str, features: np.ndarray, shortest: int) -> np.ndarray:
        """A clip stays as it is if no speech is found, or too little for its transcript."""
        if spans := self._known.get(source):
            return _spliced(features, spans)
        heard = self.framing.hear(features, self.settings)
        spans = heard.kept(self.framing)
        if sum(end - first for first, end in spans) < shortest:
            self._known[source] = [(0, len(features))]
            return features
        trimmed = np.concatenate([heard.cleaned(first, end) for first, end in spans])
        if self.reads_audio or np.array_equal(trimmed, _spliced(features, spans)):
            self._known[source] = spans
        return trimmed


def _spliced(features: np.ndarray, spans: list[tuple[int, int]]) -> np.ndarray:
    return np.concatenate([features[first:end] for first, end in spans])


def read_features(loader: Loader, index: Index, number: int) -> np.ndarray:
    name, filetype, location = index.source(number)
    return loader.read(name, filetype, location, (int(index.frames[number]), index.bins))
