"""Signals that ask for a snapshot and a stop."""

import atexit
import signal
from types import FrameType

from asr_toolkit.errors import EXIT_RESUBMIT

# Schedulers warn of a time limit with USR1 or USR2, and end a job with TERM.
STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGINT)
EXIT_INTERRUPTED = 130


class StopRequest:
    """Notes a signal, so that training can stop between two updates."""

    def __init__(self) -> None:
        self.received = False
        self.exit_status = EXIT_RESUBMIT
        for number in STOP_SIGNALS:
            signal.signal(number, self._note)
            # Python drops its handlers as it exits, when a repeated signal would change the status.
            atexit.register(signal.signal, number, signal.SIG_IGN)
        # The launcher blocks them while a worker starts, so that none arrives before this.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def _note(self, number: int, _frame: FrameType | None) -> None:
        self.received = True
        if number == signal.SIGINT:
            self.exit_status = EXIT_INTERRUPTED
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C doesn't wait
