"""How commands fail."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

# The exit status of a job that saved its work and asks to be started again (EX_TEMPFAIL).
EXIT_RESUBMIT = 75


class UserError(Exception):
    """A fault that the user can mend. The message names it and says what to do."""


@contextmanager
def errors_of(place: object) -> Iterator[None]:
    """Put the file, line or utterance that the work is about before a `UserError`'s message."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{place}: {error}") from None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `word`, or nothing if none is near."""
    nearest = get_close_matches(word, list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def some_of(names: Sequence[str], limit: int = 8) -> str:
    """A list of names that stays short enough for a message."""
    rest = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest
