"""How much quiet a model is used to, and speech trimmed to that."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.features.speech import (
    DECIBEL,
    THRESHOLD,
    Kind,
    band_weights,
    frame_kinds,
    runs,
    sliding,
)

_MARGINS, _PAUSES = (0.05, 0.3), (0.3, 1.0)  # seconds: the least and the most
_SLACK = 0.15  # seconds: so little beyond the margin may be a faint consonant, and stays
_DIP_SECONDS, _DIP_DECIBELS = 3.0, 25.0
_WORD = 1.2  # seconds
_JUMP = 4.0  # dB, in the mean band
_PLATEAU, _STEP = 0.05, 0.03  # seconds


@dataclass(frozen=True)
class Framing:
    """What the training clips were like, in frames."""

    length: int  # 99 in 100 were no longer, once trimmed; 0 if that is unknown
    margin: int  # the quiet that stays at each end of the speech
    pause: int  # a longer pause within a clip was rare
    any_sound: bool = False  # they don't sound like speech, so no tone or noise may be left out
    any_level: bool = False  # nothing in them stands out, so only digital silence may be left out
    untrimmed: int = 0  # a clip up to this long keeps all of its quiet
    spare: int = 0  # so much beyond the margin stays too, for a model of clips that weren't trimmed
    any_clip: bool = False  # it is used to all audio, so a piece holds as much as fits, as it is

    @classmethod
    def measure(cls, clips: Sequence[np.ndarray], settings: FeatureSettings) -> "Framing":
        """From the (frames, bins) features of clips that have a transcript."""
        heard = [Heard(clip, settings) for clip in clips]
        if any_sound := sum(len(each.spans) > 0 for each in heard) < 0.8 * len(heard):
            heard = [Heard(clip, settings, any_sound=True) for clip in clips]
        if len(heard := [each for each in heard if each.spans]) <= 0.8 * len(clips):
            guessed = cls.guess(max(map(len, clips), default=0), settings)
            return replace(guessed, any_sound=True, any_level=True)
        edges = [
            (speech.spans[0][0] - first, end - speech.spans[-1][1])
            for speech in heard
            for first, end in [speech.room(speech.spans[0][0], speech.spans[-1][1])]
        ]
        pauses = [max((b[0] - a[1] for a, b in pairwise(h.spans)), default=0) for h in heard]
        margin = _within(np.percentile(edges, 75), _MARGINS, settings)
        pause = _within(1.25 * np.percentile(pauses, 99), _PAUSES, settings)
        lengths = [len(each.trimmed(cls(0, margin, pause))) for each in heard]
        return cls(int(np.percentile(lengths, 99)), margin, pause, any_sound)

    def hear(
        self, features: np.ndarray, settings: FeatureSettings, threshold: float = THRESHOLD
    ) -> "Heard":
        return Heard(features, settings, 0 if self.any_level else threshold, self.any_sound)

    @classmethod
    def guess(cls, length: int, settings: FeatureSettings) -> "Framing":
        """From the length alone: longer clips have more quiet. One of a word may be mostly that."""
        margin = _within(length / 18 or np.inf, _MARGINS, settings)
        pause = _within(length / 6 or np.inf, _PAUSES, settings)
        untrimmed = length * (length <= settings.frames(_WORD))
        return cls(length, margin, pause, untrimmed=untrimmed, spare=2 * margin)


def _within(frames: float, seconds: tuple[float, float], settings: FeatureSettings) -> int:
    return round(min(max(frames, settings.frames(seconds[0])), settings.frames(seconds[1])))


class Heard:
    """Features, and where the speech is in them."""

    def __init__(
        self,
        features: np.ndarray,
        settings: FeatureSettings,
        threshold: float = THRESHOLD,
        any_sound: bool = False,
    ) -> None:
        self.features, self.settings, self.any_sound = features, settings, any_sound
        self.kinds = frame_kinds(features, settings, threshold, any_sound)
        self.spans = runs(self.kinds == Kind.SPEECH)
        self.levels = features.mean(1)

    def room(self, first: int, end: int, framing: Framing | None = None) -> tuple[int, int]:
        """The speech from `first` to `end` with its own quiet, as much as `framing` keeps."""
        slack = self.settings.frames(_SLACK) + (framing.spare if framing else 0)
        margin = framing.margin if framing else self.settings.frames(_MARGINS[1])
        untrimmed = framing.untrimmed if framing else 0
        most = max(margin + slack, untrimmed) + 1
        loud = self._loud(first, end)
        before = self._quiet_run(slice(None, None, -1), len(self.kinds) - first, most, loud)
        after = self._quiet_run(slice(None), end, most, loud)
        # A pause between two stretches of speech is no clip's own quiet.
        near = self.kinds[max(0, first - 2 * before - 1) : end + 2 * after + 1]
        if np.sum(near == Kind.SPEECH) > np.sum(self.kinds[first:end] == Kind.SPEECH):
            slack, untrimmed = self.settings.frames(_SLACK), 0
        if end + after - (first - before) > untrimmed:
            before, after = (run if run <= margin + slack else margin for run in (before, after))
        return first - before, end + after

    def cleaned(self, first: int, end: int) -> np.ndarray:
        """These frames, with background in place of digital silence, tones and loud noise."""
        features, kinds = self.features[first:end].copy(), self.kinds[first:end]
        levels = self.levels[first:end]
        if (foreign := _is_foreign(kinds, levels, self._loud(first, end))).any():
            quietest = np.argsort(np.where(foreign, np.inf, levels))[: min(5, np.sum(~foreign))]
            features[foreign] = features[quietest].mean(0)
        return features

    def trimmed(self, framing: Framing) -> np.ndarray:
        """All the speech as one clip, with its long pauses shortened."""
        return np.concatenate([self.cleaned(first, end) for first, end in self.kept(framing)])

    def kept(self, framing: Framing) -> list[tuple[int, int]]:
        """The spans of frames that `trimmed` is made of."""
        spans: list[tuple[int, int]] = []
        for first, end in joined(self.spans, max(framing.pause, 2 * framing.margin)):
            start, stop = self.room(first, end, framing)
            spans.append((max(start, spans[-1][1] if spans else 0), stop))
        return spans

    def dips(self, first: int, end: int, least: int) -> list[list[int]]:
        """Spans of `least` frames or more that are far softer than the sound on both sides."""
        power = np.log(np.exp(self.features[first:end]) @ _voice_weights(self.settings))
        reach = self.settings.frames(_DIP_SECONDS / 2)
        around = sliding(np.minimum, sliding(np.maximum, power, reach), reach)
        found = joined(runs(power < around - _DIP_DECIBELS * DECIBEL), 2)
        inner = [span for span in found if span[0] > 0 and span[1] < end - first]
        return [[first + start, first + stop] for start, stop in inner if stop - start >= least]

    def _loud(self, first: int, end: int) -> float:
        """The level above which a sound is no part of the background of this speech."""
        kinds, levels = self.kinds[first:end], self.levels[first:end]
        peak, floor = levels[kinds == Kind.SPEECH].max(), levels[kinds != Kind.BLANK].min()
        return float(max(peak - 20 * DECIBEL, floor + 8 * DECIBEL))

    def _quiet_run(self, direction: slice, edge: int, most: int, loud: float) -> int:
        """How many frames from `edge` on are the background of the speech before it."""
        kinds, levels = self.kinds[direction][edge : edge + most], self.levels[direction]
        foreign = _is_foreign(kinds, levels[edge : edge + most], loud)
        run = _first_true(foreign)
        if np.any(kinds[:run] == Kind.SPEECH):  # the pause is shared, and there is more beyond it
            return (_first_true(kinds == Kind.SPEECH) + 1) // 2
        if run < most or self.any_sound:  # it all stays; or a tone would pass for a background
            return run
        # Where a level background jumps to another, the recording was padded or joined.
        plateau, step = self.settings.frames(_PLATEAU), self.settings.frames(_STEP)
        start = max(0, edge - plateau - step)
        near = self.features[direction][start : edge + run] @ _band_means(self.settings.n_mels)
        windows = sliding_window_view(near, plateau, axis=0)  # (frames, bands, plateau)
        before, after = windows[: 1 - plateau - step], windows[plateau + step - 1 :]
        flat = before.mean(1)
        is_level = (np.ptp(flat, axis=1) < 3 * DECIBEL) & (flat[:, 0] < loud)
        jumps = is_level & (np.abs((after - before).mean(2)).mean(1) > _JUMP * DECIBEL)
        return max(0, start + _first_true(jumps) + plateau - edge) if jumps.any() else run


def joined(spans: Sequence[Sequence[int]], pause: float) -> list[list[int]]:
    """Spans as one wherever no more than `pause` lies between them."""
    groups: list[list[int]] = []
    for first, end in spans:
        if groups and first - groups[-1][1] <= pause:
            groups[-1][1] = end
        else:
            groups.append([first, end])
    return groups


@lru_cache(maxsize=8)
def _voice_weights(settings: FeatureSettings) -> np.ndarray:
    """(bins,): these undo the pre-emphasis, which favours hiss, but leave out rumble."""
    hertz = np.maximum(700 * np.expm1(np.array(settings.mel_edges()[1:-1]) / 1127), 300)
    return (np.sin(np.pi * hertz / settings.sample_rate) ** -2).astype(np.float32)


@lru_cache(maxsize=8)
def _band_means(bins: int) -> np.ndarray:
    return band_weights(bins) / band_weights(bins).sum(0)


def _is_foreign(kinds: np.ndarray, levels: np.ndarray, loud: float) -> np.ndarray:
    is_noise = (kinds == Kind.NOISE) | (kinds == Kind.STEADY)
    return (kinds == Kind.BLANK) | (is_noise & (levels > loud))


def _first_true(mask: np.ndarray) -> int:
    return int(mask.argmax()) if mask.any() else len(mask)
