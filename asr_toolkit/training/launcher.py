"""Starting this machine's workers, and ending them all when one fails. No torch."""

import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence

from asr_toolkit.errors import EXIT_RESUBMIT
from asr_toolkit.training.placement import EXIT_PEER_FAILED, SCRATCH_VARIABLE, Placement
from asr_toolkit.training.signals import EXIT_INTERRUPTED, STOP_SIGNALS, StopRequest

logger = logging.getLogger(__name__)

_ORDERLY = (None, 0, EXIT_RESUBMIT, EXIT_INTERRUPTED)
# Seconds that the others get to end by themselves, and to tell the cause if none has yet.
_GRACE, _GRACE_FOR_CAUSE = 2.0, 30.0


def run_workers(argv: Sequence[str], placement: Placement, stop: StopRequest) -> int:
    """Run `asrtk argv` once for each worker, and return the exit status of the whole."""
    workers: dict[int, subprocess.Popen[bytes]] = {}
    with tempfile.TemporaryDirectory(prefix="asrtk-") as scratch:
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
            for local_rank in range(placement.to_start):
                workers[placement.rank + local_rank] = subprocess.Popen(
                    [sys.executable, "-m", "asr_toolkit", *argv],
                    env=_environment(placement, local_rank, scratch),
                    stdin=subprocess.PIPE,  # see end_with_launcher
                )
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
            return _supervise(workers, stop)
        finally:
            for worker in workers.values():
                worker.kill()
                worker.communicate()


def end_with_launcher() -> None:
    """In a worker: exit when the launcher's pipe closes, which even its SIGKILL does."""

    def wait() -> None:
        os.read(0, 1)
        os._exit(EXIT_PEER_FAILED)

    threading.Thread(target=wait, name="launcher-watch", daemon=True).start()


def _environment(placement: Placement, local_rank: int, scratch: str) -> dict[str, str]:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    threads = str(max(1, (int(allowed) if allowed.isdecimal() else cores) // placement.to_start))
    return os.environ | {
        "RANK": str(placement.rank + local_rank),
        "WORLD_SIZE": str(placement.size),
        "LOCAL_RANK": str(local_rank),
        "LOCAL_WORLD_SIZE": str(placement.to_start),
        "OMP_NUM_THREADS": threads,
        "MKL_NUM_THREADS": threads,
        # A file, since torch's TCP store would listen on every interface.
        "ASRTK_RENDEZVOUS": placement.rendezvous or f"file://{scratch}/rendezvous",
        SCRATCH_VARIABLE: scratch,
    }


def _supervise(workers: dict[int, subprocess.Popen[bytes]], stop: StopRequest) -> int:
    forwarded, deadline = False, float("inf")
    while True:
        statuses = {rank: worker.poll() for rank, worker in workers.items()}
        failed = {rank: status for rank, status in statuses.items() if status not in _ORDERLY}
        causes = {rank: status for rank, status in failed.items() if status != EXIT_PEER_FAILED}
        if failed:
            deadline = min(deadline, time.monotonic() + (_GRACE if causes else _GRACE_FOR_CAUSE))
        if None not in statuses.values() or time.monotonic() > deadline:
            break
        if stop.received and not forwarded:
            forwarded = True
            for worker in workers.values():
                worker.terminate()
        time.sleep(0.05)
    for rank, status in causes.items():
        if status and status < 0:
            logger.error(
                f"asrtk: error: worker {rank} (pid {workers[rank].pid}) was killed by "
                f"{signal.Signals(-status).name}, so all have stopped. "
                "The same command continues from the last snapshot."
            )
        else:
            logger.error(f"asrtk: worker {rank} ended with status {status}, so all have stopped.")
    if failed:
        return 1
    return stop.exit_status if any(statuses.values()) else 0
