"""Test whether two decodes of one set, or two experiments, differ by more than chance."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.options import Parser
from asr_toolkit.recipe.experiments import DESCRIPTION, packed_decodes
from asr_toolkit.recipe.fingerprints import read_record
from asr_toolkit.recipe.results import DECODE_NOTE
from asr_toolkit.scoring.comparison import compare
from asr_toolkit.scoring.units import SPLITS


def main(argv: Sequence[str]) -> None:
    parser = Parser("asrtk compare", __doc__)
    parser.add_argument(
        "a", type=Path, metavar="A", help="an experiment, or a folder with ref.trn and hyp.trn"
    )
    parser.add_argument("b", type=Path, metavar="B", help="another, with the same references")
    parser.add_argument(
        "--rate", choices=tuple(SPLITS), default="wer", help="the error rate (default: wer)"
    )
    parser.add_argument("--set", help="of two experiments, compare only this set")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    arguments = parser.parse(argv)
    sets = _decodes_by_set(arguments.a, arguments.b, arguments.set)
    results = {name: compare(*folders, arguments.rate) for name, folders in sets.items()}
    if arguments.json:
        figures = {name: asdict(result) for name, result in results.items()}
        print(json.dumps(figures if len(figures) > 1 else figures.popitem()[1], indent=2))
    else:
        texts = (f"{name}\n{result.text(*sets[name])}" for name, result in results.items())
        print("\n\n".join(text.lstrip() for text in texts))


def _decodes_by_set(a: Path, b: Path, wanted: str | None) -> dict[str, tuple[Path, Path]]:
    if not any((folder / DESCRIPTION).is_file() for folder in (a, b)):
        if wanted:
            raise UserError(f"--set chooses among the sets of an experiment, which {a} is not.")
        return {"": (a, b)}
    first, second = map(_decodes, (a, b))
    shared = [name for name in first if name in second and wanted in (None, name)]
    if not shared:
        raise UserError(
            f"no set{f' named {wanted}' if wanted else ''} was decoded by both: {a} has "
            f"{some_of([*first]) or 'none'}, and {b} has {some_of([*second]) or 'none'}. "
            "Run stage 5 of both with the same --recog-set, or name two decode folders."
        )
    return {name: (first[name], second[name]) for name in shared}


def _decodes(folder: Path) -> dict[str, Path]:
    if (folder / DESCRIPTION).is_file():
        return packed_decodes(folder)
    return {read_record(folder / DECODE_NOTE).get("data_set", folder.name): folder}
