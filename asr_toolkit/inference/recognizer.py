"""`Recognizer`: one model file, and any audio."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, overload

from asr_toolkit.corpus.audio import AudioError
from asr_toolkit.errors import UserError
from asr_toolkit.inference.aligning import align
from asr_toolkit.inference.cut_settings import ChannelSettings, CutSettings, transcribing_parser
from asr_toolkit.inference.folders import audio_in
from asr_toolkit.inference.inputs import Audio, file_of, opened
from asr_toolkit.inference.joins import best_joins
from asr_toolkit.inference.language_files import Phrases
from asr_toolkit.inference.listener import Listener
from asr_toolkit.inference.pieces import Piece
from asr_toolkit.inference.results import Alternative, Result, Segment
from asr_toolkit.inference.searcher import Searcher
from asr_toolkit.inference.token_marks import mark_tokens
from asr_toolkit.inference.transcript import Transcript
from asr_toolkit.inference.word_times import spellings
from asr_toolkit.options import Parser, flag, settings_from
from asr_toolkit.search.beam import Hypothesis

logger = logging.getLogger(__name__)


class _Decoded(NamedTuple):
    segment: Segment
    nbest: list[Hypothesis]


@dataclass
class _Recording:
    """What is known of one input while its pieces go through."""

    audio: str | None
    name: str = ""
    seconds: float = 0.0
    channels: Sequence[int | None] = ()
    pieces: list[_Decoded] = field(default_factory=list)
    error: AudioError | None = None


class Recognizer:
    """Transcribes and aligns files and arrays. Make one with `Recognizer.load`."""

    def __init__(self, searcher: Searcher, cutting: CutSettings, channel: str = "auto") -> None:
        self._listener = Listener(searcher, cutting, channel)
        self._searcher, self._tokenizer = searcher, searcher.model_file.tokenizer

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], hotwords: Phrases | None = None, **settings: Any
    ) -> "Recognizer":
        """The settings are the flags of `asrtk transcribe`, such as `beam_size=5` or `ngpu=1`."""
        argv = [f"{flag(name)}={value}" for name, value in settings.items() if value is not None]
        parser = transcribing_parser()
        parser.parse(argv)  # a wrong setting is found before the model is read
        return cls.from_flags(Path(path), parser, argv, hotwords)

    @classmethod
    def from_flags(
        cls, path: Path, parser: Parser, argv: Sequence[str], hotwords: Phrases | None = None
    ) -> "Recognizer":
        values = vars(parser.parse(argv))
        cutting, chosen = settings_from(CutSettings, values), settings_from(ChannelSettings, values)
        searcher = Searcher.open(path, parser, argv)
        searcher = searcher if hotwords is None else searcher.with_hotwords(hotwords)
        return cls(searcher, cutting, chosen.channel)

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
        for pool in self._listener.pools(self._pieces(audios, sample_rate)):
            decoded = self._decode(searcher, [piece for _, piece in pool])
            for place, (recording, piece) in enumerate(pool):
                if piece is None:
                    yield recording.error or self._result(recording)
                else:
                    recording.pieces.append(decoded[place])

    def align(
        self, audio: Audio, text: str, sample_rate: float | None = None, name: str = "the text"
    ) -> Result:
        """The times of the words of `text`, with a segment a spoken line. Errors call it `name`."""
        transcript = Transcript(name, text, self._tokenizer)
        with opened(audio, sample_rate) as stream:
            return replace(align(self._listener, stream, transcript), audio=file_of(audio))

    def _pieces(
        self, audios: Iterable[Audio], sample_rate: float | None
    ) -> Iterator[tuple[_Recording, Piece | None]]:
        """Each recording's pieces, and then None."""
        for audio in audios:
            recording = _Recording(file_of(audio))
            try:
                with opened(audio, sample_rate) as stream:
                    recording.name, recording.channels = (
                        stream.name,
                        self._listener.channels(stream),
                    )
                    for channel in recording.channels:
                        for piece in self._listener.pieces(stream, channel):
                            yield recording, piece
                    recording.seconds = stream.seconds
            except AudioError as error:
                recording.error = error
            yield recording, None

    def _decode(self, searcher: Searcher, pieces: Sequence[Piece | None]) -> dict[int, _Decoded]:
        listener, decoded = self._listener, {}
        for batch, encoded, lengths in listener.batches(pieces):
            found = searcher.search(encoded, lengths)
            best = [hypotheses[0].tokens for hypotheses in found]
            marks = mark_tokens(listener.model, encoded, lengths, best)
            for row, (place, piece) in enumerate(batch):
                words = listener.words(spellings(best[row], self._tokenizer), marks[row], piece)
                text = self._tokenizer.decode(best[row])
                decoded[place] = _Decoded(Segment(text, *listener.span(piece), words), found[row])
        return decoded

    def _result(self, recording: _Recording) -> Result:
        pieces = sorted(recording.pieces, key=lambda piece: piece.segment.start)
        if capped := sum(piece.nbest[0].capped for piece in pieces):
            logger.warning(
                f"{recording.name}: {capped} hypotheses were capped at the length limit "
                "(--maxlenratio)."
            )
        joins = best_joins([piece.nbest for piece in pieces], self._searcher.setup.search.nbest)
        nbest = [Alternative(join.text(self._tokenizer), join.score) for join in joins]
        segments = [piece.segment for piece in pieces if piece.segment.words]
        return Result.of(recording.audio, segments, nbest, recording.seconds, recording.channels)
