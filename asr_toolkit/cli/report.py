"""Write EXPERIMENT_DIR/report.html: learning curves, error rates and the errors themselves."""

from collections.abc import Sequence
from pathlib import Path

from asr_toolkit.options import Parser
from asr_toolkit.recipe.report.page import write_report


def main(argv: Sequence[str]) -> None:
    parser = Parser("asrtk report", __doc__)
    parser.add_argument("experiment", type=Path, metavar="EXPERIMENT_DIR", help="holds results/")
    parser.add_argument(
        "decodes", type=Path, nargs="+", metavar="DECODE_DIR", help="scored folders"
    )
    parser.add_argument(
        "--data",
        type=Path,
        default=Path("data"),
        metavar="DIR",
        help="holds each set's data directory, for the audio (default: data)",
    )
    parser.add_argument(
        "--embed-audio", action="store_true", help="put the audio in the page, in place of links"
    )
    arguments = parser.parse(argv)
    page = write_report(
        arguments.experiment, arguments.decodes, arguments.data, arguments.embed_audio
    )
    print(f"The report is {page}")
