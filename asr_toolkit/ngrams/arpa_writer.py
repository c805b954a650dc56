"""Writing an estimated model as ARPA text."""

from collections.abc import Iterator, Sequence

import numpy as np

from asr_toolkit.ngrams.kneser_ney import Section
from asr_toolkit.ngrams.numbering import NumberedText

_CHUNK = 1 << 16  # lines


def arpa_chunks(text: NumberedText, sections: Sequence[Section]) -> Iterator[str]:
    words = np.array(text.words, object)
    yield "\\data\\\n"
    for order, section in enumerate(sections, start=1):
        yield f"ngram {order}={len(section.places)}\n"
    for order, section in enumerate(sections, start=1):
        yield f"\n\\{order}-grams:\n"
        backoffs = [] if section.backoffs is None else [section.backoffs]
        line = "%.6f\t" + " ".join(["%s"] * order) + "\t%.6f" * len(backoffs) + "\n"
        for start in range(0, len(section.places), _CHUNK):
            part = slice(start, start + _CHUNK)
            places = section.places[part]
            ids = text.tokens[places + np.arange(order)[:, None]] if order > 1 else [places]
            columns = [_log(section.probabilities[part]), *(words[row].tolist() for row in ids)]
            columns += [_log(values[part]) for values in backoffs]
            yield "".join(map(line.__mod__, zip(*columns, strict=True)))
    yield "\n\\end\\\n"


def _log(values: np.ndarray) -> list[float]:
    """ARPA files write the logarithm of zero as -99."""
    return np.log10(values.astype(float).clip(min=1e-99)).tolist()
