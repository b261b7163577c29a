"""The error that users are meant to read."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Bad data or settings. The message names the cause and the remedy, so stages print no traceback."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Begin any `InputError`'s message with the file, rule or policy that it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def suggest(name: object, choices: Iterable[object]) -> str:
    """A sentence that names the valid choice nearest to ``name``."""
    known = {str(choice).lower(): str(choice) for choice in choices}
    nearest = get_close_matches(str(name).lower(), known, n=1, cutoff=0.0)
    return f"The nearest valid choice is {known[nearest[0]]!r}." if nearest else "There are no choices."
