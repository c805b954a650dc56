"""Check that language models and phrases suit a dictionary, before there is a recognizer."""

from collections.abc import Sequence
from pathlib import Path

from asr_toolkit.inference.settings import LanguageFiles
from asr_toolkit.options import Parser, settings_from
from asr_toolkit.text.tokenizer import Tokenizer


def main(argv: Sequence[str]) -> None:
    parser = Parser("asrtk check-lm", __doc__)
    parser.add_argument("dictionary", type=Path, metavar="DICT", help="the recognizer's dictionary")
    parser.add_settings(LanguageFiles)
    arguments = parser.parse(argv)
    files = settings_from(LanguageFiles, vars(arguments))

    from asr_toolkit.inference.language_files import read_language

    read_language(Tokenizer.load(arguments.dictionary), files, packed={})
