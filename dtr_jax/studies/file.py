"""The study file: which methods meet which data, under which seeds."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from dtr_jax.api.simulation import MAX_EPISODES
from dtr_jax.api.trials import FEWEST_EPISODES
from dtr_jax.errors import InputError, unknown
from dtr_jax.reports.contents import LOGGED
from dtr_jax.settings import build, check_seed, flatten, read_toml, require
from dtr_jax.sims.catalogue import SIMULATORS
from dtr_jax.sims.rollouts import TRUE_EPISODES

MOST_SEEDS = 1000


def _as_list(given: Any) -> Any:
    return given if isinstance(given, list) else [given]


def _as_seeds(given: Any) -> Any:
    if isinstance(given, list):
        return given
    if type(given) is not int or not 1 <= given <= MOST_SEEDS:
        raise InputError(f"give a list, or a count from 1 to {MOST_SEEDS}")
    return range(1, given + 1)


def _as_entries(given: Any) -> Any:
    if not isinstance(given, list):
        raise InputError("start each entry with [[methods]], or give a list of names")
    return [{"method": one} if isinstance(one, str) else one for one in given]


def _dotted(given: Any) -> Any:
    """TOML reads `a.b = 1` as a table, and `"a.b" = 1` as one key."""
    if not isinstance(given, Mapping):
        raise InputError("give a table, as in { steps = ... }")
    pairs = list(flatten(given))
    _refuse_repeats("the table", [key for key, _ in pairs])
    return dict(pairs)


Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Keys = Annotated[dict[str, Any], BeforeValidator(_dotted)]


@dataclass(frozen=True, kw_only=True)
class Dataset:
    path: str | None = None  # From the study file's folder, like `task`.
    task: str | None = None
    simulator: str | None = None
    episodes: int | None = None
    log_seed: int | None = None  # Without it, each seed gets a log of its own.
    withhold_probabilities: bool = False
    folds: int | None = None
    outcome: Names = ()
    band: Annotated[tuple[float, ...], BeforeValidator(_as_list)] = ()
    true_episodes: int = TRUE_EPISODES

    def __post_init__(self) -> None:
        if (self.path is None) == (self.simulator is None):
            raise InputError("give either path or simulator")
        if self.simulator is None:
            if (self.episodes, self.log_seed) != (None, None):
                raise InputError(
                    "episodes and log_seed are for a simulator, not a path"
                )
        elif self.simulator not in SIMULATORS:
            raise unknown("simulator", self.simulator, SIMULATORS)
        elif self.task is not None:
            raise InputError(
                "a simulator brings its own task; to change it, write a log with "
                "`dtr simulate`, edit its task.toml and give its path"
            )
        if self.log_seed is not None:
            check_seed(self.log_seed)
        if self.folds is not None:
            require(self, 2, 1000, "folds")
        require(self, FEWEST_EPISODES, MAX_EPISODES, "true_episodes")

    @property
    def fresh(self) -> bool:
        return self.simulator is not None and self.log_seed is None


@dataclass(frozen=True, kw_only=True)
class Entry:
    """Every method in every preset, each with these changes."""

    method: Names
    preset: Names = ("default",)
    name: str | None = None
    datasets: Names | None = None  # By default, all.
    set: Keys = field(default_factory=dict)
    grid: Keys = field(default_factory=dict)

    def __post_init__(self) -> None:
        lists = {"method": self.method, "preset": self.preset}
        lists |= {} if self.datasets is None else {"datasets": self.datasets}
        for key, values in self.grid.items():
            if not isinstance(values, list):
                raise InputError(f"grid.{key}: list the values to try, in [brackets]")
            if key in self.set:
                raise InputError(f"{key} is under both set and grid; delete one")
        for key, values in (
            lists | {f"grid.{k}": v for k, v in self.grid.items()}
        ).items():
            _refuse_empty(key, values)
            _refuse_repeats(key, values)
        if self.name is not None and (len(self.method) > 1 or not self.name.strip()):
            raise InputError("name must be some text, and is for a single method")


@dataclass(frozen=True, kw_only=True)
class StudyFile:
    title: str = "Study"
    seeds: Annotated[tuple[int, ...], BeforeValidator(_as_seeds)] = (1, 2, 3)
    compare_with: Names = (LOGGED,)
    datasets: dict[str, Dataset] = field(default_factory=dict)
    methods: Annotated[tuple[Entry, ...], BeforeValidator(_as_entries)] = ()

    def __post_init__(self) -> None:
        for key in ("seeds", "datasets", "methods"):
            _refuse_empty(key, getattr(self, key))
        _refuse_repeats("seeds", list(map(check_seed, self.seeds)))
        _refuse_repeats("compare_with", self.compare_with)
        for name in (name for entry in self.methods for name in entry.datasets or ()):
            if name not in self.datasets:
                raise unknown("dataset", name, self.datasets)


def read_study(path: Path) -> StudyFile:
    if not path.is_file():
        raise InputError(f"there is no study file at {path}")
    raw = read_toml(path)
    with blaming(str(path)):
        return build(StudyFile, raw)


@contextmanager
def blaming(place: str) -> Generator[None]:
    """Say where a mistake lies."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _refuse_empty(key: str, values: Sequence[Any]) -> None:
    if not values:
        raise InputError(f"{key} is empty; give at least one")


def _refuse_repeats(key: str, values: Sequence[Any]) -> None:
    for index, value in enumerate(values):
        if value in values[:index]:
            raise InputError(f"{key} holds {value!r} twice; give it once")
