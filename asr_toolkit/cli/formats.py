"""`--format`, for the commands that write timed words."""

from asr_toolkit.inference.writers import WRITERS
from asr_toolkit.options import Parser


def add_format(parser: Parser, default: str) -> None:
    description = f"the output's format (default: {default})"
    parser.add_argument(
        "--format", type=str.lower, choices=WRITERS, default=default, help=description
    )
