"""Estimate a word n-gram model with modified Kneser-Ney smoothing, and write it as an ARPA file."""

import gzip
import logging
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from asr_toolkit.batching.sentences import Text
from asr_toolkit.errors import UserError
from asr_toolkit.files import atomic_path
from asr_toolkit.ngrams.arpa_writer import arpa_chunks
from asr_toolkit.ngrams.kneser_ney import estimate
from asr_toolkit.ngrams.numbering import END, number_words
from asr_toolkit.ngrams.settings import NgramSettings
from asr_toolkit.options import Parser, settings_from
from asr_toolkit.text.normalize_settings import NormalizeSettings

logger = logging.getLogger(__name__)


def main(argv: Sequence[str]) -> None:
    parser = Parser("asrtk lm-ngram", __doc__)
    parser.add_argument(
        "texts",
        type=Path,
        nargs="+",
        metavar="TEXT",
        help="a file with a sentence a line (also .gz), or a data directory",
    )
    parser.add_argument("out", type=Path, metavar="OUT", help="the .arpa or .arpa.gz to write")
    parser.add_config()
    parser.add_settings(NgramSettings)
    parser.add_settings(NormalizeSettings)
    arguments = parser.parse(argv)
    settings, out = settings_from(NgramSettings, vars(arguments)), arguments.out
    form = settings_from(NormalizeSettings, vars(arguments))
    texts = [Text(path, form) for path in arguments.texts]
    for text in texts:
        text.file.stat()  # before minutes go to reading the others
    # If OUT is forgotten, the last text would be taken for it.
    if out.is_dir() or (out.exists() and ".arpa" not in out.suffixes):
        raise UserError(f"{out} is there already. The last argument names the .arpa to write.")
    try:
        _write_model(texts, settings, out)
    except MemoryError:
        raise UserError(
            "out of memory. Use less text, or allow 8 GB for 100 million words."
        ) from None


def _write_model(texts: Sequence[Text], settings: NgramSettings, out: Path) -> None:
    with atomic_path(out) as partial, partial.open("wb") as raw:
        text = number_words([(each.file, each.sentences()) for each in texts])
        sentences = int((text.tokens == END).sum())
        logger.info(f"Read {len(text.tokens) - 2 * sentences:,} words in {sentences:,} sentences.")
        sections = estimate(text, settings)
        # With no name or time in it, the same text gives the same bytes.
        is_gzip = out.suffix == ".gz"
        with gzip.GzipFile("", "wb", 1, raw, mtime=0) if is_gzip else nullcontext(raw) as file:
            file.writelines(map(str.encode, arpa_chunks(text, sections)))
