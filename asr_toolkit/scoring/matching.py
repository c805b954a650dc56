"""Finding each reference's hypothesis, among files that may name the same speech differently."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from asr_toolkit.corpus.datadir import read_data_dir
from asr_toolkit.corpus.timed import TIMED_SUFFIXES
from asr_toolkit.errors import UserError, some_of
from asr_toolkit.scoring import lines
from asr_toolkit.scoring.timed import Span, heard_in
from asr_toolkit.scoring.transcripts import (
    PLAIN,
    SCLITE_FORMATS,
    Transcript,
    files_in,
    format_of,
    joined,
    read_transcripts,
    read_whole,
)
from asr_toolkit.text.normalize import split_words
from asr_toolkit.text.tables import read_table

_EXTENSION = re.compile(r"\.[A-Za-z]\w{1,3}$")
_CHANNEL_LABEL = re.compile(r"\[channel \d+\] ")  # as `asrtk transcribe` writes one for a call


@dataclass
class Matched:
    references: dict[str, str] = field(default_factory=dict)
    hypotheses: dict[str, str] = field(default_factory=dict)  # some may be missing
    speakers: dict[str, str] = field(default_factory=dict)  # where the references name them
    are_lines: bool = False  # paired by their order
    in_sclites_format: bool = False


def match(reference: Path, hypotheses: Sequence[Path], has_ids: bool | None) -> Matched:
    """`has_ids` says whether plain lines start with ids; None leaves that to their look."""
    if (reference / "wav.scp").is_file() and (reference / "text").is_file():
        reference /= "text"
    ours, theirs = _Files([reference], has_ids), _Files(hypotheses, has_ids)
    if ours.unclear == [reference] and theirs.unclear == [*hypotheses] and len(hypotheses) == 1:
        if has_ids is False or not lines.share_ids(reference, hypotheses[0]):
            pairs = lines.paired_lines(reference, hypotheses[0])
            said, heard = ({n: pair[side] for n, pair in pairs.items()} for side in (0, 1))
            heard = {name: _CHANNEL_LABEL.sub("", text) for name, text in heard.items()}
            return Matched(said, heard, are_lines=True)
        ours.read_unclear(None)
        theirs.read_unclear(None)
    ours.read_unclear({form for name in theirs.texts for form in (name, _stem(name))})
    theirs.read_unclear(ours.texts)

    references = ours.texts
    found = {
        name: each._replace(text=_CHANNEL_LABEL.sub("", each.text))
        for name, each in theirs.texts.items()
    }
    if len(references) == len(found) == 1 and (ours.has_whole or theirs.has_whole):
        found = dict(zip(references, found.values(), strict=True))
    elif not found.keys() <= references.keys():
        references, found = _by_audio(reference, references, found)
    matched = Matched(in_sclites_format=any(kind in SCLITE_FORMATS for kind in ours.kinds))
    for name, transcript in references.items():
        try:
            _add(matched, "_".join(name.split()), transcript, found.get(name))
        except UserError as error:
            raise UserError(f"{name}: {error}.") from None
    return matched


def find_speakers(names: Iterable[str], utt2spk: Path | None) -> dict[str, str]:
    """From `utt2spk`, or else as `sclite -i rm` has it: what precedes an id's first - or _."""
    if utt2spk is None:
        prefixes = {name: re.match(r"[^-]+(?=-)|[^_]+(?=_)", name) for name in names}
        return {name: prefix[0] if prefix else "all" for name, prefix in prefixes.items()}
    table = read_table(utt2spk)
    speakers = {name: table.get(name, "") for name in names}
    if missing := [name for name, speaker in speakers.items() if not speaker]:
        raise UserError(f"{utt2spk} has no speaker for {some_of(missing)}. Add them.")
    return speakers


