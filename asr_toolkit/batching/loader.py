"""Reading features ahead of their use, in one thread: no processes and no shared memory."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from asr_toolkit.errors import UserError, errors_of
from asr_toolkit.features.stores import FeatureReader, read_samples

_AHEAD = 3
_TICK_SECONDS = 0.25


class Loader:
    """A read that fails or hangs becomes an error that names the utterance."""

    def __init__(self, timeout: float = 120.0) -> None:
        self._reader = FeatureReader()
        self._timeout = timeout
        self._reading = "the first utterance"

    def read(self, name: str, filetype: str, location: str, shape: tuple[int, int]) -> np.ndarray:
        if not all(shape):
            return np.zeros(shape, np.float32)
        features = self._read(self._reader.read, name, filetype, location)
        if features.shape != shape:
            raise UserError(
                f"utterance {name}: {location} has shape {list(features.shape)}, but the manifest "
                f"says {list(shape)}. Make the manifest again."
            )
        return features

    def read_samples(self, name: str, filetype: str, location: str) -> np.ndarray:
        """Mono float32 from -1 to 1, of which `read` gives the `fbank`. Needs `sound`."""
        return self._read(read_samples, name, filetype, location)

    def _read(
        self, read: Callable[[str, str], np.ndarray], name: str, filetype: str, location: str
    ) -> np.ndarray:
        self._reading = f"utterance {name} from {location}"
        with errors_of(f"utterance {name}"):
            return read(location, filetype)

    def prefetch[Task, Loaded](
        self, load: Callable[[Task], Loaded], tasks: Iterable[Task]
    ) -> Iterator[Loaded]:
        """`map(load, tasks)`, a few items ahead. `load` reads through this loader."""
        ready: queue.Queue[tuple[Loaded] | Exception | None] = queue.Queue()
        room, abandoned = threading.Semaphore(_AHEAD), threading.Event()

        def work() -> None:
            try:
                for task in tasks:
                    room.acquire()
                    if abandoned.is_set():
                        return
                    ready.put((load(task),))
                ready.put(None)
            except Exception as error:
                ready.put(error)

        # A daemon, unlike an executor's thread, can't keep the process alive when it hangs.
        threading.Thread(target=work, name="loader", daemon=True).start()
        try:
            while (item := self._wait(ready)) is not None:
                if isinstance(item, Exception):
                    raise item
                room.release()
                yield item[0]
        finally:
            abandoned.set()
            room.release()

    def _wait[Loaded](self, ready: queue.Queue[Loaded]) -> Loaded:
        # Counts ticks and not the clock, which runs on while a scheduler suspends the job.
        watched, ticks = self._reading, 0
        while ticks * _TICK_SECONDS < self._timeout:
            try:
                return ready.get(timeout=_TICK_SECONDS)
            except queue.Empty:
                watched, ticks = self._reading, ticks + 1 if self._reading is watched else 0
        raise UserError(
            f"reading {watched} has hung for {self._timeout:g} s. Check that its disk answers."
        )
