"""The one exception that stands for a user's mistake."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A bad file, path or setting. The CLI prints it with no traceback."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """An error for a name that is not in `known`, with the nearest one that is."""
    choices = list(known)
    nearest = get_close_matches(str(name).casefold(), choices, n=1)
    hint = f"did you mean '{nearest[0]}'?" if nearest else f"use {', '.join(choices)}"
    return InputError(f"unknown {kind} '{name}'" + (f"; {hint}" if choices else ""))
