"""Training's `log`, by pytorch-pfn-extras; its plots; TensorBoard; and the console."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from matplotlib.image import imsave
from pytorch_pfn_extras.training import ExtensionsManager, extensions
from torch.utils.tensorboard import SummaryWriter

from asr_toolkit.files import atomic_path
from asr_toolkit.training.console import Console
from asr_toolkit.training.curves import curves, draw, figure_name
from asr_toolkit.training.job import Job
from asr_toolkit.training.snapshots import Progress

_PLOTS = ("loss", "acc", "cer", "perplexity")  # each shows the figures whose names start so


def _write_atomically(name: str, folder: str, target: Any, savefun: Callable, **_: Any) -> None:
    with atomic_path(Path(folder, name)) as partial, partial.open("wb") as stream:
        savefun(target, stream)


class Reporter:
    """Shows `Progress.log`. It keeps nothing that a snapshot would have to hold."""

    def __init__(self, job: Job, figures: Sequence[str], progress: Progress) -> None:
        outdir, run, updates_per_epoch = job.outdir, job.setup.run, job.updates_per_epoch
        self._outdir, self._progress, self._updates_per_epoch = outdir, progress, updates_per_epoch
        # The manager runs the log once an entry; the trainer decides when to stop.
        self._manager = ExtensionsManager(
            {},
            {},
            run.epochs,
            iters_per_epoch=updates_per_epoch,
            out_dir=str(outdir),
            stop_trigger=lambda _: False,
        )
        log = extensions.LogReport(
            trigger=lambda _: True,
            postprocess=lambda row: row.update(progress.log[-1]),  # type: ignore[attr-defined]
            writer=_write_atomically,
        )
        log.load_state_dict({"_log": json.dumps(progress.log), "_summary": {}, "_trigger": {}})
        self._manager.extend(log)
        self._console = Console(figures, run.epochs, updates_per_epoch)
        # Events from beyond the snapshot belong to updates that will be done again.
        board_dir = run.tensorboard_dir or outdir / "tensorboard"
        self._board = SummaryWriter(str(board_dir), purge_step=progress.iteration + 1)

    def show_progress(self) -> None:
        self._console.show_progress(self._progress.iteration)

    def show_last_entry(self) -> None:
        with self._manager.run_iteration():
            pass
        entry = self._progress.log[-1]
        self._console.show_entry(entry)
        for name in entry.keys() - {"epoch", "iteration", "elapsed_time"}:
            self._board.add_scalar(name, entry[name], entry["iteration"])

    def plot(self, attention: Mapping[str, np.ndarray]) -> None:
        logged = curves(self._progress.log, self._updates_per_epoch)
        for title in _PLOTS:
            if lines := {k: v for k, v in logged.items() if figure_name(k).startswith(title)}:
                figure = draw(lines, "epoch", inches=(8, 4.8))
                figure.axes[0].legend()
                with atomic_path(self._outdir / f"{title}.png") as partial:
                    figure.savefig(partial, format="png")
        for utterance, weights in attention.items():
            name = f"{quote(utterance, safe='')[:200]}.ep.{self._progress.epoch}.png"
            # Tokens run down and frames across, enlarged to about 400 pixels each way.
            zoom = np.ones([max(1, 400 // size) for size in weights.shape])
            with atomic_path(self._outdir / "att_ws" / name) as partial:
                imsave(partial, np.kron(weights, zoom), format="png")

    def close(self) -> None:
        self._console.clear()
        self._board.close()
