"""Reading what is scored: Kaldi `text`, sclite's `.trn`, and the result JSON of `asrtk recog`."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.files import read_json, read_lines, write_text
from asr_toolkit.text.dictionary import EOS, WORD_START
from asr_toolkit.text.tables import Row, read_table, table_from


def read_transcripts(paths: Sequence[Path]) -> dict[str, str]:
    """Each utterance's text, from files whose suffixes give their formats."""
    texts: dict[str, str] = {}
    for path in paths:
        found = _read_file(path)
        if repeated := [name for name in found if name in texts]:
            raise UserError(f"{path} repeats {some_of(repeated)} from an earlier file. Drop one.")
        texts |= found
    return texts


def write_trn(path: Path, texts: Mapping[str, str]) -> None:
    write_text(path, "".join(f"{text} ({name})\n" for name, text in texts.items()))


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


def _read_file(path: Path) -> dict[str, str]:
    if path.suffix.lower() == ".json":
        return _read_results(path)
    return table_from(path, _trn_rows(path)) if path.suffix.lower() == ".trn" else read_table(path)


def _trn_rows(path: Path) -> Iterator[Row]:
    for number, line in read_lines(path):
        # The id has no spaces, but may hold parentheses of its own.
        *words, last = line.rsplit(maxsplit=1)
        attached, _, name = last.partition("(")
        if len(name) > 1 and name.endswith(")"):
            yield number, unicodedata.normalize("NFC", name[:-1]), " ".join([*words, attached])
        elif not line.startswith(";;"):
            raise UserError(f"{path}:{number}: expected words and then an id, like `a b (utt-1)`.")


def _read_results(path: Path) -> dict[str, str]:
    try:
        return {
            # ESPnet's own results keep both of these symbols.
            name: result["output"][0]["rec_text"].removesuffix(EOS).replace(WORD_START, " ")
            for name, result in read_json(path)["utts"].items()
        }
    except (LookupError, TypeError, AttributeError):
        raise UserError(
            f"{path}: not a result of `asrtk recog`, which has a rec_text for each utterance."
        ) from None
