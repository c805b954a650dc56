"""Praat's TextGrid, in its long and short text forms."""

import codecs
import re
from collections import Counter
from pathlib import Path

from praatio.utilities.errors import PraatioException
from praatio.utilities.textgrid_io import parseTextgridStr

from asr_toolkit.corpus.timed.times import TimedText
from asr_toolkit.errors import UserError
from asr_toolkit.files import read_text

# A tier's class, name, start and end, and then its number of intervals.
_SIZE = re.compile(r'"IntervalTier"[^"]*"(?:[^"]|"")*"(?:[^\d"]*\d\S*\s){2}[^\d"]*(\d+)')


def read_textgrid(path: Path) -> list[TimedText]:
    """The intervals of every tier. Points have no length, and so no speech."""
    try:
        data = path.read_bytes()
        # Praat itself saves any text that isn't ASCII as UTF-16.
        is_wide = data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))
        text = data.decode("utf-16") if is_wide else read_text(path)
        text = text.lstrip() + "\n"  # the parser drops a last line that has no end
        parsed = parseTextgridStr(text, True)
        tiers = [each for each in parsed["tiers"] if each["class"] == "IntervalTier"]
        texts, seen = [], Counter[str]()
        for tier in tiers:
            seen[name := tier["name"]] += 1
            name += f" {seen[name]}" if seen[name] > 1 else ""
            texts += [
                TimedText(float(start), float(end), label, tier=name)
                for start, end, label in tier["entries"]
            ]
    except (ValueError, LookupError, AttributeError, PraatioException):
        raise UserError(
            f"{path}: not a whole TextGrid in text form. Open it in Praat, and use "
            '"Save as text file".'
        ) from None
    if (promised := sum(map(int, _SIZE.findall(text)))) > len(texts):
        raise UserError(
            f"{path} is cut short or damaged: only {len(texts)} of its {promised} intervals "
            "can be read. Save it again."
        )
    return texts
