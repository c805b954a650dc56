"""The page's learning curves: a chart for each figure in the training log."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from asr_toolkit.errors import UserError
from asr_toolkit.files import read_json
from asr_toolkit.training.curves import SETS, Entry, curves, draw, figure_name, is_number

_TITLES = {
    "loss": "Loss",
    "loss_ctc": "CTC loss",
    "loss_att": "Attention loss",
    "loss_trans": "Transducer loss",
    "acc": "Decoder accuracy, %",
    "cer_ctc": "CTC token errors, %",
}
_SHARES = ("acc", "cer_ctc")
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


@dataclass(frozen=True)
class Chart:
    title: str
    svg: str
    last: dict[str, float]  # the final value for training and for validation


def read_log(path: Path) -> list[Entry]:
    """Nothing, for a model that was not trained here."""
    log = read_json(path) if path.exists() else []
    if not isinstance(log, list) or not all(
        isinstance(entry, dict) and is_number(entry.get("epoch"), entry.get("iteration"))
        for entry in log
    ):
        raise UserError(f"{path}: not a log of `asrtk train`. Move it away to report without it.")
    return log


def charts(log: Sequence[Entry]) -> Iterator[Chart]:
    # An entry's epoch counts those that are finished, so the ratio is least at an epoch's end.
    updates_per_epoch = min((e["iteration"] / e["epoch"] for e in log if e["epoch"]), default=0)
    logged = curves(log, updates_per_epoch or 1)
    for name in dict.fromkeys([*_TITLES, *map(figure_name, logged)]):
        keys = {line: prefix + name for line, prefix in SETS.items() if prefix + name in logged}
        if not keys:
            continue
        import matplotlib

        lines = {key: logged[key] * (1, 100 if name in _SHARES else 1) for key in keys.values()}
        figure = draw(lines, "epoch" if updates_per_epoch else "update", inches=(4, 2.3))
        # Text stays text, so that the page's style reaches it.
        with matplotlib.rc_context({"svg.fonttype": "none"}), io.StringIO() as file:
            figure.savefig(file, format="svg", transparent=True, metadata=_NO_METADATA)
            svg = file.getvalue()
        last = {line: lines[key][-1, 1] for line, key in keys.items()}
        yield Chart(_TITLES.get(name, name), svg[svg.index("<svg") :], last)
