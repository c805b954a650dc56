"""An experiment's RESULTS.md: the error rates of every decode of its present weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from asr_toolkit.files import read_json, read_text, write_text
from asr_toolkit.options import flag, settings_from
from asr_toolkit.recipe.fingerprints import file_digest, read_record

DECODE_NOTE = "conf/decode.json"
SCORE = "score.json"
_HEADER = ("set", "utterances", "words", "WER", "95% interval", "CER", "folder")


@dataclass(frozen=True)
class DecodeNote:
    data_set: str
    manifest: str
    model: str
    digests: dict[str, str]  # of the model, language models and phrases, by path
    search: dict[str, Any]
    command: str


def scored_decodes(experiment: Path) -> dict[Path, DecodeNote]:
    folders = sorted(file.parent for file in experiment.glob(f"decode_*/{SCORE}"))
    return {folder: _note(folder) for folder in folders if read_record(folder / DECODE_NOTE)}


def error_rates(folders: Sequence[Path]) -> str:
    """A Markdown table that also reads well in a terminal, and what goes with its figures."""
    rows = [_HEADER, *map(_row, folders)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, tuple("-" * width for width in widths))
    table = "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
    notes = {_note(each).data_set: read_json(each / SCORE).get("note") for each in folders}
    return table + "".join(f"\n\nNote on {name}: {note}" for name, note in notes.items() if note)


def write_results(experiment: Path, packed: list[Path]) -> None:
    """`packed` are this run's decode folders, whose settings are those in model.asr."""
    manifests = {note.data_set: note.manifest for note in map(_note, packed)}
    groups: dict[str, list[Path]] = {_title(_note(packed[0])): []}
    digest_of = cache(file_digest)
    for folder, note in scored_decodes(experiment).items():
        same_data = manifests.get(note.data_set, note.manifest) == note.manifest
        if same_data and all(digest_of(path) == value for path, value in note.digests.items()):
            groups.setdefault(_title(note), []).append(folder)
    lines = [f"# {experiment.name}", "", "Error rates are in percent."]
    for index, (title, folders) in enumerate(groups.items()):
        lines += ["", f"## {title}", ""]
        lines += [] if index else ["`model.asr` holds these weights and search settings.", ""]
        lines += [error_rates(folders), ""]
        lines += [f"    {command}" for command in dict.fromkeys(_note(f).command for f in folders)]
    text, path = "\n".join(lines) + "\n", experiment / "RESULTS.md"
    if not path.exists() or read_text(path) != text:
        write_text(path, text)


def _note(folder: Path) -> DecodeNote:
    return settings_from(DecodeNote, read_json(folder / DECODE_NOTE))


def _title(note: DecodeNote) -> str:
    options = " ".join(f"{flag(name)} {value}" for name, value in note.search.items())
    return f"{note.model} with `{options}`" if options else f"{note.model} with the default search"


def _row(folder: Path) -> tuple[str, ...]:
    score = read_json(folder / SCORE)
    low, high = score["wer_interval"]
    counts = (str(score["utterances"]), str(score["words"]))
    rates = (f"{score['wer']:.2f}", f"{low:.2f} to {high:.2f}", f"{score['cer']:.2f}")
    cells = (_note(folder).data_set, *counts, *rates, folder.name)
    return tuple(cell.replace("|", "\\|") for cell in cells)
