"""Joins a job's arguments into a line for bash, in which only shell operators are live."""

import re
import shlex
from collections.abc import Sequence

_SEPARATORS = {"|", "|&", "||", "&&", ";", "&"}
_BEFORE_COMMAND = {"!", "{", "if", "then", "elif", "else", "while", "until", "do", "time"}
_DUPLICATION = re.compile(r"[0-9]?[<>]&[0-9-]")
# A target has no angle bracket, so that symbols such as <unk> stay text.
_REDIRECT = re.compile(r"([0-9&]?>>?|<)((?:[^<>=\s][^<>]*)?)")
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*=)(.*)", re.DOTALL)


def command_line(words: Sequence[str]) -> str:
    """Pipes, redirects, lists and leading NAME=value work; all else arrives as it was given."""
    parts = []
    at_command, open_parentheses = True, 0
    for word in words:
        starts_command, at_command = at_command, False
        if word in _SEPARATORS or (starts_command and word in _BEFORE_COMMAND):
            at_command = True
        elif starts_command and word == "(":
            at_command, open_parentheses = True, open_parentheses + 1
        elif open_parentheses and word == ")":
            open_parentheses -= 1
        elif starts_command and (assignment := _ASSIGNMENT.fullmatch(word)):
            at_command, word = True, assignment[1] + shlex.quote(assignment[2])
        elif (starts_command and word == "}") or _DUPLICATION.fullmatch(word):
            pass
        elif redirect := _REDIRECT.fullmatch(word):
            word = f"{redirect[1]} {shlex.quote(redirect[2])}" if redirect[2] else word
        else:
            word = shlex.quote(word)
        parts.append(word)
    return " ".join(parts)
