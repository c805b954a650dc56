"""`--part K/N`, which gives one job of an array its share of the work."""

import argparse
import re


def part(text: str) -> tuple[int, int]:
    """The argparse type of `K/N`: part K, counted from 1, of N parts."""
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise argparse.ArgumentTypeError(f"expected K/N with K from 1 to N, like 2/8, not {text!r}")
    return int(match[1]), int(match[2])
