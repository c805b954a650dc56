"""Build a dictionary of characters, words or subwords from a data directory's transcripts."""

import logging
from collections.abc import Sequence
from pathlib import Path

from asr_toolkit.errors import UserError, errors_of
from asr_toolkit.options import Parser
from asr_toolkit.text.settings import UnitSettings
from asr_toolkit.text.tables import read_table
from asr_toolkit.text.units import build_tokenizer
from asr_toolkit.training.sources import choose_units, read_start

logger = logging.getLogger(__name__)


def main(argv: Sequence[str]) -> None:
    parser = Parser("asrtk units", __doc__)
    parser.add_argument("datadir", type=Path, metavar="DATADIR", help="a folder with `text`")
    parser.add_argument("dictionary", type=Path, metavar="DICT", help="the file to write")
    parser.add_argument(
        "--extend",
        type=Path,
        metavar="MODEL",
        help="keep this model's units and add what is new, unless --unit asks for others",
    )
    parser.add_config()
    parser.add_settings(UnitSettings)
    parser.set_defaults(unit=None, nbpe=None)  # to tell whether they are asked for
    arguments = parser.parse(argv)
    model = read_start(arguments.extend) if arguments.extend else None
    settings, source = choose_units(arguments.unit, arguments.nbpe, model)
    text = arguments.datadir / "text"
    if not text.is_file():
        raise UserError(f"there is no {text}. Prepare the data first (a recipe's stage 0).")
    transcripts = [transcript for _, transcript in sorted(read_table(text).items())]
    if source:
        tokenizer = source.tokenizer.extended(transcripts)
    else:
        with errors_of(text):
            tokenizer = build_tokenizer(transcripts, settings)
    tokenizer.save(arguments.dictionary)
    logger.info(f"{arguments.dictionary}: {len(tokenizer.tokens) - 2} {tokenizer.unit} units.")
