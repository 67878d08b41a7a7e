"""Presets that are stated as changes to another."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any


def changed(config: Any, changes: Mapping[str, Any]) -> Any:
    """`config` with new values for some dotted keys."""
    for dotted, value in changes.items():
        key, _, rest = dotted.partition(".")
        new = changed(getattr(config, key), {rest: value}) if rest else value
        config = replace(config, **{key: new})
    return config


def ablations_of(
    presets: Mapping[str, Any],
    changes: Callable[[Any], Mapping[str, Mapping[str, Any]]],
) -> dict[str, Any]:
    """Each of `changes(base)`: as NAME for `default`, and `paper-NAME` for `paper`."""
    return {
        prefix + name: changed(presets[base], change)
        for prefix, base in (("", "default"), ("paper-", "paper"))
        for name, change in changes(presets[base]).items()
    }
