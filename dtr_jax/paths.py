"""A user's path, checked in one place."""

import os
from pathlib import Path

from dtr_jax.errors import InputError


def as_path(given: object) -> Path:
    """With `~` expanded. As in a shell, `~name` stays if there is no such user."""
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"expected a path, not {type(given).__name__}")
    try:
        path = Path(os.path.expanduser(given))
        path.resolve()
    except (RuntimeError, ValueError) as error:  # A loop of links, or a null byte.
        raise InputError(f"cannot use the path {str(given)!r}: {error}") from None
    return path
