"""Make a runnable recipe in any folder: for a corpus, from a shipped recipe, or blank."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from asr_toolkit.corpus.settings import ImportSettings, ScreenSettings, SplitSettings, TableSettings
from asr_toolkit.options import Parser, settings_from
from asr_toolkit.recipe.scaffold import TEMPLATE, copy_recipe, recipe_for_corpus
from asr_toolkit.text.normalize_settings import NormalizeSettings


def main(argv: Sequence[str]) -> None:
    parser = Parser("asrtk new-recipe", __doc__)
    parser.add_argument("dir", type=Path, metavar="DIR", help="a new or empty folder")
    start = parser.add_mutually_exclusive_group()
    start.add_argument(
        "--from", dest="recipe", metavar="RECIPE", help="a shipped recipe to copy, such as an4"
    )
    start.add_argument(
        "--corpus",
        type=Path,
        metavar="SOURCE",
        help="a CSV, TSV or JSON table, a folder of audio and transcripts, or data directories",
    )
    for kind in (TableSettings, ScreenSettings, SplitSettings, NormalizeSettings):
        parser.add_settings(kind)
    arguments = parser.parse(argv)
    importing = settings_from(ImportSettings, vars(arguments))
    text = settings_from(NormalizeSettings, vars(arguments))
    run = shlex.quote(f"{arguments.dir}/run.sh")
    if arguments.corpus:
        train = recipe_for_corpus(arguments.corpus, arguments.dir, importing, text)
        print(f"The training set:\n{train}\n")
    elif (importing, text) != (ImportSettings(), NormalizeSettings()):
        parser.error("the flags for columns, sets and text go with --corpus")
    else:
        copy_recipe(arguments.recipe or TEMPLATE, arguments.dir)
    if arguments.corpus or arguments.recipe not in (None, TEMPLATE):
        print(f"Its settings are in {arguments.dir / 'conf'}. Now run {run}")
    else:
        print(f"Write {arguments.dir / 'local/corpus.py'}, then run {run} --datadir FOLDER")
