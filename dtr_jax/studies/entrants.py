"""The rows of a study's tables, each with the settings that it may be trained under."""

import hashlib
import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from dtr_jax.errors import InputError, unknown
from dtr_jax.reports.contents import LOGGED
from dtr_jax.runs.manifest import Manifest
from dtr_jax.runs.methods import configure, find_method
from dtr_jax.runs.run import load
from dtr_jax.settings import essential
from dtr_jax.studies.file import Entry, StudyFile, blaming

CONTROLS = (LOGGED, "random actions", "no treatment", "best constant")


@dataclass(frozen=True, eq=False)
class Setting:
    """A point of a grid; without a grid, the only one."""

    method: str
    preset: str
    changes: dict[str, Any]
    config: Any
    point: str  # The grid's part of the changes, as text.
    identity: str  # All that decides how it trains, but for the data and the seed.
    lender: Manifest | None

    @property
    def recipe(self) -> tuple[str, Any]:
        return self.method, self.config


@dataclass(frozen=True, eq=False)
class Entrant:
    name: str
    settings: tuple[Setting, ...]


def entrants_of(file: StudyFile) -> dict[str, list[Entrant]]:
    """By dataset. Every method, preset and key is checked, and no data is read."""
    found: dict[str, list[Entrant]] = {name: [] for name in file.datasets}
    for entry in file.methods:
        for entrant in _entrants(entry):
            for dataset in entry.datasets or file.datasets:
                if entrant.name in (*CONTROLS, *(one.name for one in found[dataset])):
                    raise InputError(
                        f"two rows for '{dataset}' would be called '{entrant.name}'; "
                        "give one another name"
                    )
                found[dataset].append(entrant)
    for dataset, entrants in found.items():
        if not entrants:
            raise InputError(f"no method uses '{dataset}'; add one, or delete it")
    names = dict.fromkeys([*CONTROLS, *(x.name for xs in found.values() for x in xs)])
    for name in file.compare_with:
        if name not in names:
            raise InputError(f"compare_with: {unknown('policy', name, names)}")
    return found


def _entrants(entry: Entry) -> Iterator[Entrant]:
    points = [
        dict(zip(entry.grid, values, strict=True))
        for values in product(*entry.grid.values())
    ]
    for method, preset in product(entry.method, entry.preset):
        name = entry.name or method
        if preset != "default" and (entry.name is None or len(entry.preset) > 1):
            name += f" {preset}"
        with blaming(f"'{name}'"):
            settings = tuple(_setting(method, preset, entry.set, x) for x in points)
        yield Entrant(name, settings)


def _setting(
    method: str, preset: str, fixed: dict[str, Any], point: dict[str, Any]
) -> Setting:
    learner, changes = find_method(method), fixed | point
    config = configure(learner, preset, None, changes)
    learner.stages(config)  # This resolves the names that a config holds.
    lender = load(path).manifest if (path := learner.borrows(config)) else None
    origin = lender and [lender.method, lender.config, lender.seed]
    described = json.dumps([method, essential(config), origin], sort_keys=True)
    text = ", ".join(
        f"{key}={json.dumps(value, ensure_ascii=False, default=str)}"
        for key, value in point.items()
    )
    identity = described + _own_code(described)
    return Setting(method, preset, changes, config, text, identity, lender)


def _own_code(described: str) -> str:
    """A hash of each file that a method or a setting names as `module:attribute`."""
    modules = map(sys.modules.get, re.findall(r'"([\w.]+):[\w.]+"', described))
    return "".join(
        hashlib.sha256(Path(path).read_bytes()).hexdigest()
        for module in modules
        if (path := getattr(module, "__file__", None))
    )
