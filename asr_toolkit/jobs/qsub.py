"""What Grid Engine and PBS share: `qsub`, `qdel`, and a time limit that they don't warn of."""

import re
from collections.abc import Mapping, Sequence

from asr_toolkit.jobs.scheduler import Scheduler, ask, warning_margin


class Qsub(Scheduler):
    time_resource: str  # the last `-l NAME=[[H:]M:]S` of this name is the time limit

    def cancel(self, job: str) -> None:
        ask("qdel", job)

    def warn_after(self, words: Sequence[str]) -> float | None:
        limits = re.findall(rf"\b{self.time_resource}=([0-9:]+)", " ".join(words))
        if not limits:
            return None
        limit = sum(int(part or 0) * 60**at for at, part in enumerate(limits[-1].split(":")[::-1]))
        return limit - warning_margin(limit) if limit else None


def completed(words: list[str], defaults: Mapping[str, str], queue: str) -> list[str]:
    """`words` with the defaults that they lack, bash among them, and with `queue` if given."""
    defaults = {"-S": "/bin/bash", **defaults}
    command = words + [w for flag in defaults if flag not in words for w in (flag, defaults[flag])]
    # Grid Engine would take any of several -q.
    return [*without(command, "-q"), "-q", queue] if queue else command


def without(words: Sequence[str], flag: str) -> list[str]:
    """`words` less each `flag` and its value."""
    return [w for at, w in enumerate(words) if flag not in words[max(0, at - 1) : at + 1]]
