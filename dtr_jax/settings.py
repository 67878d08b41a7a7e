"""Frozen dataclasses from plain values: TOML files, `--set` keys and stored JSON."""

import dataclasses
import pkgutil
import tomllib
import traceback
import typing
from collections.abc import Iterator, Mapping
from numbers import Real
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from dtr_jax.errors import InputError, unknown

Settings = TypeVar("Settings")
LARGEST = 3.4028234663852886e38  # In float32.
# Besides its own, tomllib raises these for endless numbers and endless nesting.
TOML_ERRORS = (ValueError, RecursionError)
# Where pydantic speaks of Python's types, and the user wrote TOML.
_PLAINER = {
    "tuple_type": "give a list, in [brackets]",
    **dict.fromkeys(("dict_type", "dataclass_type"), "give a table of keys and values"),
}


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except TOML_ERRORS as error:
        raise InputError(f"{path} is not valid UTF-8 TOML: {error}") from None


def build(kind: type[Settings], raw: Mapping[str, Any]) -> Settings:
    """Convert and check `raw`. An error names the first bad key in dotted form."""
    try:
        return TypeAdapter(kind).validate_python(raw, extra="forbid")
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "unexpected_keyword_argument":
            stem = "".join(f"{part}." for part in problem["loc"][:-1])
            known = [stem + name for name in _field_names(kind, problem["loc"][:-1])]
            raise unknown("key", key, known) from None
        message = _PLAINER.get(problem["type"], problem["msg"])
        message = message.removeprefix("Value error, ")
        raise InputError(f"{key}: {message}" if key else message) from None


def plain(settings: Any) -> Any:
    """A dataclass as values for JSON. A function stands as `<function NAME>`."""
    if callable(settings):
        name = getattr(settings, "__name__", type(settings).__name__)
        return f"<function {name}>"
    if dataclasses.is_dataclass(settings):
        return {name: plain(value) for name, value in _fields(settings).items()}
    if isinstance(settings, tuple | list):
        return type(settings)(map(plain, settings))
    return str(settings) if isinstance(settings, Path) else settings


def added(default: Any) -> Any:
    """The field of a setting that is newer than its config. See `essential`."""
    return dataclasses.field(default=default, metadata={"added": True})


def essential(settings: Any) -> Any:
    """`plain`, less the `added` settings that have their default. So what was stored
    under a hash of it before they existed is still found."""
    if callable(settings) or not dataclasses.is_dataclass(settings):
        return plain(settings)
    pairs = ((x, getattr(settings, x.name)) for x in dataclasses.fields(settings))
    return {
        field.name: essential(value)
        for field, value in pairs
        if not ("added" in field.metadata and value == field.default)
    }


def holds_function(settings: Any) -> bool:
    if callable(settings) or not dataclasses.is_dataclass(settings):
        return callable(settings)
    return any(map(holds_function, _fields(settings).values()))


def resolve(kind: str, name: str) -> Any:
    """The object that `module:attribute` names."""
    try:
        return pkgutil.resolve_name(name)
    except Exception as error:  # A user's module may raise anything.
        frames = traceback.extract_tb(error.__traceback__)
        top = next((frame for frame in frames if frame.name == "<module>"), None)
        hint = f" ({top.filename}, line {top.lineno})" if top else ""
        if name.partition(":")[0].endswith(".py"):
            hint = "; for NAME in my_file.py, give my_file:NAME from its folder"
        raise InputError(f"cannot load the {kind} '{name}': {error}{hint}") from error


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` laid over it. Keys may be nested or dotted."""
    merged = dict(base)
    for dotted, value in changes.items():
        key, _, rest = str(dotted).partition(".")
        change = {rest: value} if rest else value
        if isinstance(change, Mapping):
            below = merged.get(key)
            change = merge(below if isinstance(below, Mapping) else {}, change)
        merged[key] = change
    return merged


def flatten(table: Mapping[str, Any], stem: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of nested mappings, with its dotted key."""
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{stem}{key}.")
        else:
            yield stem + key, value


def require(settings: object, low: float, high: float, *names: str) -> None:
    """Refuse any named number, or tuple of them, outside [low, high], and NaN."""
    for name in names:
        value = getattr(settings, name)
        items = value if isinstance(value, tuple) else (value,)
        if not all(low <= item <= high for item in items):
            raise InputError(f"{name} is {value}; use a value from {low:g} to {high:g}")


def _fields(settings: Any) -> dict[str, Any]:
    return {f.name: getattr(settings, f.name) for f in dataclasses.fields(settings)}


def _field_names(kind: Any, location: tuple[int | str, ...]) -> list[str]:
    """The fields of the dataclass that lies at `location` below `kind`."""
    for part in location:
        if dataclasses.is_dataclass(kind):
            kind = typing.get_type_hints(kind)[str(part)]
        else:  # An item of a tuple or a value of a dict.
            kind = next(filter(dataclasses.is_dataclass, typing.get_args(kind)))
        if isinstance(kind, UnionType):  # An optional group.
            kind = typing.get_args(kind)[0]
    return [field.name for field in dataclasses.fields(kind)]


def whole_number(name: str, value: Any, low: int, high: int) -> int:
    if not (isinstance(value, Real) and low <= float(value) <= high and value % 1 == 0):
        raise InputError(
            f"{name} is {value!r}; use a whole number from {low:,} to {high:,}"
        )
    return int(float(value))


def check_seed(seed: int) -> int:
    return whole_number("seed", seed, 0, 2**31 - 1)
