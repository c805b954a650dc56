"""A data directory's `key value` files, read so that every fault can be named by its line."""

from dataclasses import dataclass, field
from pathlib import Path

from asr_toolkit.corpus.faults import Fault
from asr_toolkit.text.tables import read_rows


@dataclass
class Table:
    """A file's values by key, and the line that each came from."""

    path: Path
    values: dict[str, str] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    ambiguous: set[str] = field(default_factory=set)  # keys repeated with different values

    def where(self, key: str) -> str:
        return f"{self.path}:{self.lines[key]}"


def scan_table(path: Path, faults: list[Fault]) -> Table:
    """Read a table in any order, adding repeated keys to `faults`."""
    table = Table(path)
    for number, key, value in read_rows(path):
        if key not in table.values:
            table.values[key], table.lines[key] = value, number
            continue
        message = f"duplicate key {key}, on lines {table.lines[key]} and {number}. Keep one."
        faults.append(Fault(f"{path}:{number}", message))
        if value != table.values[key]:
            table.ambiguous.add(key)
    return table
