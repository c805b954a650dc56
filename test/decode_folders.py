"""Decode folders, as `asrtk score` writes them."""

import contextlib
import io

from asr_toolkit.cli import main
from asr_toolkit.text.tables import write_table


def scored(folder, pairs, *flags):
    """`pairs` has each id's reference and hypothesis."""
    files = [folder / "conf/text", folder / "conf/hypotheses"]
    for side, file in enumerate(files):
        write_table(file, ((name, pair[side]) for name, pair in pairs.items()))
    with contextlib.redirect_stdout(io.StringIO()):
        assert main(["score", *map(str, files), "--outdir", str(folder), *flags]) == 0
    return folder


def errors(figures):
    return figures["substitutions"], figures["deletions"], figures["insertions"]
