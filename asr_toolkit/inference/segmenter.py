"""Cutting audio or features into pieces like a model's training clips, in bounded memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from asr_toolkit.corpus.streams import AudioStream
from asr_toolkit.features.fbank import stream_fbank
from asr_toolkit.features.framing import Framing, Heard, joined
from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.features.speech import CONTEXT_SECONDS, DECIBEL, SHORTEST, Kind
from asr_toolkit.inference.settings import SegmentSettings
from asr_toolkit.search.recognize import MIN_FRAMES
from asr_toolkit.storage.model_file import ModelFile

_APART = 3.0  # seconds: speech so far from any other is judged as if it were a file
_BEYOND_USUAL = 1.25  # times a model's longer training utterances
_DIP = 0.15  # seconds over which the quietest place is looked for, where there is no pause
_USUAL_LEVELS = 10 * DECIBEL  # to each side of the training set's level


@dataclass(frozen=True, eq=False)  # so that it can be the key of its results
class Piece:
    first: int  # the frame of the recording at which it starts
    frame_seconds: float
    features: np.ndarray  # (frames, bins)
    sound: np.ndarray  # (frames,): false in pauses
    samples: np.ndarray | None = None  # under those frames, as they were read
    channel: int | None = None
    utterance: int = 0  # its number, among those of a manifest

    @property
    def span(self) -> tuple[float, float]:
        """In seconds."""
        end = self.first + len(self.sound)
        return round(self.first * self.frame_seconds, 3), round(end * self.frame_seconds, 3)


class _SampleBuffer:
    """The samples under the frames that a segmenter still holds."""

    def __init__(self, features: FeatureSettings) -> None:
        self._features = features
        self._blocks: list[np.ndarray] = []
        self._first = 0  # the frame at which they start

    def record(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for block in blocks:
            self._blocks.append(block)
            yield block

    def under(self, piece: Piece, with_tail: bool) -> np.ndarray:
        """The tail is what follows the last frame, and is too little for another."""
        end = self._features.samples(0, len(piece.sound) + with_tail).stop - with_tail
        return self._from(piece.first)[:end].astype(np.float32)  # a copy, so the rest can go

    def drop_before(self, frame: int) -> None:
        self._blocks, self._first = [self._from(frame)], frame

    def _from(self, frame: int) -> np.ndarray:
        if len(self._blocks) > 1:
            self._blocks = [np.concatenate(self._blocks)]
        return self._blocks[0][(frame - self._first) * self._features.shift_samples :]


class Segmenter:
    def __init__(
        self,
        features: FeatureSettings | None,
        settings: SegmentSettings,
        framing: Framing | None = None,
        level: float | None = None,
        keep_samples: bool = False,
    ) -> None:
        """`level` is the mean feature of a model that is used to no other gain.

        With `keep_samples`, the pieces of audio carry their `samples` too.
        """
        self.features = features or FeatureSettings()
        self.framing, frames = framing or Framing.guess(0, self.features), self.features.frames
        self.threshold, self.level = settings.sound_threshold, level
        self.keep_samples = keep_samples
        self.longest, self.pause = frames(settings.max_piece), frames(settings.min_pause)
        # Speech up to `whole` long may be one utterance, and is cut only at an unusual pause.
        self.whole = min(self.longest, int(_BEYOND_USUAL * self.framing.length) or self.longest)
        self.unusual_pause, self.apart = max(self.pause, self.framing.pause), frames(_APART)
        self.usual = self.whole
        if settings.always_whole is not None:
            self.whole = self.unusual_pause = min(self.longest, frames(settings.always_whole))
        self.apart = max(self.apart, self.unusual_pause, self.pause)

    @classmethod
    def of(cls, model_file: ModelFile, settings: SegmentSettings) -> "Segmenter":
        cmvn, keep_samples = model_file.model.cmvn, model_file.model.settings.frontend.reads_audio
        level = float(cmvn.mean.mean()) if cmvn and not cmvn.use_own_mean else 0
        parts, features = model_file.model.settings, model_file.features
        if features and (most := parts.encoder.most_frames):
            room = most * parts.frontend.stride - features.window_samples
            fitting = (room // features.shift_samples + 1) * features.frame_seconds
            settings = replace(settings, max_piece=min(settings.max_piece, fitting))
        return cls(features, settings, model_file.framing, level or None, keep_samples)

    def cut_audio(self, stream: AudioStream, channel: int | None = None) -> Iterator[Piece]:
        """The pieces that hold speech, in order, of a channel or else of the mix."""
        return self.cut_samples(stream.blocks(self.features.sample_rate, channel), channel)

    def cut_samples(
        self, blocks: Iterable[np.ndarray], channel: int | None = None
    ) -> Iterator[Piece]:
        kept = _SampleBuffer(self.features) if self.keep_samples else None
        frames = stream_fbank(kept.record(blocks) if kept else blocks, self.features)
        for piece in self.cut(frames, kept):
            with_tail = self.framing.any_clip and len(piece.sound) < self.longest
            samples = kept.under(piece, with_tail) if kept else None
            yield replace(piece, channel=channel, samples=samples)

    def cut_utterance(self, features: np.ndarray) -> Iterator[Piece]:
        """Stored features of any length."""
        return self.cut(np.split(features, range(self.longest, len(features), self.longest)))

    def cut_by_length(self, features: np.ndarray) -> Iterator[Piece]:
        """Features made elsewhere may be on any scale, so speech can't be told from quiet."""
        first, levels = 0, features.mean(1) if len(features) > 2 * self.longest else None
        while (end := len(features)) - first >= MIN_FRAMES:
            if levels is not None and end - first > self.longest:
                end = self._quietest(levels, first + self.longest // 3, first + self.longest)
            sound = np.ones(end - first, bool)
            yield Piece(first, self.features.frame_seconds, features[first:end], sound)
            first = end

    def cut(
        self, blocks: Iterable[np.ndarray], kept: _SampleBuffer | None = None
    ) -> Iterator[Piece]:
        """From blocks of frames. `kept` drops its samples as their frames are dropped."""
        context = self.features.frames(CONTEXT_SECONDS) + self.apart
        ahead = self.longest + context  # what must follow a piece's start to settle it
        held = np.empty((0, self.features.n_mels), np.float32)
        offset = done = 0  # the frame at which `held` starts, and how much of it is dealt with
        for block in blocks:
            held = np.concatenate([held, block])
            if len(held) >= done + 4 * ahead:
                pieces, done = self._pieces(held, offset, done, len(held) - ahead)
                yield from pieces
                dropped = max(0, done - context)
                held, offset, done = held[dropped:], offset + dropped, done - dropped
                if kept:
                    kept.drop_before(offset)
        if len(held) >= MIN_FRAMES:
            yield from self._pieces(held, offset, done, len(held))[0]

    def _pieces(
        self, held: np.ndarray, offset: int, done: int, until: int
    ) -> tuple[list[Piece], int]:
        """The pieces after frame `done` whose speech starts before `until`, and the next `done`."""
        heard = self.framing.hear(held, self.features, self.threshold)
        speech, step, pieces = heard.kinds == Kind.SPEECH, self.features.frame_seconds, []
        spans: list[list[int]] = []
        least = max(MIN_FRAMES, self.features.frames(SHORTEST))
        for begin, finish in self._utterances(heard):
            while len(later := np.flatnonzero(speech[(at := max(begin, done)) : finish])):
                first, last = at + int(later[0]), at + int(later[-1]) + 1
                if first >= until:
                    break
                start, end = heard.room(first, last, self.framing)
                start = done if done > begin else max(start, done)  # a forced cut loses nothing
                if last - start > min(self.longest, max(self.whole, 2 * self.usual)):
                    end = self._quietest(heard.levels, first + self.usual // 3, start + self.usual)
                done = min(end, start + self.longest)
                if speech[start:done].sum() >= least:
                    spans.append([start, done])
        if self.framing.any_clip and spans:
            is_whole = not offset and until == len(held) <= self.whole
            spans = [[0, len(held)]] if is_whole else self._filled(spans)
        for start, end in spans:
            features = self._levelled(heard.cleaned(start, end))
            pieces.append(Piece(offset + start, step, features, speech[start:end]))
        return pieces, max(done, until - self.apart)

    def _filled(self, spans: list[list[int]]) -> list[list[int]]:
        """Neighbours as one while they fit, for more context and less padding."""
        filled = spans[:1]
        for start, end in spans[1:]:
            if start - filled[-1][1] <= self.apart and end - filled[-1][0] <= self.whole:
                start = filled.pop()[0]
            filled.append([start, end])
        return filled

    def _utterances(self, heard: Heard) -> Iterator[tuple[int, int]]:
        for group in joined(heard.spans, self.apart):
            own = [span for span in heard.spans if group[0] <= span[0] < group[1]]
            if group[1] - group[0] <= self.whole:
                yield from ((first, end) for first, end in joined(own, self.unusual_pause))
                continue
            for first, end in joined(own, self.pause):
                # A dip may be a breath or a quiet talker. So it is cut at, but never left out.
                cuts = [first, end]
                for start, stop in heard.dips(first, end, self.pause):
                    if stop - start <= 3 * self.pause:
                        cuts.append(self._quietest(heard.levels, start, stop))
                    else:
                        cuts.append(self._quietest(heard.levels, start, start + self.pause))
                        cuts.append(self._quietest(heard.levels, stop - self.pause, stop))
                yield from pairwise(sorted(cuts))

    def _quietest(self, levels: np.ndarray, first: int, end: int) -> int:
        width = min(self.features.frames(_DIP), end - first)
        sums = np.convolve(levels[first:end], np.ones(width), "valid")
        return first + int(sums.argmin()) + (width + 1) // 2

    def _levelled(self, features: np.ndarray) -> np.ndarray:
        if self.level is not None and abs(gain := features.mean() - self.level) > _USUAL_LEVELS:
            features -= gain
        return features
