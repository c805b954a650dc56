"""JSON manifests: one object a line, as NeMo writes them, or one list of objects."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asr_toolkit.corpus.faults import Fault
from asr_toolkit.corpus.importers.columns import Row, find_columns, recognised_columns
from asr_toolkit.corpus.settings import TableSettings
from asr_toolkit.errors import UserError

# Numbers stay as they were written, so that a transcript or an id such as 1.10 survives.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


def read_json_lines(
    path: Path, text: str, settings: TableSettings, faults: list[Fault]
) -> Iterator[Row]:
    layouts: dict[tuple[str, ...], dict[str, int]] = {}  # rows may differ in their keys
    for number, item in _items(path, text, faults):
        if not isinstance(item, dict):
            faults.append(Fault(f"{path}:{number}", "expected an object, in { and }."))
            continue
        if (keys := tuple(item)) not in layouts:
            layouts[keys] = recognised_columns(keys, settings)
        row = {role: item[keys[place]] for role, place in layouts[keys].items()}
        if isinstance(row.get("audio"), dict):  # as Hugging Face's datasets export it
            row["audio"] = row["audio"].get("path")
        if nested := [role for role, value in row.items() if isinstance(value, list | dict)]:
            faults.append(Fault(f"{path}:{number}", f"the {nested[0]} must be one value."))
            continue
        yield number, {role: str(value).strip() for role, value in row.items() if value is not None}
    if layouts:  # the fullest row must have every column that is needed
        find_columns(max(layouts, key=lambda keys: len(layouts[keys])), settings, str(path))


def _items(path: Path, text: str, faults: list[Fault]) -> Iterator[tuple[int, Any]]:
    """Each value with its line, or with its place from 1 in a file that is one list."""
    if text.lstrip().startswith("["):
        try:
            yield from enumerate(_DECODER.decode(text), start=1)
        except json.JSONDecodeError as error:
            raise UserError(f"{path}:{error.lineno}: not valid JSON ({error.msg}).") from None
        return
    for number, line in enumerate(text.split("\n"), start=1):
        try:
            if line := line.lstrip("\ufeff").strip():
                yield number, _DECODER.decode(line)
        except json.JSONDecodeError as error:
            message = f"not valid JSON ({error.msg}). Expected one whole object a line."
            faults.append(Fault(f"{path}:{number}", message))
