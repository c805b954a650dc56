"""Build a dictionary of characters, words or subwords from a data directory's transcripts."""

import logging
from collections.abc import Sequence
from pathlib import Path

from asr_toolkit.errors import UserError
from asr_toolkit.models.header import ModelHeader
from asr_toolkit.options import Parser, settings_from
from asr_toolkit.text.settings import UnitSettings
from asr_toolkit.text.tables import read_table
from asr_toolkit.text.units import build_tokenizer

logger = logging.getLogger(__name__)


def main(argv: Sequence[str]) -> None:
    parser = Parser("asrtk units", __doc__)
    parser.add_argument("datadir", type=Path, metavar="DATADIR", help="a folder with `text`")
    parser.add_argument("dictionary", type=Path, metavar="DICT", help="the file to write")
    parser.add_argument(
        "--extend", type=Path, metavar="MODEL", help="keep this model's units, and add what is new"
    )
    parser.add_config()
    parser.add_settings(UnitSettings)
    arguments = parser.parse(argv)
    settings = settings_from(UnitSettings, vars(arguments))
    if arguments.extend and settings != UnitSettings():
        logger.warning(
            f"Note: --unit and --nbpe have no effect: {arguments.extend} gives the units."
        )
    text = arguments.datadir / "text"
    if not text.is_file():
        raise UserError(f"there is no {text}. Prepare the data first (a recipe's stage 0).")
    transcripts = [transcript for _, transcript in sorted(read_table(text).items())]
    if arguments.extend:
        tokenizer = ModelHeader.read(arguments.extend).tokenizer.extended(transcripts)
    else:
        try:
            tokenizer = build_tokenizer(transcripts, settings)
        except UserError as error:
            raise UserError(f"{text}: {error}") from None
    tokenizer.save(arguments.dictionary)
    logger.info(f"{arguments.dictionary}: {len(tokenizer.tokens) - 2} {tokenizer.unit} units.")
