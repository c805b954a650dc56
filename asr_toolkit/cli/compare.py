"""Test whether two decodes of one set differ by more than chance: a paired bootstrap test."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from asr_toolkit.options import Parser
from asr_toolkit.scoring.comparison import compare
from asr_toolkit.scoring.units import SPLITS


def main(argv: Sequence[str]) -> None:
    parser = Parser("asrtk compare", __doc__)
    parser.add_argument("a", type=Path, metavar="A", help="a folder with ref.trn and hyp.trn")
    parser.add_argument("b", type=Path, metavar="B", help="another, with the same references")
    parser.add_argument(
        "--rate", choices=tuple(SPLITS), default="wer", help="the error rate (default: wer)"
    )
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    arguments = parser.parse(argv)
    comparison = compare(arguments.a, arguments.b, arguments.rate)
    if arguments.json:
        print(json.dumps(asdict(comparison), indent=2))
    else:
        print(comparison.text(arguments.a, arguments.b))
