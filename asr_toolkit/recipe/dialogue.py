"""The planner's talk with utils/stages.sh: a line names a kind of step; the reply is shell code."""

import os
import shlex
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

from asr_toolkit.recipe.planner import Planner
from asr_toolkit.recipe.steps import Variables


def serve(planner: Planner, questions: Iterable[str], replies: BinaryIO) -> None:
    """Reply with a step's variables, or with nothing when no step of that kind is left."""
    answers: dict[str, Iterator[Variables]] = {}
    for kind in map(str.strip, questions):
        if kind not in answers:
            answers[kind] = planner.kinds[kind]()
        if (variables := next(answers[kind], None)) is None:
            del answers[kind]
        replies.write(os.fsencode(assignments(variables) if variables else "") + b"\0")
        replies.flush()


def assignments(variables: Variables) -> str:
    lines = [f"{name}={_quoted(value)}" for name, value in variables.items()]
    # A runner replaces the array's variable wherever it stands, even in a tag or a set's name.
    job = "JOB"
    while any(job in line for line in lines):
        job += "_"
    return "\n".join([*lines, f"job={job}"])


def _quoted(value: Any) -> str:
    return (
        f"({shlex.join(map(str, value))})" if isinstance(value, list) else shlex.quote(str(value))
    )
