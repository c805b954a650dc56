"""`Recognizer`: one model file, and any audio. It is read, segmented, encoded, searched, timed."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, overload

from asr_toolkit.batching.levels import RAW_ADVICE
from asr_toolkit.corpus.audio import AudioError
from asr_toolkit.errors import UserError
from asr_toolkit.inference.aligning import align
from asr_toolkit.inference.batches import Batch, map_batches
from asr_toolkit.inference.folders import audio_in
from asr_toolkit.inference.joins import best_joins
from asr_toolkit.inference.language_files import Phrases
from asr_toolkit.inference.reading import Audio, channels_of, file_of, opened
from asr_toolkit.inference.results import Alternative, Result, Segment
from asr_toolkit.inference.searcher import Searcher
from asr_toolkit.inference.segmenter import Piece, Segmenter
from asr_toolkit.inference.settings import DecodingSetup
from asr_toolkit.inference.timestamps import spellings, timed_words
from asr_toolkit.inference.token_marks import mark_tokens
from asr_toolkit.inference.transcript import Transcript
from asr_toolkit.models.hybrid import HybridModel
from asr_toolkit.search.beam import Hypothesis

logger = logging.getLogger(__name__)


class _Decoded(NamedTuple):
    segment: Segment
    nbest: list[Hypothesis]


class _End(NamedTuple):
    """Follows the last piece of a recording."""

    audio: str | None
    name: str
    seconds: float
    channels: Sequence[int | None]


class Recognizer:
    """Transcribes and aligns files and arrays. Make one with `Recognizer.load`."""

    def __init__(self, searcher: Searcher) -> None:
        if searcher.model_file.features is None:
            raise UserError(
                "this model was trained on features that were made elsewhere, and doesn't say how "
                "to make them from audio. Make them the same way, and decode with `asrtk recog`."
            )
        if searcher.model_file.takes_normalised:
            raise UserError(f"this model takes features that are normalised already. {RAW_ADVICE}")
        self._searcher, self._setup = searcher, searcher.setup
        self._segmenter = Segmenter.of(searcher.model_file, self._setup.segmenting)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], hotwords: Phrases | None = None, **settings: Any
    ) -> "Recognizer":
        """The settings are the flags of `asrtk transcribe`, such as `beam_size=5` or `ngpu=1`."""
        searcher = Searcher.open(Path(path), DecodingSetup.from_keywords(settings))
        return cls(searcher if hotwords is None else searcher.with_hotwords(hotwords))

    @property
    def model(self) -> HybridModel:
        """The torch module that it runs."""
        return self._searcher.model

    @overload
    def transcribe(
        self, audio: Audio, sample_rate: float | None = None, hotwords: Phrases | None = None
    ) -> Result: ...

    @overload
    def transcribe(
        self,
        audio: list[Any] | tuple[Audio, ...],
        sample_rate: float | None = None,
        hotwords: Phrases | None = None,
    ) -> list[Result]: ...

    def transcribe(
        self,
        audio: Audio | list[Any] | tuple[Audio, ...],
        sample_rate: float | None = None,
        hotwords: Phrases | None = None,
    ) -> Result | list[Result]:
        """The result for a recording, or a list of results for a list or a folder of them.

        `sample_rate` is that of the arrays. `hotwords` take the place of the recognizer's own.
        Audio that can't be read raises a `UserError`.
        """
        if (path := file_of(audio)) and os.path.isdir(path):  # noqa: PTH112 (Path raises if overlong)
            audio = audio_in(Path(path))
        if not isinstance(audio, list | tuple):
            return self.transcribe([audio], sample_rate, hotwords)[0]
        results = []
        for result in self.transcribe_each(audio, sample_rate, hotwords):
            if isinstance(result, UserError):
                raise result
            results.append(result)
        return results

    def transcribe_each(
        self,
        audios: Iterable[Audio],
        sample_rate: float | None = None,
        hotwords: Phrases | None = None,
    ) -> Iterator[Result | UserError]:
        """Results in order, as they are ready. Audio that can't be read gives its error."""
        searcher = self._searcher if hotwords is None else self._searcher.with_hotwords(hotwords)
        pieces = self._read_and_segment(audios, sample_rate)
        decoded: list[_Decoded] = []
        for item in map_batches(partial(_decode, searcher), self.model, self._setup, pieces):
            if isinstance(item, _Decoded):
                decoded.append(item)
            else:
                yield item if isinstance(item, AudioError) else _result(searcher, decoded, item)
                decoded = []

    def align(
        self, audio: Audio, text: str, sample_rate: float | None = None, name: str = "the text"
    ) -> Result:
        """The times of the words of `text`, with a segment a spoken line. Errors call it `name`."""
        transcript = Transcript(name, text, self._searcher.tokenizer)
        if (choice := self._setup.channels.channel) == "each":
            raise UserError("a text is aligned with one channel, or with their mix. Give a number.")
        channel = None if choice == "auto" else int(choice)
        with opened(audio, sample_rate) as stream:
            pieces = self._segmenter.cut_audio(stream, channel)
            segments = align(self._searcher, pieces, transcript, stream.name)
        return Result.of(file_of(audio), segments, [], stream.seconds, [channel])

    def _read_and_segment(
        self, audios: Iterable[Audio], sample_rate: float | None
    ) -> Iterator[Piece | _End | AudioError]:
        """Each recording's pieces, and then how it ended."""
        for audio in audios:
            try:
                with opened(audio, sample_rate) as stream:
                    channels = channels_of(stream, self._setup.channels.channel)
                    for channel in channels:
                        yield from self._segmenter.cut_audio(stream, channel)
                yield _End(file_of(audio), stream.name, stream.seconds, channels)
            except AudioError as error:
                yield error


def _decode(searcher: Searcher, batch: Batch) -> Iterator[_Decoded]:
    """Search each piece, and time the words of its best hypothesis."""
    model, tokenizer, found = searcher.model, searcher.tokenizer, searcher.search(batch)
    best = [nbest[0].tokens for nbest in found]
    marked = mark_tokens(model, batch.encoded, batch.lengths, best, own_text=True)
    for piece, nbest, tokens, marks in zip(batch.pieces, found, best, marked, strict=True):
        words = timed_words(spellings(tokens, tokenizer), marks, piece, searcher.model_file.stride)
        yield _Decoded(Segment(tokenizer.decode(tokens), *piece.span, words), nbest)


def _result(searcher: Searcher, decoded: list[_Decoded], end: _End) -> Result:
    pieces = sorted(decoded, key=lambda piece: piece.segment.start)
    if capped := sum(piece.nbest[0].capped for piece in pieces):
        logger.warning(
            f"{end.name}: {capped} hypotheses were capped at the length limit (--maxlenratio)."
        )
    if loops := sum(piece.nbest[0].looped for piece in pieces):
        logger.warning(f"{end.name}: {loops} hypotheses repeated themselves, and were cut.")
    joins = best_joins([piece.nbest for piece in pieces], searcher.setup.search.nbest)
    nbest = [Alternative(join.text(searcher.tokenizer), join.score) for join in joins]
    segments = [piece.segment for piece in pieces if piece.segment.words]
    return Result.of(end.audio, segments, nbest, end.seconds, end.channels)
