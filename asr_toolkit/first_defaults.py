"""Each setting's default in the release that brought it. These values never change.

Fingerprints hold only what differs from them, and a stored record that lacks a setting was made
with its first default. So a new setting renames nothing, and a changed default never passes for
the old one.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from asr_toolkit.files import read_json
from asr_toolkit.options import values_of

FIRST_DEFAULTS: dict[str, dict[str, Any]] = read_json(Path(__file__).with_suffix(".json"))


def departures(*groups: Any) -> dict[str, Any]:
    """The fields of settings dataclasses that differ from their first defaults."""
    found: dict[str, Any] = {}
    for group in groups:
        # A setting of the user's own part has none, and always counts: they may edit its default.
        first = values_of(type(group)()) | FIRST_DEFAULTS[type(group).__name__]
        found |= {
            k: value for k, value in values_of(group).items() if (k, value) not in first.items()
        }
    return found


def changes(stored: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, Any]:
    """The stored value of each setting that is now different."""
    then = {name: value for group in FIRST_DEFAULTS.values() for name, value in group.items()}
    then |= stored
    return {name: then[name] for name, value in now.items() if then.get(name, value) != value}
