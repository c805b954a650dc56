"""Compute word, character and mixed error rates. Counts equal those of `sclite -s`."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path

from asr_toolkit.options import Parser, settings_from
from asr_toolkit.scoring.rates import score
from asr_toolkit.scoring.reports import summary_text, write_reports
from asr_toolkit.scoring.transcripts import find_speakers, read_transcripts
from asr_toolkit.text.normalize import normalize
from asr_toolkit.text.normalize_settings import NormalizeSettings

logger = logging.getLogger(__name__)


def main(argv: Sequence[str]) -> None:
    parser = Parser("asrtk score", __doc__)
    parser.add_argument("ref", type=Path, metavar="REF", help="Kaldi text, or a .trn file")
    parser.add_argument(
        "hyp", type=Path, nargs="+", metavar="HYP", help="the same, or .json from `asrtk recog`"
    )
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")
    parser.add_argument(
        "--utt2spk", type=Path, help="each utterance's speaker (default: its id up to - or _)"
    )
    parser.add_argument(
        "--outdir", type=Path, help="write ref.trn, hyp.trn, result.txt and score.json here"
    )
    parser.add_settings(NormalizeSettings)
    arguments = parser.parse(argv)
    settings = settings_from(NormalizeSettings, vars(arguments))

    references, hypotheses = (
        {name: normalize(text, settings) for name, text in read_transcripts(paths).items()}
        for paths in ([arguments.ref], arguments.hyp)
    )
    scores = score(references, hypotheses, find_speakers(references, arguments.utt2spk))
    if wrong := scores.case_errors():
        logger.warning(f"Words wrong only in letter case: {wrong}. To ignore case: --case lower.")
    summary = scores.summary()
    if arguments.outdir:
        write_reports(arguments.outdir, scores, summary)
    if arguments.json:
        print(json.dumps(summary, ensure_ascii=False, indent=2))
    else:
        print(summary_text(scores, summary))
