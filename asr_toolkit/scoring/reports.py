"""Scores for people: a short summary, and `result.txt` in sclite's layout."""

import statistics
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import starmap
from pathlib import Path
from typing import Any

from asr_toolkit.files import write_json, write_text
from asr_toolkit.scoring.rates import Counts, Scores
from asr_toolkit.scoring.transcripts import write_trn

_UNITS = {"wer": "words", "cer": "characters with spaces", "mer": "mixed words and characters"}
_HEADINGS = ("Corr", "Sub", "Del", "Ins", "Err", "S.Err")
_STATISTICS: dict[str, Callable[[Sequence[float]], float]] = {
    "Mean": statistics.fmean,
    "S.D.": lambda values: statistics.stdev(values) if len(values) > 1 else 0,
    "Median": statistics.median,
}

Figures = Sequence[float | None]  # utterances, words, and a value for each heading


def summary_text(scores: Scores, summary: Mapping[str, Any]) -> str:
    lines = []
    for rate, unit in _UNITS.items():
        counts, (low, high) = scores.counts(rate), summary[f"{rate}_interval"]
        lines.append(
            f"{rate.upper()} {counts.rate:.2f}% (95% interval {low:.2f} to {high:.2f}): "
            f"{counts.substitutions} sub, {counts.deletions} del, {counts.insertions} ins "
            f"in {counts.length} {unit}"
        )
    missing = f", of which {len(scores.missing)} had no hypothesis" if scores.missing else ""
    return "\n".join(
        [*lines, f"Utterances: {len(scores.pairs.references)}{missing}", *_note(summary)]
    )


def _note(summary: Mapping[str, Any]) -> list[str]:
    return [f"Note: {summary['note']}"] if "note" in summary else []


def write_reports(folder: Path, scores: Scores, summary: Mapping[str, Any]) -> None:
    write_trn(folder / "ref.trn", scores.pairs.references)
    write_trn(folder / "hyp.trn", scores.pairs.hypotheses)
    lines = [*_table(scores, percent=True), *_table(scores, percent=False), *_alignments(scores)]
    write_text(folder / "result.txt", "\n".join([*_note(summary), *lines]))
    write_json(folder / "score.json", summary)


def _table(scores: Scores, percent: bool) -> Iterator[str]:
    rows = {name: _figures(scores.counts("wer", name), percent) for name in scores.speakers}
    width = max(len("Sum/Avg"), *map(_width, rows))

    def line(label: str, cells: Sequence[str]) -> str:
        sizes, results = " ".join(f"{cell:>7}" for cell in cells[:2]), cells[2:]
        return f"| {_pad(label, width)} |{sizes} |{' '.join(f'{cell:>6}' for cell in results)} |"

    header = line("SPKR", ["# Snt", "# Wrd", *_HEADINGS])
    inner = len(header) - 2
    thin, thick = f"|{'-' * (width + 2)}+{'-' * 16}+{'-' * 42}|", f"|{'=' * inner}|"
    title = f"SYSTEM SUMMARY {'PERCENTAGES' if percent else 'COUNTS'} by SPEAKER"
    yield from ("", title.center(len(header)).rstrip(), "", f",{'-' * inner}.", header)
    for name, figures in rows.items():
        yield from (thin, line(name, _cells(figures)))
    total = _figures(scores.counts("wer"), percent)
    yield from (thick, line("Sum/Avg" if percent else "Sum", _cells(total)), thick)
    columns = [
        [value for value in column if value is not None]
        for column in zip(*rows.values(), strict=True)
    ]
    for label, statistic in _STATISTICS.items():
        yield line(label, _cells([float(statistic(column)) for column in columns]))
    yield from (f"`{'-' * inner}'", "")


def _figures(counts: Counts, percent: bool) -> Figures:
    words = [
        counts.correct,
        counts.substitutions,
        counts.deletions,
        counts.insertions,
        counts.errors,
    ]
    if not percent:
        return [counts.utterances, counts.length, *words, counts.wrong_utterances]
    shares = [100 * value / counts.length if counts.length else None for value in words]
    wrong = 100 * counts.wrong_utterances / counts.utterances
    return [counts.utterances, counts.length, *shares, wrong]


def _cells(figures: Figures) -> list[str]:
    # The small addition rounds halves up, as sclite does.
    return [
        "-" if value is None else f"{value + 1e-9:.1f}" if isinstance(value, float) else str(value)
        for value in figures
    ]


def _alignments(scores: Scores) -> Iterator[str]:
    yield from ("", "\t\tDUMP OF SYSTEM ALIGNMENT STRUCTURE", "", "Speakers:")
    yield from (f"{number:5}:  {speaker}" for number, speaker in enumerate(scores.speakers))
    yield ""
    for number, (speaker, names) in enumerate(scores.speakers.items()):
        yield f"Speaker sentences {number:3}:  {speaker}   #utts: {len(names)}"
        for name in names:
            counts = " ".join(str(scores.pairs.steps("wer")[name].count(step)) for step in "CSDI")
            yield from (f"id: ({name})", f"Scores: (#C #S #D #I) {counts}")
            words = scores.pairs.side_by_side(name, "wer")
            columns = [("REF: ", "HYP: ", "Eval:"), *starmap(_column, words)]
            yield from (" ".join(line).rstrip() for line in zip(*columns, strict=True))
            yield ""


@lru_cache(maxsize=10_000)  # most columns are a common word, heard rightly
def _column(step: str, reference: str, hypothesis: str) -> tuple[str, ...]:
    width = max(1, _width(reference), _width(hypothesis))
    cells = reference or "*" * width, hypothesis or "*" * width, step.strip("C")
    return tuple(_pad(cell, width) for cell in cells)


def _width(text: str) -> int:
    """In a terminal's columns, where a Chinese character takes two and a combining mark none."""
    if text.isascii():
        return len(text)
    visible = (symbol for symbol in text if unicodedata.category(symbol) not in ("Mn", "Cf"))
    return sum(2 if unicodedata.east_asian_width(symbol) in "WF" else 1 for symbol in visible)


def _pad(text: str, width: int) -> str:
    return text + " " * (width - _width(text))
