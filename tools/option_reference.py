"""Write docs/options.md from the parsers behind each `--help`. `make options` runs this."""

import argparse
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from unittest.mock import patch

from asr_toolkit import cli, espnet_flags
from asr_toolkit.cli.data import ACTIONS
from asr_toolkit.files import write_text
from asr_toolkit.options import Number, Parser, boolean, flag
from asr_toolkit.recipe.flags import parse_flags

PAGE = Path(__file__).resolve().parents[1] / "docs/options.md"
_INTRODUCTION = """\
# Options

<!-- `make options` writes this page from the code. -->

Write `--name value` or `--name=value`; hyphens equal underscores. A true-or-false option alone
means true. The defaults are the code's: a recipe's `conf/*.yaml` override them. The runners'
options are under [Clusters](clusters.md#the-runners)."""
_UNUSED = {
    "train": espnet_flags.TRAINING_FLAGS,
    "lm-train": espnet_flags.LM_FLAGS,
    "recog": espnet_flags.DECODING_FLAGS,
}

Row = tuple[str, ...]


@dataclass
class Group:
    title: str
    description: str
    rows: list[Row]
    commands: list[str]


def parsers() -> dict[str, Parser]:
    """Each command's parser, by the words that start it."""
    names = []
    for name in cli.COMMANDS:
        names += [f"data {action}" for action in ACTIONS] if name == "data" else [name]
    found = {"run.sh": _asked_for_help(partial(parse_flags, ["--help"], [], Path()))}
    for name in names:
        found[f"asrtk {name}"] = _asked_for_help(partial(cli.main, [*name.split(), "--help"]))
    return found


def _asked_for_help(command: Callable[[], object]) -> Parser:
    with patch.object(Parser, "print_help", autospec=True) as print_help, suppress(SystemExit):
        command()
    return print_help.call_args.args[0]


def anchor(heading: str) -> str:
    """The fragment that GitHub gives a heading."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def _prose(text: str) -> str:
    """Help text as Markdown on one line: flags become code, and other marks stay as they are."""
    parts = re.split(r"(`.*?`|(?<![\w-])--\w[\w-]*)", " ".join(text.replace("%%", "%").split()))
    parts[::2] = [re.sub(r"[<*]|(?<!\w)_|_(?!\w)", r"\\\g<0>", part) for part in parts[::2]]
    parts[1::2] = [f"`{part.strip('`')}`" for part in parts[1::2]]
    return "".join(parts)


def _values(action: argparse.Action) -> str:
    if action.choices:
        return ", ".join(f"`{choice}`" for choice in action.choices)
    if isinstance(action.type, Number):
        kind = "integer" if action.type.kind is int else "number"
        return ", ".join(filter(None, (kind, action.type.bounds)))
    if action.type is boolean:
        return "true or false"
    if action.nargs == 0 or not action.option_strings:
        return ""
    usual = {Path: "path", int: "integer"}.get(action.type, "text")
    return usual if action.metavar in (None, "FILE", "PATH", "STR") else f"`{action.metavar}`"


def _row(action: argparse.Action) -> Row:
    names = action.option_strings or [f"{action.metavar or action.dest.upper()}"]
    shown = ", ".join(f"`{name}{'...' * (action.nargs == '+')}`" for name in names)
    meaning, _, default = (action.help or "").partition(" (default: ")
    default = default.removesuffix(")")
    if action.type is boolean:
        default = default.lower()
    return (
        shown,
        _values(action),
        "required" if action.required else _prose(default),
        _prose(meaning),
    )


def _rows(*groups: argparse._ArgumentGroup) -> list[Row]:
    actions = (action for group in groups for action in group._group_actions)
    return [_row(a) for a in actions if a.dest != "help" and a.help != argparse.SUPPRESS]


def _table(rows: list[Row], header: Row = ("Option", "Takes", "Default", "Meaning")) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (header, *rows)]
    lines.insert(1, " | ".join(["---"] * len(header)))
    return "\n".join(f"| {line} |" for line in lines)


def _link_to_group(command: str, own: argparse._ArgumentGroup, groups: dict[str, Group]) -> str:
    """Adds the group to `groups`, by its heading, unless an earlier one has all of its rows."""
    title, rows = own.title or "", _rows(own)
    same = (name for name, g in groups.items() if g.title == title and {*rows} <= {*g.rows})
    if not (heading := next(same, "")):
        heading = title.partition(",")[0]
        heading += f" ({command.removeprefix('asrtk ')})" * (heading in groups)
        groups[heading] = Group(title, own.description or "", rows, [])
    groups[heading].commands.append(command)
    lacking = ", ".join(row[0] for row in groups[heading].rows if row not in rows)
    return f"[{heading}](#{anchor(heading)})" + f" (without {lacking})" * bool(lacking)


def _command(name: str, parser: Parser, groups: dict[str, Group]) -> Iterator[str]:
    yield f"### {name}"
    # That of run.sh describes one recipe's sets, and its epilog the flags that it forwards.
    summary = (parser.epilog or parser.description or "").rstrip(".")
    yield _prose(f"{summary[:1].upper()}{summary[1:]}.")
    positionals, optionals, *named = parser._action_groups
    if rows := _rows(positionals, optionals):
        yield _table(rows)
    for choice in parser._mutually_exclusive_groups:
        names = ", ".join(row[0] for row in _rows(choice))
        yield f"Give {'one' if choice.required else 'at most one'} of {names}."
    if links := [_link_to_group(name, group, groups) for group in named]:
        yield f"Settings: {'; '.join(links)}."


def _unused_flags() -> Iterator[str]:
    yield "## ESPnet's flags that have no effect"
    yield "They are accepted with a note, so that its configs load. So is `--backend pytorch`."
    takers: dict[tuple[str, str], list[str]] = {}
    for command, unused in _UNUSED.items():
        for name, reason in unused.items():
            takers.setdefault((name, reason), []).append(f"`{command}`")
    rows: list[Row] = [(f"`{flag(n)}`", ", ".join(by), why) for (n, why), by in takers.items()]
    yield _table(sorted(rows), ("Option", "Of", "Why"))


def page() -> str:
    groups: dict[str, Group] = {}
    commands = parsers()
    del commands["asrtk recipe"]  # only run.sh calls it
    blocks = [_INTRODUCTION, " · ".join(f"[{name}](#{anchor(name)})" for name in commands)]
    blocks += ["## Commands"]
    for name, parser in commands.items():
        blocks += _command(name, parser, groups)
    blocks += ["## Settings"]
    for heading, group in groups.items():
        about = f"{group.title}." * ("," in group.title)
        takers = ", ".join(f"`{command}`" for command in group.commands)
        blocks += [f"### {heading}", _prose(f"For {takers}. {about} {group.description}")]
        blocks += [_table(group.rows)]
    return "\n\n".join([*blocks, *_unused_flags()]) + "\n"


if __name__ == "__main__":
    write_text(PAGE, page())
