"""The group of workers. Nothing else calls torch.distributed."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NoReturn

import torch
import torch.distributed as dist
from torch import Tensor

from asr_toolkit.errors import UserError
from asr_toolkit.models.runtime import require_gpus
from asr_toolkit.training.doctor import diagnosing
from asr_toolkit.training.placement import EXIT_PEER_FAILED, Placement, started_by_launcher
from asr_toolkit.training.settings import RunSettings
from asr_toolkit.training.watchdog import Watchdog

CPU_REMEDY = "Lower --ngpu, or add --device cpu to run the workers on CPU cores."


class Workers:
    def __init__(self, placement: Placement, run: RunSettings, watchdog: Watchdog) -> None:
        self.rank, self.size, self.is_leader = placement.rank, placement.size, placement.is_leader
        self.watchdog = watchdog
        self.device = _choose_device(placement, run)
        self._connected = placement.rendezvous is not None
        if placement.rendezvous is None:
            return
        if placement.machines == 1:
            loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
            os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
        # The watchdog names a stuck worker well before this; it is the last resort.
        timeout = timedelta(seconds=2 * run.worker_timeout + 600)
        # A store object, since a path with ? or # doesn't survive being a URL.
        path = placement.rendezvous.removeprefix("file://")
        store = dist.FileStore(path, self.size) if path != placement.rendezvous else None
        backend = run.dist_backend if run.uses_gpus else "gloo"
        try:
            dist.init_process_group(
                backend, store=store, rank=self.rank, world_size=self.size, timeout=timeout
            )
        except (RuntimeError, ValueError) as error:
            raise UserError(
                f"worker {self.rank} can't join the others: {_cause(error)}. "
                "Check MASTER_ADDR and MASTER_PORT."
            ) from None

    def close(self) -> None:
        if self._connected:
            dist.destroy_process_group()

    def add_up(self, *tensors: Tensor) -> None:
        """Replace each tensor by its sum over all workers."""
        if self._connected:
            with self._together():
                for tensor in tensors:
                    dist.all_reduce(tensor)

    def copy_from_leader(self, module: torch.nn.Module) -> None:
        if self._connected:
            with self._together():
                for tensor in module.state_dict().values():
                    dist.broadcast(tensor, 0)

    def leaders[Value](self, value: Value) -> Value:
        """The value that the leader passed."""
        holder = [value]
        if self._connected:
            with self._together():
                dist.broadcast_object_list(holder, 0)
        return holder[0]

    def fail_together(self, message: str) -> NoReturn:
        """For a fault that every worker finds at the same step, so that it is told once."""
        raise UserError(message) if self.is_leader else SystemExit(EXIT_PEER_FAILED)

    @contextmanager
    def _together(self) -> Iterator[None]:
        try:
            with self.watchdog.waiting():
                yield
                if self.device.type == "cuda":  # so that the waiting is done here
                    torch.cuda.synchronize()
        except RuntimeError as error:
            logging.getLogger(__name__).error(
                f"Worker {self.rank} lost the others: {_cause(error)}."
            )
            raise SystemExit(EXIT_PEER_FAILED) from None


def _cause(error: Exception) -> str:
    """The telling part of torch's message. NCCL puts it last, and gloo after a source line."""
    text = str(error).rpartition("Last error:")[2].strip().partition("\n")[0]
    return text.rpartition("] ")[2].partition(". This is typically")[0].rstrip(".")


def _choose_device(placement: Placement, run: RunSettings) -> torch.device:
    if not run.uses_gpus:
        return torch.device("cpu")
    # NCCL needs a GPU a worker, but srun may show each task its own GPU alone.
    shares_gpus = run.dist_backend == "gloo" and not started_by_launcher()
    try:
        require_gpus(1 if shares_gpus else int(os.environ.get("LOCAL_WORLD_SIZE", 1)), CPU_REMEDY)
    except UserError:
        if placement.local_rank:
            raise SystemExit(EXIT_PEER_FAILED) from None
        raise
    device = torch.device("cuda", placement.local_rank % torch.cuda.device_count())
    with diagnosing("starting CUDA", device):
        torch.cuda.set_device(device)
    return device
