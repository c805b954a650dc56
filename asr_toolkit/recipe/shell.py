"""The planner's calls to utils/stages.sh."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from asr_toolkit.errors import UserError
from asr_toolkit.recipe.install import UTILS
from asr_toolkit.recipe.runners import Runners
from asr_toolkit.recipe.settings import RecipeSettings

_STOPS = (signal.SIGTERM, signal.SIGHUP)
_RUN_SH = os.getppid()
_STAGE_LINE = re.compile(r'if stage (-?\d) "([\w ]*)"; then ((?:\w+; )+)fi')
_OPENING_LINE = re.compile(r'\w+=.*|\. "\$\(dirname -- "\$0"\)/path.sh" && \. \S+ \|\| exit 1')


def run_dir() -> Path:
    if not (folder := os.environ.get("ASRTK_RUN_DIR")):
        raise UserError("this command is for run.sh to call. Run a recipe's run.sh instead.")
    return Path(folder)


def write_settings(recipe: RecipeSettings, runners: Runners) -> None:
    """For `read_settings` in stages.sh."""
    text = f"{recipe.stage} {recipe.stop_stage} {'true' if recipe.dry_run else ''}\n"
    for words in (runners.train_cmd, runners.cuda_cmd, runners.decode_cmd):
        text += "\x1f".join(words) + "\0"
    (run_dir() / "settings").write_bytes(os.fsencode(text))


def run_step(function: str, *arguments: Any) -> None:
    """If it fails, it has said why, and this process ends."""
    if os.getppid() != _RUN_SH:  # which was killed
        sys.exit(1)
    command = ["bash", str(UTILS / "stages.sh"), function, *map(str, arguments)]
    with subprocess.Popen(command, close_fds=False) as step:  # It inherits the locks.
        try:
            if step.wait():
                sys.exit(1)
        finally:
            step.terminate()


def exit_on_signals() -> None:
    """By an exception, so that a running step is stopped and waited for."""

    def stop(number: int, _: Any) -> None:
        for each in _STOPS:
            signal.signal(each, signal.SIG_IGN)
        sys.exit(128 + number)

    for each in _STOPS:
        if signal.getsignal(each) != signal.SIG_IGN:  # as under nohup
            signal.signal(each, stop)


def listed_stages(script: Path) -> list[tuple[int, str, list[str]]]:
    """Each stage's number, title and functions; none if the script does anything else too."""
    text = script.read_text(errors="replace") if script.is_file() else ""
    text = re.sub(r"(?m)^(#.*)?\n", "", text)
    opening, _, rest = text.partition('configure "$@"\n')
    stages = [_STAGE_LINE.fullmatch(line) for line in rest.splitlines()]
    if not (all(stages) and all(map(_OPENING_LINE.fullmatch, opening.splitlines()))):
        return []
    return [(int(line[1]), line[2], re.findall(r"\w+", line[3])) for line in stages if line]
