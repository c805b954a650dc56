"""Plain text files: whether their lines start with ids, and pairing the lines if they don't."""

import logging
import re
from collections.abc import Collection
from pathlib import Path

from asr_toolkit.errors import UserError
from asr_toolkit.files import read_text
from asr_toolkit.text.tables import read_rows

logger = logging.getLogger(__name__)

_UNLIKE_A_WORD = re.compile(r"\d|_|\w[-./]\w")
_SORTED_BY_CHANCE = 4  # so many sentences may happen to be in alphabetical order


def starts_with_ids(path: Path) -> bool:
    """Whether most lines start with something that is unlike a word, and is none of the text's."""
    rows = list(read_rows(path))
    words = {word for _, _, text in rows for word in text.split()}
    firsts = [first for _, first, _ in rows]
    ids = [first for first in firsts if _UNLIKE_A_WORD.search(first) and first not in words]
    is_a_number = len(rows) == 1 and firsts[0].isdigit()
    return bool(words) and 2 * len(ids) > len(rows) and not is_a_number


def starts_with(path: Path, names: Collection[str]) -> bool:
    """Whether any line starts with one of `names`, or there is no line."""
    firsts = [first for _, first, _ in read_rows(path)]
    return not firsts or any(first in names for first in firsts)


def share_ids(reference: Path, hypothesis: Path) -> bool:
    """Whether two files start their lines with ids, although these look like words."""
    rows = list(read_rows(reference))
    ours, theirs = [row[1] for row in rows], [row[1] for row in read_rows(hypothesis)]
    are_unique = len(set(ours)) == len(ours) and len(set(theirs)) == len(theirs)
    if not (are_unique and set(theirs) <= set(ours) and any(row[2] for row in rows)):
        return False
    # Kaldi's tables are sorted, and seldom named .txt.
    is_sorted = ours == sorted(ours)
    is_table = is_sorted and (len(ours) > _SORTED_BY_CHANCE or reference.suffix.lower() != ".txt")
    are_in_step = theirs == list(filter(set(theirs).__contains__, ours))
    said, heard = _lines(reference), _lines(hypothesis)
    # One line may be the whole recording's text, if it is nearer to that in length.
    is_whole = len(theirs) == 1 and 2 * len("".join(heard)) >= len("".join(said)) + len(said[0])
    pair_up = len(ours) == len(theirs) or len(said) == len(heard) or is_whole
    are_ids = is_table or not (are_in_step and pair_up)
    reading, other = ("an id", "false") if are_ids else ("a word, not an id", "true")
    logger.warning(
        f"Note: the first field of each line, such as {ours[0]}, is taken for {reading}. "
        f"If that is wrong, pass --ids {other}."
    )
    return are_ids


def paired_lines(reference: Path, hypothesis: Path) -> dict[str, tuple[str, str]]:
    """By the reference's line number. An empty line is an utterance in which nothing was said."""
    said, heard = _lines(reference), _lines(hypothesis)
    written = [
        [(n, line) for n, line in enumerate(side, start=1) if line] for side in (said, heard)
    ]
    last = max((side[-1][0] for side in written if side), default=0)
    if len(said) != len(heard) and len(written[0]) == len(written[1]):
        pairs = [(n, line, other) for (n, line), (_, other) in zip(*written, strict=True)]
    elif last <= min(len(said), len(heard)):
        pairs = list(zip(range(1, last + 1), said, heard, strict=False))
    elif min(map(len, written)) <= 1:
        logger.warning("Note: one file has a single line, so the other is scored as one text too.")
        pairs = [(1, " ".join(said), " ".join(heard))]
    else:
        raise UserError(
            f"{reference} has {len(said)} lines and {hypothesis} has {len(heard)}, so they don't "
            "pair up. Keep an empty line for each empty hypothesis, or start every line with an "
            "id and pass --ids true."
        )
    digits = len(str(last))
    return {f"{n:0{digits}}": (line, other) for n, line, other in pairs if line or other}


def _lines(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).removesuffix("\n").split("\n")]
