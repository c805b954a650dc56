"""Whole tasks on separate cores, which scales better than sharing out each small operation."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache, partial
from typing import Any

import torch
from threadpoolctl import ThreadpoolController


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "kernels")


os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of the threads


class _OneBlasThread:
    """Numpy's limit is the whole process's, so the first caller sets it and the last lifts it."""

    def __init__(self) -> None:
        self._blas = ThreadpoolController().select(internal_api="openblas")
        self._lock, self._callers = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limit = self._blas.limit(limits=1)
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()


def _start[Result](pool: ThreadPoolExecutor, task: Callable[[], Result]) -> Future[Result]:
    try:
        return pool.submit(task)
    except RuntimeError as error:  # pools close when the main thread ends, though others go on
        if "cannot schedule" not in str(error):
            raise
        done: Future[Result] = Future()
        done.set_result(task())
        return done


def map_on_cores[Result](task: Callable[..., Result], *arguments: Iterable[Any]) -> list[Result]:
    """`map`, on as many threads as torch uses. Tasks compute with numpy and kernels alone."""
    calls, threads = list(zip(*arguments, strict=True)), torch.get_num_threads()
    if threads == 1 or len(calls) == 1:
        return [task(*call) for call in calls]
    futures = [_start(_pool(threads), partial(task, *call)) for call in calls]
    wait(futures)  # so that none is still running when another's error is raised
    return [future.result() for future in futures]
