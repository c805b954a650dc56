"""Cutting a stream of features at its pauses, holding only a minute or so of it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from asr_toolkit.features.settings import FeatureSettings
from asr_toolkit.inference.cut_settings import CutSettings
from asr_toolkit.inference.loudness import (
    CONTEXT_SECONDS,
    cell_frames,
    digital_silence,
    loudness,
)
from asr_toolkit.search.recognize import MIN_FRAMES

MARGIN = 0.3  # seconds of a pause that stay with the sound, as in the clips that models train on
_SHORTEST_SOUND = 0.12  # seconds; less than this between two pauses is a click
_LONG_PAUSE = 1.0  # seconds: a sign of several utterances, on which some models do badly
_LEAST_WHOLE, _BEYOND_USUAL = 8.0, 1.25  # seconds; times a model's longer training utterances
_DIP = 0.15  # seconds over which the quietest place is looked for, where there is no pause


@dataclass(frozen=True)
class Piece:
    first: int  # the frame of the recording at which it starts
    features: np.ndarray  # (frames, bins)
    sound: np.ndarray  # (frames,): false in pauses


class Cutter:
    def __init__(
        self, features: FeatureSettings, settings: CutSettings, usual_frames: int = 0
    ) -> None:
        self.features, self.threshold = features, settings.sound_threshold
        self.frame_seconds = features.shift_samples / features.sample_rate
        self.longest, self.pause = self.frames(settings.max_piece), self.frames(settings.min_pause)
        self.whole = max(self.frames(_LEAST_WHOLE), int(_BEYOND_USUAL * usual_frames))
        if settings.always_whole is not None:
            self.whole = self.frames(settings.always_whole)

    def frames(self, seconds: float) -> int:
        return max(1, round(seconds / self.frame_seconds))

    def cut(self, blocks: Iterable[np.ndarray]) -> Iterator[Piece]:
        """The pieces that hold sound, in order. A short recording is one piece, or none."""
        context, cell = self.frames(CONTEXT_SECONDS), cell_frames(self.features)
        ahead = self.longest + self.pause + context  # what must follow a piece's start to settle it
        held = np.empty((0, self.features.n_mels), np.float32)
        offset = done = 0  # the frame at which `held` starts, and how much of it is dealt with
        for block in blocks:
            held = np.concatenate([held, block])
            if len(held) >= done + 2 * ahead:
                pieces, done, _ = self._pieces(held, offset, done, len(held) - ahead)
                yield from pieces
                dropped = max(0, done - context) // cell * cell
                held, offset, done = held[dropped:], offset + dropped, done - dropped
        if len(held) < MIN_FRAMES:
            return
        pieces, _, sound = self._pieces(held, offset, done, len(held))
        is_short = pieces and not offset and not done and len(held) <= self.longest
        if is_short and (len(held) <= self.whole or not self._has_long_pause(sound)):
            pieces = [Piece(0, held, sound)]
        yield from pieces

    def _has_long_pause(self, sound: np.ndarray) -> bool:
        return np.diff(np.flatnonzero(sound)).max() > max(self.pause, self.frames(_LONG_PAUSE))

    def _pieces(
        self, held: np.ndarray, offset: int, done: int, until: int
    ) -> tuple[list[Piece], int, np.ndarray]:
        """The pieces after frame `done` whose sound starts before `until`.

        Also the next `done`, and which of the held frames are sound.
        """
        level, dead = loudness(held, self.features), digital_silence(held)
        sound = (level >= self.threshold) & ~dead
        heard, margin = np.flatnonzero(sound), self.frames(MARGIN)
        before_pauses = heard[np.diff(heard, append=len(held) + self.pause + 1) > self.pause]
        pieces = []
        while len(later := heard[np.searchsorted(heard, done) :]) and later[0] < until:
            first = int(later[0])
            last = int(before_pauses[np.searchsorted(before_pauses, first)]) + 1
            following = later[np.searchsorted(later, last) :][:1]
            room = int(following[0] - last) // 2 if len(following) else margin
            # Digital silence stays out: it would swamp a model's mean of the utterance.
            start = first - _live_run(dead[max(done, first - margin) : first][::-1])
            done = last + _live_run(dead[last : last + min(margin, room)])
            if last - start > self.longest:
                done = self._quietest(level, start + self.longest // 2, start + self.longest)
            done = min(done, start + self.longest)
            if sound[start:done].sum() >= max(MIN_FRAMES, self.frames(_SHORTEST_SOUND)):
                pieces.append(Piece(offset + start, held[start:done].copy(), sound[start:done]))
        return pieces, max(done, until - margin), sound

    def _quietest(self, level: np.ndarray, first: int, last: int) -> int:
        width = min(self.frames(_DIP), last - first)
        sums = np.convolve(level[first:last], np.ones(width), "valid")
        return first + int(sums.argmin()) + width // 2


def _live_run(dead: np.ndarray) -> int:
    """How many frames come before the first of digital silence."""
    return int(np.append(dead, True).argmax())
