"""The failures that a user can act on, each with its exit status."""

from collections.abc import Iterable
from difflib import get_close_matches


class AsofmlError(Exception):
    """A failure whose message is complete, so it is shown without a stack trace."""

    exit_status = 1


class InputError(AsofmlError):
    """The task or its input is wrong."""

    exit_status = 2


class GateError(AsofmlError):
    """A gate found that a stage's output breaks a rule."""

    exit_status = 3


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists some."""
    spelling = {each.casefold(): each for each in known}
    if nearest := get_close_matches(name.casefold(), spelling, n=1):
        return f"Did you mean '{spelling[nearest[0]]}'?"
    names = list(spelling.values())
    return f"Choose from: {', '.join(names[:30]) or '(none)'}{', ...' if len(names) > 30 else ''}."
