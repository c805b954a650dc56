"""The waiting loop of every runner: submit, watch, submit again what asks for it, and report."""

import signal
import time
from contextlib import suppress

from asr_toolkit.errors import UserError, some_of
from asr_toolkit.jobs import logs, processes
from asr_toolkit.jobs.backend import Backend, Phase, State
from asr_toolkit.jobs.display import Display
from asr_toolkit.jobs.request import Request

_LINES_SHOWN = 20


def drive(name: str, request: Request, backend: Backend) -> int:
    """Run the jobs to their end. Returns the exit status, or -N when signal N stopped them."""
    todo = [
        index
        for index in request.indices
        if not (request.skip_done and logs.final_status(request.log_of(index)) == 0)
    ]
    if not todo:
        return 0
    if request.dry_run:
        print(backend.describe(todo))
        return 0
    _empty_old_logs(request, todo)
    only_log = request.log_of(todo[0]) if len(request.indices) == 1 else None
    display = Display(name, only_log, request.follow)
    states = dict.fromkeys(request.indices, State(Phase.DONE))
    stops = processes.catch(signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    try:
        for attempt in range(request.max_resubmits + 1):
            if attempt:
                display.say(
                    f"submitting {len(todo)} job(s) again to continue from saved work "
                    f"({attempt} of at most {request.max_resubmits} times)"
                )
            backend.submit(todo)
            _wait(backend, states, display, stops)
            todo = [index for index in todo if states[index].phase is Phase.SAVED]
            if stops or not todo:
                break
    finally:
        with suppress(OSError):  # The terminal may be gone, and the jobs must stop all the same.
            display.clear()
            if stops:
                display.say("interrupted; stopping the jobs")
        # Only a second Ctrl-C hurries: a wrapper script may pass the first on as TERM.
        backend.stop(in_a_hurry=lambda: stops.count(signal.SIGINT) > 1)
    if stops:
        return -stops[0]
    failed = {index: state for index, state in states.items() if state.phase is not Phase.DONE}
    if failed:
        display.say(_failure_report(request, failed))
    return 1 if failed else 0


def _empty_old_logs(request: Request, indices: list[int]) -> None:
    """Jobs only append, so that a resubmitted or requeued one keeps what it wrote before."""
    for log in map(request.log_of, indices):
        log.parent.mkdir(parents=True, exist_ok=True)
        if log.is_dir():
            raise UserError(f"the log {log} is a folder. Name a file.")
        if log.is_file():
            log.write_bytes(b"")


def _wait(backend: Backend, states: dict[int, State], display: Display, stops: list[int]) -> None:
    start = time.monotonic()
    while not stops:
        states.update(backend.poll())
        display.update(states.values())
        if all(state.has_ended for state in states.values()):
            return
        time.sleep(min(0.1, 0.005 + (time.monotonic() - start) / 20))


def _failure_report(request: Request, failed: dict[int, State]) -> str:
    index, state = next(iter(failed.items()))
    reason = state.reason
    if state.phase is Phase.SAVED:
        reason = (
            f"not finished after {request.max_resubmits} resubmission(s). Its work is saved: "
            "run it again, or raise --time or --max-resubmits"
        )
    lines = [f"the job failed: {reason}"]
    if len(request.indices) > 1:
        which = f"{request.variable}={some_of([str(index) for index in failed])}"
        lines = [f"{len(failed)} of {len(request.indices)} jobs failed ({which})"]
        lines.append(f"{request.variable}={index}: {reason}")
    log = request.log_of(index)
    lines.append(f"The log is {log}, which ends:")
    return "\n".join(lines + [f"    {line}" for line in logs.tail(log, _LINES_SHOWN)])
