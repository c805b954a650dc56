"""Kaldi's queue files (conf/queue.conf and the like), which turn options into a submit command."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from asr_toolkit.errors import UserError, did_you_mean

# These ask for nothing, so a file need not describe them.
_NEUTRAL = {"gpu": "0", "num_threads": "1", "mem": "0"}
_RULE = re.compile(r"(option|default)\s+([^\s=]+)=(\S+)\s*(.*)")


@dataclass
class QueueFile:
    source: str
    command: list[str] = field(default_factory=list)
    options: dict[str, dict[str, list[str]]] = field(default_factory=dict)  # name, value, words
    defaults: dict[str, str] = field(default_factory=dict)

    def words_for(self, resources: Mapping[str, str]) -> list[str]:
        """The submit command's options for these resources."""
        wanted = {**self.defaults, **resources}
        # Sites put a time or a core count in their GPU rule. Schedulers keep the last one given,
        # so that rule goes first, where the user's own --time and --num-threads override it.
        names = sorted(wanted, key=lambda name: name != "gpu")
        return [word for name in names for word in self._expand(name, wanted[name])]

    def _expand(self, name: str, value: str) -> list[str]:
        rules = self.options.get(name, {})
        words = rules.get(value, rules.get("*"))
        if words is not None:
            return [word.replace("$0", value) for word in words]
        if _NEUTRAL.get(name) == value:
            return []
        if rules:
            raise UserError(
                f"{self.source} allows {_flag(name)} {' or '.join(rules)}, not {value}. "
                f"Use that, or add a line `option {name}={value} ...` to the file."
            )
        nearest = did_you_mean(_flag(name), map(_flag, self.options))
        raise UserError(
            f"{self.source} doesn't describe {_flag(name)}.{nearest} "
            f"To define it, put a line `option {name}=* ...` in the queue file."
        )


def parse_queue_file(source: str, lines: Iterable[tuple[int, str]]) -> QueueFile:
    parsed = QueueFile(source)
    for number, line in lines:
        text, where = line.partition("#")[0].strip(), f"{source}:{number}"
        rule = _RULE.fullmatch(text)
        if command := re.fullmatch(r"command\s+(.+)", text):
            parsed.command = _split(command[1], where)
        elif rule and rule[1] == "option":
            rules = parsed.options.setdefault(rule[2].replace("-", "_"), {})
            rules[rule[3]] = _split(rule[4], where)
        elif rule and not rule[4]:
            parsed.defaults[rule[2].replace("-", "_")] = rule[3]
        elif text:
            raise UserError(
                f"{where}: can't read {text[:80]!r}. A line is `command TEXT`, "
                "`option NAME=VALUE [TEXT]` or `default NAME=VALUE`."
            )
    if not parsed.command:
        raise UserError(f"{source} has no `command` line. Add one, such as `command qsub -V`.")
    return parsed


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _split(text: str, where: str) -> list[str]:
    """Words as a shell reads them: quotes and variables work, but nothing is run."""
    if "`" in text or "$(" in text:
        raise UserError(f"{where}: commands in a queue file aren't run. Use a variable, as $USER.")
    try:
        words = shlex.split(re.sub(r"\s", " ", text))
    except ValueError as error:
        raise UserError(f"{where}: {str(error).lower()}. Check the line's quotes.") from None
    return [os.path.expandvars(word) for word in words]
