"""Compute a data directory's filterbank features, and index them in OUTDIR/feats.scp."""

from collections.abc import Sequence
from pathlib import Path

from asr_toolkit.cli.parts import part
from asr_toolkit.features.settings import FeatureSettings, StoreSettings
from asr_toolkit.options import Parser, settings_from


def main(argv: Sequence[str]) -> None:
    parser = Parser("asrtk features", __doc__)
    parser.add_argument("datadir", type=Path, metavar="DATADIR", help="a Kaldi data directory")
    parser.add_argument("outdir", type=Path, metavar="OUTDIR", help="where the features go")
    step = parser.add_mutually_exclusive_group()
    step.add_argument("--part", type=part, metavar="K/N", help="compute only part K of N")
    step.add_argument("--merge", type=int, metavar="N", help="index the N finished parts")
    parser.add_argument(
        "--skip-unreadable",
        action="store_true",
        help="leave out a few unreadable clips, and list them in OUTDIR/unreadable.txt",
    )
    parser.add_config()
    parser.add_settings(FeatureSettings)
    parser.add_settings(StoreSettings)
    arguments = parser.parse(argv)
    if arguments.merge is not None and not 0 < arguments.merge < 10**6:
        parser.error(f"--merge takes the number of parts, not {arguments.merge}")
    features = settings_from(FeatureSettings, vars(arguments))
    store = settings_from(StoreSettings, vars(arguments))

    # Here, so that --help and mistakes in flags don't wait for numpy.
    from asr_toolkit.corpus.datadir import read_data_dir
    from asr_toolkit.features.extract import extract_part, merge_parts, read_durations, split_work

    utterances = read_data_dir(arguments.datadir)
    if not arguments.merge:
        number, count = arguments.part or (1, 1)
        share = split_work(utterances, count, read_durations(arguments.datadir))[number - 1]
        extract_part(
            share, arguments.outdir, (number, count), features, store, arguments.skip_unreadable
        )
    if not arguments.part:
        merge_parts(utterances, arguments.outdir, arguments.merge or 1)
