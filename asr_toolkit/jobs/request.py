"""The runners' command line, which is Kaldi's: `[options] [JOB=1:N] LOG COMMAND...`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from asr_toolkit.errors import UserError

MAX_JOBS = 100_000

_RANGE = re.compile(r"([A-Za-z_]\w*)=([0-9]{1,18})(?::([0-9]{1,18}))?")
_SWITCHES = ("dry_run", "skip_done", "follow")
_LEAST = {  # the options that take a whole number, and their smallest values
    "gpu": 0,
    "num_threads": 1,
    "num_nodes": 1,
    "max_jobs_run": 1,
    "max_resubmits": 0,
    "status_wait": 0,
}
# Schedulers' short options take one value, except these.
_SHORT_VALUES = {"-V": 0, "-cwd": 0, "-notify": 0, "-hard": 0, "-soft": 0, "-pe": 2}


@dataclass
class Request:
    log: str = ""
    command: list[str] = field(default_factory=list)
    variable: str = ""  # the JOB of JOB=1:N; empty without a range
    indices: range = range(1, 2)
    resources: dict[str, str] = field(default_factory=dict)  # long options, for the queue file
    native: list[str] = field(default_factory=list)  # short options, for the scheduler
    queue: str = ""
    config: str = ""
    max_resubmits: int = 20
    status_wait: int = 30
    dry_run: bool = False
    skip_done: bool = False
    follow: bool = False

    def count(self, resource: str, default: int) -> int:
        return int(self.resources.get(resource, default))

    def log_of(self, index: int) -> Path:
        return Path(self._fill(self.log, index))

    def command_of(self, index: int) -> list[str]:
        return [self._fill(word, index) for word in self.command]

    def _fill(self, text: str, index: int) -> str:
        return text.replace(self.variable, str(index)) if self.variable else text


def parse_options(argv: Sequence[str]) -> tuple[Request, list[str]]:
    """The options and range that `argv` starts with, and the words after them."""
    request, words = Request(), list(argv)
    while words:
        if words[0].startswith("--"):
            _take_long(request, words)
        elif words[0].startswith("-"):
            _take_short(request, words)
        elif not request.variable and re.fullmatch(r"[A-Za-z_]\w*=[^/.]*", words[0]):
            request.variable, request.indices = _parse_range(words.pop(0))
        else:
            break
    return request, words


def parse_request(argv: Sequence[str]) -> Request:
    request, words = parse_options(argv)
    if len(words) < 2 or not words[0]:
        raise UserError("expected [options] [JOB=1:N] LOG COMMAND... See --help.")
    request.log, *request.command = words
    if len(request.indices) > 1 and request.variable not in request.log:
        raise UserError(
            f"{len(request.indices)} jobs would share the log {request.log}. "
            f"Put {request.variable} in its name."
        )
    if len(request.indices) > 1 and request.follow:
        raise UserError("--follow relays one log, so it can't be used with several jobs.")
    return request


def _parse_range(word: str) -> tuple[str, range]:
    match = _RANGE.fullmatch(word)
    if not match or int(match[3] or match[2]) < int(match[2]):
        raise UserError(f"{word} is not a range of jobs. Write it as JOB=1:10.")
    indices = range(int(match[2]), int(match[3] or match[2]) + 1)
    if len(indices) > MAX_JOBS:
        raise UserError(f"{word} is more than {MAX_JOBS} jobs. Give each job more of the work.")
    return match[1], indices


def _take_values(flag: str, words: list[str], count: int) -> list[str]:
    values = words[:count]
    if len(values) < count or any(value.startswith("--") for value in values):
        raise UserError(f"{flag} needs a value.")
    del words[:count]
    return values


def _take_long(request: Request, words: list[str]) -> None:
    flag, equals, value = words.pop(0).partition("=")
    name = flag[2:].replace("-", "_")
    if name in _SWITCHES:
        if equals:
            raise UserError(f"{flag} takes no value.")
        setattr(request, name, True)
        return
    if not equals:
        [value] = _take_values(flag, words, 1)
    if name in _LEAST and not (re.fullmatch("[0-9]{1,9}", value) and int(value) >= _LEAST[name]):
        raise UserError(f"{flag} must be a whole number, {_LEAST[name]} or more, not {value!r}.")
    if name == "config":
        request.config = value
    elif name in ("max_resubmits", "status_wait"):
        setattr(request, name, int(value))
    else:
        request.resources[name] = value


def _take_short(request: Request, words: list[str]) -> None:
    flag = words.pop(0)
    values = _take_values(flag, words, _SHORT_VALUES.get(flag, 1))
    if flag == "-q":
        request.queue = values[0]
    else:
        request.native += [flag, *values]
