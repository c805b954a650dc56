"""Reading a file of references or hypotheses, in any of the formats that can be scored."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from asr_toolkit.corpus.timed import TIMED_SUFFIXES, read_timed
from asr_toolkit.errors import UserError
from asr_toolkit.files import read_json, read_lines, read_text, write_text
from asr_toolkit.scoring.timed import Span, in_order, read_ctm, read_stm
from asr_toolkit.text.dictionary import EOS, WORD_START
from asr_toolkit.text.tables import Row, clean_key, read_table, table_from

SCLITE_FORMATS = (".trn", ".stm", ".ctm")
PLAIN = ".txt"  # its lines may or may not start with ids
_SUFFIXES = (*SCLITE_FORMATS, ".json", ".jsonl", *TIMED_SUFFIXES)
_LISTING = ".listing"  # what `asrtk transcribe` prints for several files
_NUMBER = r"\s+-?[\d.]+"
# For a file with another suffix: what its every line looks like.
_LINES = {
    ".jsonl": re.compile(r'\{\s*".*\}'),
    _LISTING: re.compile(r"[^\t]+\.[A-Za-z]\w{1,3}(\t.*)?"),
    ".ctm": re.compile(rf"\S+\s+\w+\s+\d+\.\d+{_NUMBER}\s+\S+({_NUMBER})?"),
    ".stm": re.compile(r"\S+\s+\w+\s+\S+\s+\d+\.\d+\s+\d+\.\d+(\s.*)?"),
    ".trn": re.compile(r".*\([^\s(]*[\d_-]\S*\)"),
}


class Transcript(NamedTuple):
    """Of an utterance, or of a whole recording."""

    text: str
    spans: Sequence[Span] = ()  # its parts, if they have times


def format_of(path: Path) -> str:
    if (suffix := path.suffix.lower()) in _SUFFIXES:
        return suffix
    lines = [line for _, line in read_lines(path) if not line.startswith(";;")]
    for kind, pattern in _LINES.items() if lines and path.name != "text" else ():
        is_likely = kind != _LISTING or any("\t" in line for line in lines)
        if is_likely and all(map(pattern.fullmatch, lines)):
            return kind
    return PLAIN


def read_transcripts(path: Path, kind: str) -> dict[str, Transcript]:
    """By the name of the utterance or recording. Plain lines are taken to start with ids."""
    if kind in (".stm", ".ctm"):
        recordings = read_stm(path) if kind == ".stm" else read_ctm(path)
        return {clean_key(name): joined(spans) for name, spans in recordings.items()}
    if kind in TIMED_SUFFIXES:
        return read_whole(path)
    if kind == ".jsonl" or (kind == ".json" and _is_json_lines(path)):
        return _read_transcribed(path)
    if kind == ".json":
        texts = _read_results(path)
    elif kind == ".trn":
        texts = read_trn(path)
    else:
        texts = table_from(path, _listed_rows(path)) if kind == _LISTING else read_table(path)
    return {name: Transcript(text) for name, text in texts.items()}


def read_whole(path: Path) -> dict[str, Transcript]:
    """The text of the one recording that the file is named after."""
    timed = read_timed(path)
    text = read_text(path) if timed is None else " ".join(each.text for each in timed)
    return {path.stem: Transcript(text)}


def files_in(folder: Path) -> list[Path]:
    """The transcripts that lie in a folder, beside whatever else."""
    files = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    if not (found := [path for path in files if path.suffix.lower() in (PLAIN, *_SUFFIXES)]):
        raise UserError(f"{folder} holds no transcripts, such as .txt files. Name the file itself.")
    return found


def read_trn(path: Path) -> dict[str, str]:
    return table_from(path, _trn_rows(path))


def write_trn(path: Path, texts: Mapping[str, str]) -> None:
    write_text(path, "".join(f"{text} ({name})\n" for name, text in texts.items()))


def joined(spans: Sequence[Span]) -> Transcript:
    return Transcript(" ".join(span.text for span in in_order(spans)), spans)


def _trn_rows(path: Path) -> Iterator[Row]:
    for number, line in read_lines(path):
        # The id has no spaces, but may hold parentheses of its own.
        *words, last = line.rsplit(maxsplit=1)
        attached, _, name = last.partition("(")
        if len(name) > 1 and name.endswith(")"):
            yield number, clean_key(name[:-1]), " ".join([*words, attached])
        elif not line.startswith(";;"):
            raise UserError(f"{path}:{number}: expected words and then an id, like `a b (utt-1)`.")


def _listed_rows(path: Path) -> Iterator[Row]:
    for number, line in read_lines(path):
        audio, _, text = line.partition("\t")
        yield number, clean_key(audio), text


def _is_json_lines(path: Path) -> bool:
    return bool(re.match(r'\s*(\{"audio":|\Z)', read_text(path)))


def _read_transcribed(path: Path) -> dict[str, Transcript]:
    results: dict[str, Transcript] = {}
    for number, line in read_lines(path):
        try:
            result = json.loads(line)
            audio = clean_key(result["audio"] or path.stem)
            words = [
                Span(float(w["start"]), float(w["end"]), w["word"], _ctm_channel(w))
                for w in result.get("words", ())
            ]
            transcript = Transcript(result["text"].strip(), words)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise UserError(
                f"{path}:{number}: not a result of `asrtk transcribe --format json`, which has "
                "`audio` and `text`."
            ) from None
        if results.setdefault(audio, transcript) is not transcript:
            raise UserError(f"{path}:{number}: {audio} has a result already. Remove one of them.")
    return results


def _ctm_channel(word: Mapping[str, int]) -> str:
    return str(word["channel"] + 1) if "channel" in word else ""


def _read_results(path: Path) -> dict[str, str]:
    try:
        return {
            # ESPnet's own results keep both of these symbols.
            name: result["output"][0]["rec_text"].removesuffix(EOS).replace(WORD_START, " ")
            for name, result in read_json(path)["utts"].items()
        }
    except (LookupError, TypeError, AttributeError):
        raise UserError(
            f"{path}: not a result of `asrtk recog`, which has a rec_text for each utterance, "
            "or of `asrtk transcribe`, which has a line for each file."
        ) from None
