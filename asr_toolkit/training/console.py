"""What a person watches during training: a table of 100 columns at most, and the progress."""

import shutil
import sys
import time
from collections.abc import Mapping, Sequence

SECONDS_BETWEEN_LINES_IN_A_LOG = 10.0
_SECONDS_BETWEEN_REDRAWS = 0.5
_ROWS_BETWEEN_HEADINGS = 40
_BAR, _CELL = 20, 7  # characters
_SETS = {"main/": "training", "validation/main/": "validation"}
_HEADINGS = {"acc": "acc%", "cer_ctc": "cer%", "perplexity": "ppl"}


class Console:
    def __init__(self, figures: Sequence[str], epochs: int, updates_per_epoch: int) -> None:
        # The loss of a model's only head is the whole loss.
        heads = [name for name in figures if name.startswith("loss_")]
        self._figures = [name for name in figures if [name] != heads]
        self._epochs, self._updates_per_epoch = epochs, updates_per_epoch
        self._on_terminal = sys.stdout.isatty()
        self._pause = (
            _SECONDS_BETWEEN_REDRAWS if self._on_terminal else SECONDS_BETWEEN_LINES_IN_A_LOG
        )
        self._rows = 0
        self._first: tuple[int, float] | None = None  # this start's first update, and its end
        self._next_time = 0.0

    def show_entry(self, entry: Mapping[str, float]) -> None:
        """A row for an entry of the `log`."""
        self.clear()
        if not self._rows % _ROWS_BETWEEN_HEADINGS:
            headings = _cells([_heading(name) for name in self._figures])
            print(_row("", "", "", [title.center(len(headings)) for title in _SETS.values()]))
            print(_row("epoch", "update", "time", [headings] * len(_SETS)))
        self._rows += 1
        groups = [
            _cells([_number(name, entry.get(prefix + name)) for name in self._figures])
            for prefix in _SETS
        ]
        update = int(entry["iteration"])
        print(_row(self._epoch(update), update, _clock(entry["elapsed_time"]), groups), flush=True)

    def show_progress(self, update: int) -> None:
        """Redrawn in place on a terminal. A log gets lines, of which the runners show the last."""
        now = time.monotonic()
        if self._first is None:  # it includes warming up, so it says nothing of the speed
            self._first = update, now
            return
        if now < self._next_time:
            return
        self._next_time = now + self._pause
        total, (first, since) = self._epochs * self._updates_per_epoch, self._first
        left = (total - update) * (now - since) / (update - first)
        line = (
            f"[{'#' * (_BAR * update // total):.<{_BAR}}] {100 * update // total}%, "
            f"epoch {self._epoch(update)}/{self._epochs}, update {update}/{total}, "
            f"{_clock(left)} left"
        )
        if self._on_terminal:
            print(f"\r{line[: shutil.get_terminal_size().columns - 1]}\033[K", end="\r", flush=True)
        else:
            print(f"progress: {line}", flush=True)

    def clear(self) -> None:
        if self._on_terminal:
            print("\033[K", end="", flush=True)

    def _epoch(self, update: int) -> int:
        """The one that this update belongs to, counted from 1."""
        return -(-update // self._updates_per_epoch)


def _heading(name: str) -> str:
    return _HEADINGS.get(name) or name.removeprefix("loss_")[: _CELL - 1]


def _row(epoch: object, update: object, clock: str, groups: Sequence[str]) -> str:
    return " |".join([f"{epoch:>5}{update:>9}{clock:>10}", *groups]).rstrip(" |")


def _cells(texts: Sequence[str]) -> str:
    return "".join(text.rjust(_CELL) for text in texts)


def _number(name: str, value: float | None) -> str:
    """With as many decimals as fit, up to three, or one for a percentage."""
    if value is None:
        return ""
    value, most = (100 * value, 1) if _heading(name).endswith("%") else (value, 3)
    texts = (f"{value:.{decimals}f}" for decimals in range(most, -1, -1))
    return next((text for text in texts if len(text) < _CELL), f"{value:.0e}")


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
