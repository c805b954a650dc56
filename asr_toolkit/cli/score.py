"""Compute word, character and mixed error rates. Counts equal those of sclite or jiwer."""

import json
import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from asr_toolkit.errors import UserError
from asr_toolkit.options import Parser, settings_from
from asr_toolkit.scoring.markup import around_markup, offers_alternatives
from asr_toolkit.scoring.matching import Matched, find_speakers, match
from asr_toolkit.scoring.pairs import Rules
from asr_toolkit.scoring.rates import score
from asr_toolkit.scoring.reports import summary_text, write_reports
from asr_toolkit.scoring.settings import ScoreSettings
from asr_toolkit.text.normalize import normalize
from asr_toolkit.text.normalize_settings import NormalizeSettings

logger = logging.getLogger(__name__)


def main(argv: Sequence[str]) -> None:
    parser = Parser("asrtk score", __doc__)
    parser.add_argument(
        "ref", type=Path, metavar="REF", help="Kaldi text, plain lines, .trn, .stm, or a folder"
    )
    parser.add_argument(
        "hyp",
        type=Path,
        nargs="+",
        metavar="HYP",
        help="the same, .ctm, or what `asrtk recog` or `asrtk transcribe` wrote",
    )
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument(
        "--utt2spk", type=Path, help="each utterance's speaker (default: its id up to - or _)"
    )
    parser.add_argument(
        "--outdir", type=Path, help="write ref.trn, hyp.trn, result.txt and score.json here"
    )
    parser.add_argument("--note", help="a remark to show wherever these figures are shown")
    parser.add_settings(ScoreSettings)
    parser.add_settings(NormalizeSettings)
    arguments = parser.parse(argv)
    settings = settings_from(NormalizeSettings, vars(arguments))

    matched = match(arguments.ref, arguments.hyp, arguments.ids)
    rules = _rules(matched, arguments.markup)
    references, hypotheses = (
        _normalized(texts, settings, rules) for texts in (matched.references, matched.hypotheses)
    )
    named = {} if arguments.utt2spk else matched.speakers
    scores = score(
        references, hypotheses, find_speakers(references, arguments.utt2spk) | named, rules
    )
    if wrong := scores.case_errors():
        logger.warning(f"Words wrong only in letter case: {wrong}. To ignore case: --case lower.")
    summary = scores.summary() | ({"note": arguments.note} if arguments.note else {})
    if arguments.outdir:
        write_reports(arguments.outdir, scores, summary)
    if arguments.json:
        print(json.dumps(summary, ensure_ascii=False, indent=2))
    else:
        print(summary_text(scores, summary))


def _rules(matched: Matched, markup: str) -> Rules:
    if markup == "auto":
        offered = any(map(offers_alternatives, matched.references.values()))
        markup = "all" if offered or matched.in_sclites_format else "none"
    return Rules(markup, "equal" if matched.are_lines and markup == "none" else "sclite")


def _normalized(
    texts: Mapping[str, str], settings: NormalizeSettings, rules: Rules
) -> dict[str, str]:
    result = {}
    for name, text in texts.items():
        try:
            result[name] = around_markup(text, partial(normalize, settings=settings), rules.markup)
        except UserError as error:
            raise UserError(f"{name}: {error}.") from None
    return result
