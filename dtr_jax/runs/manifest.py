"""`run.json`: what a run is, and what it was trained on."""

import dataclasses
import json
import platform
from dataclasses import dataclass, field
from importlib.metadata import distributions
from itertools import accumulate
from pathlib import Path
from typing import Any

from dtr_jax.backend import first_device
from dtr_jax.data.task import Task
from dtr_jax.errors import InputError
from dtr_jax.learning.training_data import Problem
from dtr_jax.learning.world import World
from dtr_jax.settings import Settings, build

FILE = "run.json"
FORMAT = 2
_LIBRARIES = ("dtr-jax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy")


@dataclass(frozen=True, kw_only=True)
class Environment:
    versions: dict[str, str]
    device: str

    @classmethod
    def current(cls) -> "Environment":
        versions = {"python": platform.python_version()}
        for name in _LIBRARIES:
            for found in distributions(name=name):
                versions.setdefault(name, found.version)
        return cls(versions=versions, device=first_device().device_kind)


@dataclass(frozen=True, kw_only=True)
class Lender:
    """The run whose world model this one used, and now holds a copy of."""

    method: str
    config: dict[str, Any]
    seed: int


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format: int = FORMAT
    method: str
    config: dict[str, Any]  # In full, so that a later change of preset cannot touch it.
    seed: int
    steps: int  # Over all stages. The checkpoint with this number is the last.
    features: tuple[str, ...]
    num_actions: int
    task: Task
    timed: bool  # Whether the table had a `time` column.
    data_path: str | None
    data_hash: str
    lender: Lender | None = None
    # Format 1 has neither of these.
    stages: dict[str, int] = field(default_factory=dict)  # Steps, in order.
    environments: tuple[Environment, ...] = ()  # Where it began, and was resumed.

    @property
    def ends(self) -> dict[str, int]:
        """The step at which each stage ends."""
        return dict(zip(self.stages, accumulate(self.stages.values()), strict=True))

    def settings(self, kind: type[Settings]) -> Settings:
        """The config, in which a key that is newer than the run has its default."""
        try:
            return build(kind, self.config)
        except InputError as error:
            raise InputError(
                f"the run's settings do not fit this version of '{self.method}' "
                f"({error}); use the version that trained it, or a later one"
            ) from None

    def problem(self, world: World | None = None) -> Problem:
        return Problem(self.features, self.num_actions, self.task, world)

    def to_json(self) -> str:
        raw = dataclasses.asdict(self)
        if self.format == 1:
            del raw["stages"], raw["environments"]
        return json.dumps(raw, indent=2) + "\n"

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / FILE
        if not path.is_file():
            raise InputError(f"{folder} is not a run: it has no {FILE}")
        try:
            raw = dict(json.loads(path.read_bytes()))
            if raw["format"] <= FORMAT:
                return build(cls, raw)
        except (ValueError, TypeError, KeyError, RecursionError) as error:
            raise InputError(f"{path} is damaged: {error}") from None
        raise InputError(
            f"{folder} is a run of format {raw['format']}, and this version of dtr-jax "
            f"reads up to format {FORMAT}; upgrade dtr-jax"
        )
