"""The planner that a recipe's run.sh starts. It checks flags and finds the stale steps."""

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from asr_toolkit.options import Parser
from asr_toolkit.recipe.install import UTILS

_REPLIES = 3  # the descriptor that utils/stages.sh reads from


def main(argv: Sequence[str]) -> None:
    parser = Parser("asrtk recipe", __doc__)
    parser.add_argument("--utils", action="store_true", help="print the stage library's folder")
    parser.add_argument("--caller", type=Path, help="the folder that run.sh was called from")
    parser.add_argument("--datadir", default="", help="the recipe's default for --datadir")
    parser.add_argument("--watch", default="", help="the corpus's path under --datadir")
    sets = ("train-set", "train-dev", "recog-set")
    for name in sets:
        parser.add_argument(f"--{name}", dest=name, help=f"the recipe's default for --{name}")
    split = argv.index("--") if "--" in argv else len(argv)
    arguments, given = parser.parse(argv[:split]), argv[split + 1 :]
    if arguments.utils:
        print(UTILS)
        return
    if not arguments.caller:
        parser.error("this command is for run.sh to call. Run a recipe's run.sh instead")

    # Here, so that path.sh, which every queued job reads, doesn't wait for them.
    from asr_toolkit.recipe.dialogue import serve
    from asr_toolkit.recipe.flags import parse_flags
    from asr_toolkit.recipe.planner import Planner

    defaults = [f"--{name}={vars(arguments)[name]}" for name in sets]
    flags = parse_flags(given, defaults, arguments.caller)
    datadir = Path(arguments.datadir) if arguments.datadir else None
    planner = Planner(flags, shlex.join(["./run.sh", *given]), datadir, arguments.watch)
    with os.fdopen(_REPLIES, "wb") as replies:
        serve(planner, sys.stdin, replies)
