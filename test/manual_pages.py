"""The README and docs/, as prose, blocks of code and shell commands."""

import re
import shlex
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
reference = SimpleNamespace(**run_path(str(ROOT / "tools/option_reference.py")))
parsers = cache(reference.parsers)

_BLOCK = re.compile(
    r"^```(?P<language>\w*)\n(?P<fenced>.*?)^```$|(?<=\n\n)(?P<indented>(?: {4}[^\n]*\n)+)",
    re.MULTILINE | re.DOTALL,
)


@dataclass
class Block:
    language: str
    code: str

    @property
    def file(self):
        """The file that this block is, if its first line is a comment that names one."""
        name = re.match(r"# (\S+\.\w+)\n", self.code)
        return name and name[1]

    @property
    def commands(self):
        """One a line or `&&`, without comments. A console's output is left out."""
        if self.file or self.language not in ("sh", "console"):
            return []
        lines = re.sub(r"\\\n\s*", "", self.code).splitlines()
        if self.language == "console":
            lines = [line[2:] for line in lines if line.startswith("$ ")]
        parts = (part for line in lines for part in re.sub(r"(^|\s)#.*", "", line).split(" && "))
        return [part.strip() for part in parts if part.strip()]


def blocks(page):
    return [
        Block(
            "sh" if found["indented"] else found["language"], found["indented"] or found["fenced"]
        )
        for found in _BLOCK.finditer(page.read_text("utf-8"))
    ]


def prose(page):
    return _BLOCK.sub("", page.read_text("utf-8"))


def parser_of(command):
    """The parser of an `asrtk` command, and the words for it."""
    words = shlex.split(command)
    size = 3 if words[1] == "data" else 2
    return parsers()[" ".join(words[:size])], words[size:]
