"""The one place where a name becomes a method, and settings become its config."""

import dataclasses
import tomllib
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

from dtr_jax.errors import InputError, unknown
from dtr_jax.learning.stage import Method
from dtr_jax.paths import as_path
from dtr_jax.runs.catalogue import CATALOGUE
from dtr_jax.settings import TOML_ERRORS, build, merge, read_toml, resolve

BUILT_IN = {name: entry.home for name, entry in CATALOGUE.items()}

Changes = Mapping[str, Any] | Iterable[str]


def find_method(name: str) -> Method:
    """A built-in method, or a user's own as `module:attribute`."""
    if not isinstance(name, str):
        raise InputError("give the method by name: 'metro', or 'module:attribute'")
    if name not in BUILT_IN and ":" not in name:
        raise unknown("method", name, BUILT_IN)
    method = resolve("method", BUILT_IN.get(name, name))
    if not isinstance(method, Method):
        raise InputError(f"'{name}' is a {type(method).__name__}, not a Method")
    kind = type(method.presets.get("default"))
    if not dataclasses.is_dataclass(kind):
        raise InputError(f"'{name}' needs a preset named 'default', as a dataclass")
    return method


def configure(method: Method, preset: str, config: Any, changes: Changes) -> Any:
    """The preset, overridden by `config` and then by `changes`."""
    if preset not in method.presets:
        raise unknown("preset", preset, method.presets)
    base = method.presets[preset]
    if isinstance(config, str | PathLike):
        config = read_toml(as_path(config))
    elif isinstance(config, type(base)):
        config = dataclasses.asdict(config)
    elif not isinstance(config, Mapping | None):
        raise InputError(f"config must be a file, a mapping or a {type(base).__name__}")
    if not isinstance(changes, Mapping):
        given = [changes] if isinstance(changes, str) else changes or ()
        changes = dict(map(_parse, given))
    return build(
        type(base), merge(merge(dataclasses.asdict(base), config or {}), changes)
    )


def _parse(assignment: str) -> tuple[str, Any]:
    key, equals, text = (part.strip() for part in str(assignment).partition("="))
    if not equals:
        raise InputError(f"'{assignment}' is not of the form KEY=VALUE")
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except TOML_ERRORS:
        return key, text  # A word without quotes.
