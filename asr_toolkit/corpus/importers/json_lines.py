"""JSON manifests: an object a line as NeMo has it, a list of objects, or objects by their ids."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from asr_toolkit.corpus.faults import Fault
from asr_toolkit.corpus.importers.columns import Columns, Row, find_columns, recognised_columns
from asr_toolkit.corpus.importers.lhotse import flatten_cut, is_lhotse
from asr_toolkit.corpus.settings import TableSettings
from asr_toolkit.corpus.splitting import role_of
from asr_toolkit.errors import UserError

# Numbers stay as they were written, so that a transcript or an id such as 1.10 survives.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
_SURROGATE = re.compile("[\ud800-\udfff]")
_ONE_A_LINE = re.compile(r"^[ \t\ufeff]*\{.*\}[ \t]*$", re.MULTILINE)


def read_json_lines(
    path: Path, text: str, settings: TableSettings, faults: list[Fault]
) -> Iterator[Row]:
    layouts: dict[tuple[str, ...], Columns] = {}  # rows may differ in their keys
    for number, item in _items(path, text, settings, faults):
        try:
            if not isinstance(item, dict):
                raise ValueError("expected an object, in { and }")
            for each in flatten_cut(item) if is_lhotse(item) else [_unnested(item)]:
                if (keys := tuple(each)) not in layouts:
                    layouts[keys] = Columns(keys, recognised_columns(keys, settings))
                yield Row(number, _cells(list(each.values()), layouts[keys]), layouts[keys])
        except ValueError as error:
            faults.append(Fault(f"{path}:{number}", f"{error}."))
    if layouts:  # the fullest row must have every column that is needed
        find_columns(max(layouts, key=lambda keys: len(layouts[keys].places)), settings, str(path))


def _unnested(item: dict[str, Any]) -> dict[str, Any]:
    """Hugging Face and SpeechBrain give the audio as an object, the latter with samples."""
    flat = {}
    for key, value in item.items():
        if isinstance(value, dict) and (name := {"path", "file"} & value.keys()):
            unit = "_sample" if "file" in name else ""
            flat[key] = value[min(name)]
            flat |= {
                inner + unit * (inner in ("start", "stop")): each
                for inner, each in value.items()
                if inner not in name and inner not in item
            }
        else:
            flat[key] = value
            if isinstance(value, dict):  # times may be nested, as in "segment": {"start": 1.5}
                flat |= {f"{key}.{inner}": each for inner, each in value.items()}
    return flat


def _cells(values: list[Any], columns: Columns) -> list[str]:
    for role, place in columns.places.items():
        if isinstance(value := values[place], list | dict):
            raise ValueError(f"the {role} must be one value")
        if isinstance(value, bool):
            raise ValueError(f"the {role} is {json.dumps(value)}, not text or a number")
        if isinstance(value, str) and (half := _SURROGATE.search(value)):
            raise ValueError(
                f"the {role} holds {half[0]!a}, which is half of a character (a lone surrogate). "
                "Remove it, or export the text again"
            )
    # Of what is nested, only a pair of times could matter.
    cells = (each[:3] if isinstance(each, list) else each for each in values)
    return ["" if each is None else str(each).strip() for each in cells]


def _items(
    path: Path, text: str, settings: TableSettings, faults: list[Fault]
) -> Iterator[tuple[int, Any]]:
    """Each value with its line, or with its place from 1 in a file that is one value."""
    try:
        yield from enumerate(_members(_DECODER.decode(text), settings), start=1)
        return
    except json.JSONDecodeError as error:
        if text.lstrip().startswith("[") or not _ONE_A_LINE.search(text):
            raise UserError(f"{path}:{error.lineno}: not valid JSON ({error.msg}).") from None
    for number, line in enumerate(text.split("\n"), start=1):
        try:
            if line := line.lstrip("\ufeff").strip():
                yield number, _DECODER.decode(line)
        except json.JSONDecodeError as error:
            message = f"not valid JSON ({error.msg}). Expected one whole object a line."
            faults.append(Fault(f"{path}:{number}", message))


def _members(whole: Any, settings: TableSettings) -> Iterable[Any]:
    if isinstance(whole, list):
        return whole
    if not isinstance(whole, dict) or is_lhotse(whole):
        return [whole]
    if all(isinstance(each, dict) for each in whole.values()):
        return ({"id": key, **each} for key, each in whole.items())
    if all(role_of(key) and isinstance(each, list) for key, each in whole.items()):
        return (
            {"split": key, **each} if isinstance(each, dict) else each
            for key, members in whole.items()
            for each in members
        )
    lists = [each for each in whole.values() if isinstance(each, list)]
    is_wrapper = len(lists) == 1 and "audio" not in recognised_columns(list(whole), settings)
    return lists[0] if is_wrapper else [whole]
