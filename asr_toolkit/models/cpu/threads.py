"""Whole tasks on separate cores, which scales better than sharing out each small operation."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import Any, TypeVar

import torch
from threadpoolctl import ThreadpoolController

Result = TypeVar("Result")


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "kernels")


os.register_at_fork(after_in_child=_pool.cache_clear)  # a child has none of the threads


@cache
def numpy_blas() -> ThreadpoolController:
    return ThreadpoolController().select(internal_api="openblas")


def map_on_cores(task: Callable[..., Result], *arguments: Iterable[Any]) -> list[Result]:
    """`map`, on as many threads as torch uses. Tasks compute with numpy and kernels alone."""
    calls, threads = list(zip(*arguments, strict=True)), torch.get_num_threads()
    if threads == 1 or len(calls) == 1:
        return [task(*call) for call in calls]
    futures = [_pool(threads).submit(task, *call) for call in calls]
    wait(futures)  # so that none is still running when another's error is raised
    return [future.result() for future in futures]
