"""Write the statistics for mean and variance normalisation, as Kaldi's 2 x (bins + 1) matrix."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from asr_toolkit.errors import UserError
from asr_toolkit.features.cmvn import write_stats
from asr_toolkit.features.dump import Dump
from asr_toolkit.options import Parser


def main(argv: Sequence[str]) -> None:
    parser = Parser("asrtk cmvn", __doc__)
    parser.add_argument("dumpdir", type=Path, metavar="DUMPDIR", help="a folder with feats.scp")
    parser.add_argument("out", type=Path, metavar="OUT.ark", help="the file to write")
    arguments = parser.parse(argv)
    dump = Dump(arguments.dumpdir)
    stats = dump.stats()
    if not stats[0, -1]:
        raise UserError(f"{dump.index} has no frames. Check the audio with `asrtk data check`.")
    if not np.isfinite(stats).all():
        raise UserError(f"{dump.index} has values that aren't finite. Make the features again.")
    write_stats(arguments.out, stats)
