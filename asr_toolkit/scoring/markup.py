"""sclite's markup: `{ a / b c }` offers alternatives, `@` is no word, and `(uh)` is optional."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from asr_toolkit.errors import UserError

NO_WORD = "@"

_OUTSIDE = re.compile(r"\{|\S+")  # only between braces do a slash and a brace end a word
_INSIDE = re.compile(r"[{}/]|[^\s{}/]+")
_OPTIONAL = re.compile(r"\((\S+)\)")
_ANY = re.compile(r"(?:^| )[{(@]")
_ALTERNATIVES = re.compile(r"(?:^|\s)\{\s[^{}]*\s/\s[^{}]*\s\}")


@dataclass
class Network:
    """Every way to read a text. Word 0 is its start."""

    words: list[str] = field(default_factory=lambda: [""])
    optional: list[bool] = field(default_factory=lambda: [False])
    before: list[list[int]] = field(default_factory=lambda: [[]])  # what each word can follow
    ends: list[int] = field(default_factory=lambda: [0])


def offers_alternatives(text: str) -> bool:
    """In a form that can't be anything else."""
    return bool(_ALTERNATIVES.search(text))


def may_have_markup(text: str) -> bool:
    return bool(_ANY.search(text))


def around_markup(text: str, normalize: Callable[[str], str], markup: str) -> str:
    """`text` with its words normalised, and its markup spared and set off by spaces."""
    if markup == "none" or not may_have_markup(" ".join(text.split())):
        return normalize(text)
    tokens: list[str] = []
    for token, is_mark in _tokens(text):
        if is_mark:
            tokens.append(token)
        elif markup == "all" and (optional := _OPTIONAL.fullmatch(token)):
            tokens += [f"({word})" for word in normalize(optional[1]).split()]
        else:
            tokens += normalize(token).split()
    return " ".join(tokens)


def parse(text: str, markup: str) -> Network:
    network = Network()
    braces: list[tuple[list[int], list[int]]] = []  # what each follows, and its alternatives' ends
    for token, is_mark in _tokens(text):
        if not is_mark:
            optional = _OPTIONAL.fullmatch(token) if markup == "all" else None
            network.words.append(optional[1] if optional else token)
            network.optional.append(bool(optional))
            network.before.append(network.ends)
            network.ends = [len(network.words) - 1]
        elif token == "{":
            braces.append((network.ends, []))
        else:
            start, ends = braces[-1]
            ends += network.ends if network.ends != start else []  # sclite drops an empty one
            network.ends = start if token == "/" else braces.pop()[1] or start
    return network


def _tokens(text: str) -> Iterator[tuple[str, bool]]:
    """Each word, brace and slash, with whether it is one of those marks."""
    depth = position = 0
    while match := (_INSIDE if depth else _OUTSIDE).search(text, position):
        token, position = match[0], match.end()
        is_mark = token == "{" or (depth > 0 and token in "}/")
        depth += is_mark * ((token == "{") - (token == "}"))
        yield token, is_mark
    if depth:
        raise UserError("a { is never closed. Close it, or pass --markup none")
