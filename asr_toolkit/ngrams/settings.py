"""How an n-gram model is estimated, and how large one may be."""

import re
from dataclasses import dataclass

from asr_toolkit.errors import UserError
from asr_toolkit.options import setting

MAX_NGRAMS = 200_000_000
MAX_ORDER = 32


@dataclass(frozen=True)
class NgramSettings:
    """N-gram estimation."""

    order: int = setting(3, "words in the longest n-grams", minimum=1, maximum=MAX_ORDER)
    prune: str = setting(
        "0",
        "leave out n-grams seen at most so often: a count for each order, as in 0,0,1; "
        "the last also holds for higher orders",
    )

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[0-9]{1,9}([, ]+[0-9]{1,9})*", self.prune):
            raise UserError(f"--prune takes counts such as 0,0,1, not {self.prune!r}.")
        if len(self.thresholds) > self.order:
            raise UserError(f"--prune {self.prune} has more counts than --order {self.order}.")
        # So the shorter n-grams within a listed one are listed too.
        if self.thresholds != sorted(self.thresholds):
            raise UserError(f"--prune {self.prune}: no count may be below the one before it.")

    @property
    def thresholds(self) -> list[int]:
        """One for each order."""
        given = [int(count) for count in self.prune.replace(",", " ").split()]
        return given + given[-1:] * (self.order - len(given))
