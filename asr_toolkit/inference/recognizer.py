"""`Recognizer`: one model file, and any audio."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, overload

from asr_toolkit.corpus.audio import AudioError
from asr_toolkit.errors import UserError
from asr_toolkit.inference.aligning import align
from asr_toolkit.inference.cut_settings import CutSettings, transcribing_parser
from asr_toolkit.inference.joins import best_joins
from asr_toolkit.inference.listener import Audio, Listener, file_of
from asr_toolkit.inference.pieces import Piece
from asr_toolkit.inference.results import Alternative, Result, Segment
from asr_toolkit.inference.searcher import Searcher
from asr_toolkit.inference.token_marks import mark_tokens
from asr_toolkit.inference.transcript import Transcript
from asr_toolkit.inference.word_times import spellings
from asr_toolkit.options import Parser, flag, settings_from
from asr_toolkit.search.beam import Hypothesis

logger = logging.getLogger(__name__)


@dataclass
class _Recording:
    """What is known of one input while its pieces go through."""

    audio: str | None
    segments: list[Segment] = field(default_factory=list)
    nbests: list[list[Hypothesis]] = field(default_factory=list)  # one for each piece
    capped: int = 0
    error: AudioError | None = None


class Recognizer:
    """Transcribes and aligns files and arrays. Make one with `Recognizer.load`."""

    def __init__(self, searcher: Searcher, cutting: CutSettings) -> None:
        self._listener = Listener(searcher, cutting)
        self._searcher, self._tokenizer = searcher, searcher.model_file.tokenizer

    @classmethod
    def load(cls, path: str | os.PathLike[str], **settings: Any) -> "Recognizer":
        """The settings are the flags of `asrtk transcribe`, such as `beam_size=5` or `ngpu=1`."""
        argv = [f"{flag(name)}={value}" for name, value in settings.items() if value is not None]
        parser = transcribing_parser()
        parser.parse(argv)  # a wrong setting is found before the model is read
        return cls.from_flags(Path(path), parser, argv)

    @classmethod
    def from_flags(cls, path: Path, parser: Parser, argv: Sequence[str]) -> "Recognizer":
        searcher = Searcher.open(path, parser, argv)
        return cls(searcher, settings_from(CutSettings, vars(parser.parse(argv))))

    @overload
    def transcribe(self, audio: Audio, sample_rate: float | None = None) -> Result: ...

    @overload
    def transcribe(
        self, audio: list[Any] | tuple[Audio, ...], sample_rate: float | None = None
    ) -> list[Result]: ...

    def transcribe(
        self, audio: Audio | list[Any] | tuple[Audio, ...], sample_rate: float | None = None
    ) -> Result | list[Result]:
        """The result for a file or an array, or a list of results for a list of those.

        `sample_rate` is that of the arrays. Audio that can't be read raises a `UserError`.
        """
        if not isinstance(audio, list | tuple):
            return self.transcribe([audio], sample_rate)[0]
        results = []
        for result in self.transcribe_each(audio, sample_rate):
            if isinstance(result, UserError):
                raise result
            results.append(result)
        return results

    def transcribe_each(
        self, audios: Iterable[Audio], sample_rate: float | None = None
    ) -> Iterator[Result | UserError]:
        """Results in order, as they are ready. Audio that can't be read gives its error."""
        for pool in self._listener.pools(self._pieces(audios, sample_rate)):
            decoded = self._decode([piece for _, piece in pool])
            for place, (recording, piece) in enumerate(pool):
                if piece is None:
                    yield recording.error or self._result(recording)
                    continue
                segment, found = decoded[place]
                recording.segments += [segment] if segment.words else []
                recording.capped += found[0].capped
                recording.nbests.append(found)

    def align(
        self, audio: Audio, text: str, sample_rate: float | None = None, name: str = "the text"
    ) -> Result:
        """The times of the words of `text`, and a segment a line. Messages call it `name`."""
        return align(self._listener, audio, sample_rate, Transcript(name, text, self._tokenizer))

    def _pieces(
        self, audios: Iterable[Audio], sample_rate: float | None
    ) -> Iterator[tuple[_Recording, Piece | None]]:
        """Each recording's pieces, and then None."""
        for audio in audios:
            recording = _Recording(file_of(audio))
            try:
                for piece in self._listener.pieces(audio, sample_rate):
                    yield recording, piece
            except AudioError as error:
                recording.error = error
            yield recording, None

    def _decode(
        self, pieces: Sequence[Piece | None]
    ) -> dict[int, tuple[Segment, list[Hypothesis]]]:
        listener, decoded = self._listener, {}
        for batch, encoded, lengths in listener.batches(pieces):
            found = self._searcher.search(encoded, lengths)
            best = [hypotheses[0].tokens for hypotheses in found]
            marks = mark_tokens(listener.model, encoded, lengths, best)
            for row, (place, piece) in enumerate(batch):
                words = listener.words(spellings(best[row], self._tokenizer), marks[row], piece)
                text = self._tokenizer.decode(best[row])
                decoded[place] = Segment(text, *listener.span(piece), words), found[row]
        return decoded

    def _result(self, recording: _Recording) -> Result:
        if recording.capped:
            logger.warning(
                f"{recording.audio or 'An array'}: {recording.capped} hypotheses were capped at "
                "the length limit (--maxlenratio)."
            )
        joins = best_joins(recording.nbests, self._searcher.setup.search.nbest)
        nbest = [Alternative(join.text(self._tokenizer), join.score) for join in joins]
        return Result.of(recording.audio, recording.segments, nbest)