class _Files:
    """One side's transcripts. Plain files that show no ids wait until the other side is known."""

    def __init__(self, paths: Sequence[Path], has_ids: bool | None) -> None:
        self.texts: dict[str, Transcript] = {}
        self.unclear: list[Path] = []
        self.kinds: set[str] = set()
        self.has_whole = False
        self._has_ids = has_ids
        for given in paths:
            for path in files_in(given) if given.is_dir() else [given]:
                self.kinds.add(kind := format_of(path))
                if kind != PLAIN or (path == given and self._shows_ids(path)):
                    self._add(path, read_transcripts(path, kind))
                    self.has_whole |= kind in TIMED_SUFFIXES
                elif path == given:
                    self.unclear.append(path)
                else:
                    self._add(path, read_whole(path))

    def read_unclear(self, names: Collection[str] | None) -> None:
        """A file that starts no line with one of `names` is one recording's text."""
        while self.unclear:
            path = self.unclear.pop(0)
            is_table = names is None or (
                self._has_ids is None and path.stem not in names and lines.starts_with(path, names)
            )
            self._add(path, read_transcripts(path, PLAIN) if is_table else read_whole(path))
            self.has_whole |= not is_table

    def _shows_ids(self, path: Path) -> bool:
        if self._has_ids is not None:
            return self._has_ids
        return path.name == "text" or lines.starts_with_ids(path)

    def _add(self, path: Path, found: Mapping[str, Transcript]) -> None:
        if repeated := [name for name in found if name in self.texts]:
            raise UserError(f"{path} repeats {some_of(repeated)} from an earlier file. Drop one.")
        self.texts |= found


def _by_audio(
    path: Path, references: dict[str, Transcript], hypotheses: Mapping[str, Transcript]
) -> tuple[dict[str, Transcript], dict[str, Transcript]]:
    """Both sides under the same names, when hypotheses are named after audio files."""
    audio = {name: name for name in references}
    is_data_dir = path.name == "text" and path.with_name("wav.scp").is_file()
    if is_data_dir and references.keys().isdisjoint(hypotheses):
        references, audio = _recordings(path.parent)
    owners: dict[str, set[str]] = defaultdict(set)
    for name, source in audio.items():
        for form in _forms(source):
            owners[form].add(name)
    found: dict[str, Transcript] = {}
    unknown = []
    for given, transcript in hypotheses.items():
        fitting = (owners[form] for form in _forms(given) if form in owners)
        names = sorted({given} & references.keys() or next(fitting, set()))
        if len(names) > 1 or (names and names[0] in found):
            raise UserError(
                f"the hypothesis for {given} can't be told from another: several files are named "
                f"{_stem(given)}. Name them by the paths or ids that the references have."
            )
        found |= dict.fromkeys(names, transcript)
        unknown += [given] * (not names)
    if unknown:
        raise UserError(
            f"there are hypotheses with no reference: {some_of(unknown)}. Check that the files "
            "are for the same set, that both have ids or neither, and that those with "
            "`words (id)` lines are named *.trn."
        )
    return references, found


def _recordings(folder: Path) -> tuple[dict[str, Transcript], dict[str, str]]:
    """A data directory's transcripts by recording, and each recording's audio."""
    texts, audio, spans = {}, {}, defaultdict(list)
    for each in read_data_dir(folder):
        name = each.recording or each.id
        audio[name], texts[name] = each.audio, Transcript(each.text or "")
        if each.recording:
            channel = "" if each.channel is None else str(each.channel + 1)
            end = float("inf") if each.end is None else each.end
            spans[name].append(
                Span(each.start, end, each.text or "", channel, each.speaker, each.id)
            )
    return texts | {name: joined(parts) for name, parts in spans.items()}, audio


def _forms(audio: str) -> list[str]:
    """The ways to name an audio file, from the surest to the least sure."""
    return [os.path.realpath(audio), _stem(audio)]


def _stem(audio: str) -> str:
    return "_".join(split_words(_EXTENSION.sub("", audio.rpartition("/")[2])))


def _add(matched: Matched, name: str, said: Transcript, heard: Transcript | None) -> None:
    has_segments = bool(said.spans and said.spans[0].id)
    if has_segments and (heard is None or heard.spans or not heard.text):
        for segment, words in heard_in(said.spans, heard.spans if heard else ()):
            if not segment.is_ignored:
                matched.references[segment.id] = segment.text
                matched.speakers[segment.id] = segment.speaker
                matched.hypotheses |= {segment.id: words} if heard else {}
        return
    if any(span.is_ignored for span in said.spans):
        raise UserError("a stretch is to be ignored, which needs times. Score a CTM file")
    matched.references[name] = said.text
    matched.hypotheses |= {name: heard.text} if heard else {}
