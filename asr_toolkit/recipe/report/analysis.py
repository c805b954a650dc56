"""What one decode got wrong: its worst speakers, commonest confusions and worst utterances."""

import heapq
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from asr_toolkit.errors import UserError
from asr_toolkit.files import read_json
from asr_toolkit.recipe.report.media import Clip, audio_clips
from asr_toolkit.recipe.results import DECODE_NOTE, SCORE
from asr_toolkit.scoring.decodes import read_decode, scored_file
from asr_toolkit.scoring.rates import SCORE_VERSION
from asr_toolkit.scoring.units import has_unspaced

MAX_WORST = 10
MAX_SPEAKERS = 20
MAX_CONFUSIONS = 10
MAX_STEPS = 150  # of one utterance's alignment
_STEPS_BEFORE_ERROR = 10

Step = tuple[str, str, str]  # C, S, D or I; the reference's unit; the hypothesis's


@dataclass(frozen=True)
class BadUtterance:
    name: str
    errors: int
    length: int
    steps: list[Step]
    cut_before: bool
    cut_after: bool
    clip: Clip


@dataclass(frozen=True)
class Decode:
    folder: str
    title: str
    note: Mapping[str, Any]  # a `DecodeNote`'s values, or none if no recipe made the folder
    score: Mapping[str, Any]
    rate: str  # wer, or mer where a script has no spaces; what follows is in its units
    speakers: list[tuple[str, Mapping[str, Any]]]  # the worst first
    confusions: dict[str, list[tuple[Step, int]]]  # for S, D and I
    wrong_utterances: int
    worst: list[BadUtterance]


def analyze(folder: Path, data: Path, clip_count: int) -> Decode:
    """The first `clip_count` of the worst utterances get their audio from a set in `data`."""
    score = _read_score(scored_file(folder, SCORE))
    note = read_json(folder / DECODE_NOTE) if (folder / DECODE_NOTE).exists() else {}
    pairs = read_decode(folder)
    rate = "mer" if has_unspaced(*pairs.references.values()) else "wer"
    alignments = pairs.steps(rate)
    errors = {name: len(steps) - steps.count("C") for name, steps in alignments.items()}
    wrong = [name for name, count in errors.items() if count]
    steps_of = partial(pairs.side_by_side, rate=rate)
    confusions = Counter(step for name in wrong for step in steps_of(name) if step[0] != "C")
    ranked = confusions.most_common()
    worst = heapq.nsmallest(MAX_WORST, wrong, lambda name: (-errors[name], len(alignments[name])))
    title = note.get("data_set", folder.resolve().name)
    clips = audio_clips(data / title, worst[:clip_count])
    speakers = [pair for pair in score["speakers"].items() if pair[1][rate] is not None]
    return Decode(
        folder=folder.resolve().name,
        title=title,
        note=note,
        score=score,
        rate=rate,
        speakers=heapq.nlargest(MAX_SPEAKERS, speakers, lambda pair: pair[1][rate]),
        confusions={
            kind: [pair for pair in ranked if pair[0][0] == kind][:MAX_CONFUSIONS] for kind in "SDI"
        },
        wrong_utterances=len(wrong),
        worst=[_excerpt(name, list(steps_of(name)), clips.get(name, Clip())) for name in worst],
    )


def _read_score(path: Path) -> Mapping[str, Any]:
    score = read_json(path)
    if not isinstance(score, dict) or score.get("version") != SCORE_VERSION:
        raise UserError(
            f"{path} is not from this version of `asrtk score`. Score the decode again."
        )
    return score


def _excerpt(name: str, steps: list[Step], clip: Clip) -> BadUtterance:
    """A long alignment is shown from just before its first error."""
    errors = [index for index, step in enumerate(steps) if step[0] != "C"]
    start = max(0, min(errors[0] - _STEPS_BEFORE_ERROR, len(steps) - MAX_STEPS))
    end, length = start + MAX_STEPS, sum(step[0] != "I" for step in steps)
    shown = steps[start:end]
    return BadUtterance(name, len(errors), length, shown, start > 0, end < len(steps), clip)
