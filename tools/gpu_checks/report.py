"""One Markdown file, written again after each check so that a lost machine loses little."""

import textwrap
from datetime import UTC, datetime
from pathlib import Path

from gpu_checks.running import Outcome

_MOST_CHARACTERS = 50_000  # of a check's output; its end is kept


class Report:
    def __init__(self, path: Path, device: str, names: list[str]) -> None:
        self.names, self._path = list(dict.fromkeys(names)), path
        title = "GPU check" if device == "cuda" else "GPU check, rehearsed on a CPU"
        self._title = f"# {title}, {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
        self._outcomes: dict[str, Outcome] = {}
        self._write()

    @property
    def has_passed(self) -> bool:
        return self._passes == len(self.names)

    @property
    def verdict(self) -> str:
        return f"{self._passes} of {len(self.names)} checks passed."

    @property
    def _passes(self) -> int:
        return sum(not outcome.fault for outcome in self._outcomes.values())

    def add(self, outcome: Outcome) -> None:
        self._outcomes[outcome.name] = outcome
        self._write()
        print(f"{outcome.name}: {_result(outcome)}, in {outcome.seconds:.0f} s", flush=True)

    def _write(self) -> None:
        rows, sections = ["| Check | Result | Seconds |", "|---|---|---|"], []
        for name in self.names:
            if outcome := self._outcomes.get(name):
                rows.append(f"| {name} | {_result(outcome)} | {outcome.seconds:.0f} |")
                output = outcome.output[-_MOST_CHARACTERS:].rstrip()
                sections += [f"## {name}", textwrap.indent(output, "    ")]
            else:
                rows.append(f"| {name} | not finished | |")
        self._path.parent.mkdir(parents=True, exist_ok=True)
        partial = self._path.with_name(f".{self._path.name}.partial")
        text = "\n\n".join([self._title, self.verdict, "\n".join(rows), *sections])
        partial.write_text(text + "\n", encoding="utf-8")
        partial.replace(self._path)


def _result(outcome: Outcome) -> str:
    return f"FAILED ({outcome.fault})" if outcome.fault else "passed"
