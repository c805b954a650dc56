"""Finding the search weights that make the fewest word errors on a development set."""

import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from asr_toolkit.batching.manifest import Entry
from asr_toolkit.errors import UserError
from asr_toolkit.inference.batches import StoredBatches
from asr_toolkit.inference.decode import checked_entries, encode_utterances, search_utterances
from asr_toolkit.inference.searcher import Searcher
from asr_toolkit.options import flag
from asr_toolkit.scoring.alignment import align
from asr_toolkit.scoring.rates import Counts
from asr_toolkit.text.normalize import split_words
from asr_toolkit.text.tokenizer import Tokenizer

Weights = dict[str, float]


@dataclass(frozen=True)
class _Axis:
    step: float  # the first, and largest
    lowest: float = -math.inf
    highest: float = math.inf


_AXES = {
    "lm_weight": _Axis(0.4, 0.0),
    "ngram_weight": _Axis(0.4, 0.0),
    "ctc_weight": _Axis(0.4, 0.0, 1.0),
    "penalty": _Axis(1.0),
}
_STEP_SHARES = (1, 0.5, 0.25)
MAX_TRIALS = 60


def tunable(searcher: Searcher) -> Weights:
    """The weights that this model and search use, with their present values."""
    model, search = searcher.model, searcher.setup.search
    if search.search == "greedy":
        return {}
    used = {
        "lm_weight": searcher.fusion.lm,
        "ngram_weight": searcher.fusion.ngram,
        "ctc_weight": model.ctc and (model.decoder or model.transducer),
        "penalty": True,
    }
    return {name: getattr(search, name) for name in _AXES if used[name]}


def coordinate_search(errors_at: Callable[[Weights], int], start: Weights) -> Weights:
    """Move one weight at a time while errors fall, in ever smaller steps. A tie moves nothing."""
    best, fewest = start, errors_at(start)
    tried = [start]
    for share in _STEP_SHARES:
        settled = None
        while settled != best:
            settled = best
            for name in start:
                axis = _AXES[name]
                for step in (share * axis.step, -share * axis.step):
                    while fewest and len(tried) < MAX_TRIALS:
                        value = min(max(round(best[name] + step, 6), axis.lowest), axis.highest)
                        if (trial := best | {name: value}) in tried:
                            break
                        tried.append(trial)
                        if (errors := errors_at(trial)) >= fewest:
                            break
                        best, fewest = trial, errors
    return best


def _reference(path: Path, entry: Entry, tokenizer: Tokenizer) -> list[str]:
    if isinstance(text := entry.reference.get("text"), str):
        return split_words(tokenizer.comparable(text))
    try:
        return split_words(tokenizer.decode(map(int, entry.reference["tokenid"].split())))
    except (KeyError, AttributeError, ValueError):
        raise UserError(
            f"{path}: utterance {entry.id} has no transcript. Tune on a transcribed set."
        ) from None


def tune(searcher: Searcher, path: Path, scratch: Path, report: Callable[[str], None]) -> Weights:
    """The best weights found. The encoder's output goes to an unnamed file in `scratch`."""
    if not (start := tunable(searcher)):
        report("Greedy search has no weights to tune.")
        return {}
    entries, tokenizer = checked_entries(searcher, path), searcher.tokenizer
    references = [_reference(path, entry, tokenizer) for entry in entries]
    if not any(references):
        raise UserError(f"{path}: the transcripts hold no word to tune on.")
    scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=scratch) as file:
        stored = StoredBatches(file)
        for batch in encode_utterances(searcher, path, entries):
            stored.add(batch)
        rows: dict[tuple[float, ...], str] = {}

        def errors_at(weights: Weights) -> int:
            found = search_utterances(searcher, stored, len(entries), nbest=1, **weights)
            texts = (tokenizer.comparable(joins[0].text(tokenizer)) for joins in found)
            counts = Counts.of(align(list(zip(references, map(split_words, texts), strict=True))))
            flags = " ".join(f"{flag(name)} {value:<5g}" for name, value in weights.items())
            row = f"{flags}  WER {counts.rate:.2f} ({counts.errors} of {counts.length} words)"
            rows[tuple(weights.values())] = row
            report(f"trial {len(rows):>2}: {row}")
            return counts.errors

        best = coordinate_search(errors_at, start)
    report(f"best:     {rows[tuple(best.values())]}")
    return best
