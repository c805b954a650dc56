"""What utils/stages.sh calls to check a recipe's flags and to run its stale steps."""

import pickle
import shlex
from collections.abc import Sequence
from pathlib import Path

from asr_toolkit.options import Parser
from asr_toolkit.recipe.install import UTILS


def main(argv: Sequence[str]) -> None:
    parser = Parser("asrtk recipe", __doc__)
    parser.add_argument("function", nargs="?", help="configure, or a stage's function")
    parser.add_argument("--utils", action="store_true", help="print the stage library's folder")
    split = argv.index("--") if "--" in argv else len(argv)
    arguments = parser.parse(argv[:split])
    if arguments.utils:
        print(UTILS)
        return

    # Here, so that path.sh, which every queued job reads, doesn't wait for them.
    from asr_toolkit.recipe import shell
    from asr_toolkit.recipe.flags import parse_flags
    from asr_toolkit.recipe.planner import Planner

    shell.exit_on_signals()
    # Flags, configs and fingerprints are read once a run, whatever is edited meanwhile.
    saved = shell.run_dir() / "planner"
    if arguments.function == "configure":
        caller, script, datadir, watch, train, dev, recog, *given = argv[split + 1 :]
        sets = [f"--train-set={train}", f"--train-dev={dev}", f"--recog-set={recog}"]
        flags = parse_flags(given, sets, Path(caller))
        planner = Planner(flags, shlex.join(["./run.sh", *given]), datadir, watch)
        stages = shell.listed_stages(Path(caller, script))
        planner.configure()
        if stages and all(hasattr(Planner, name) for *_, names in stages for name in names):
            for number, title, names in stages:
                if flags.recipe.runs(number):
                    print(f"stage {number}: {title}", flush=True)
                    for name in names:
                        getattr(planner, name)()
            return
    else:
        planner = pickle.loads(saved.read_bytes())
        getattr(planner, arguments.function)()
    saved.write_bytes(pickle.dumps(planner))
