"""`inspect`: what was read from a table or a dataset."""

from dataclasses import dataclass
from os import PathLike

import numpy as np

from dtr_jax.data.drafting import draft_task
from dtr_jax.data.episodes import SPLITS, Episodes
from dtr_jax.data.leaks import find_leaks
from dtr_jax.data.reading import Source, read
from dtr_jax.data.task_file import TaskSource
from dtr_jax.data.writing import staged
from dtr_jax.errors import InputError
from dtr_jax.paths import as_path


@dataclass(frozen=True)
class Spread:
    min: float
    median: float
    max: float


@dataclass(frozen=True, kw_only=True)
class Feature:
    missing: float  # The share of decisions at which it was not measured.
    values: Spread | None


@dataclass(frozen=True, kw_only=True)
class Levels:
    levels: list[float]
    edges: list[float]
    decisions: list[int]  # At each level.


@dataclass(frozen=True, kw_only=True)
class Inspection:
    episodes: int
    patients: int
    decisions: int
    splits: dict[str, int]  # Stays in each.
    lengths: Spread | None  # In decisions.
    hours: Spread | None  # From a stay's first decision to its last.
    cut_off: int
    outcomes: int | None  # Stays with outcome 1.
    rewards: Spread | None
    features: dict[str, Feature]
    carried: list[str]
    actions: list[int]  # Decisions that took each.
    untrained_actions: list[int]  # Never taken in the training split.
    treatments: dict[str, Levels]
    leaks: dict[str, str]
    flow: list[dict[str, str | int]]


def inspect(
    data: Source,
    *,
    task: TaskSource = None,
    write_task: str | PathLike[str] | None = None,
) -> Inspection | None:
    """Summarise `data` as training would read it.

    `write_task` names a new file for a starting task, by which the table is then
    read. The result is None if that task leaves too much open to read it.
    """
    if write_task is None:
        return _summary(read(data, task))
    path = as_path(write_task)
    if (
        task is not None
        or not isinstance(data, str | PathLike)
        or as_path(data).is_dir()
    ):
        raise InputError("a starting task is written for a table's file, with no task")
    if path.exists():
        raise InputError(f"{path} exists already; choose a new file")
    text = draft_task(as_path(data))
    with staged(path) as draft:
        draft.write_text(text, encoding="utf-8")
    try:
        return _summary(read(data, path))
    except InputError:
        return None


def _summary(episodes: Episodes) -> Inspection:
    counts = np.bincount(episodes.action, minlength=episodes.num_actions)
    trained = episodes.action[episodes.in_split("train")[episodes.stay]]
    doses, outcome = episodes.task.doses(), episodes.outcome
    return Inspection(
        episodes=len(episodes),
        patients=len(set(episodes.patient)),
        decisions=len(episodes.action),
        splits={name: int(episodes.in_split(name).sum()) for name in SPLITS},
        lengths=_spread(episodes.lengths),
        hours=_spread(episodes.hours[episodes.last]) if episodes.timed else None,
        cut_off=int((~episodes.terminal).sum()),
        outcomes=None if outcome is None else int(outcome.sum()),
        rewards=_spread(episodes.reward),
        features={
            name: Feature(
                missing=1 - float(measured.mean()), values=_spread(values[measured])
            )
            for name, values, measured in zip(
                episodes.features, episodes.values.T, episodes.measured.T, strict=True
            )
        },
        carried=list(episodes.carried),
        actions=counts.tolist(),
        untrained_actions=np.setdiff1d(np.arange(len(counts)), trained).tolist(),
        treatments={
            name: Levels(
                levels=list(each.levels),
                edges=list(each.edges),
                decisions=[int(counts[doses[name] == x].sum()) for x in each.levels],
            )
            for name, each in episodes.task.treatments.items()
        },
        leaks=find_leaks(episodes),
        flow=[line._asdict() for line in episodes.flow],
    )


def _spread(values: np.ndarray) -> Spread | None:
    if not len(values):
        return None
    figures = values.min(), np.median(values), values.max()
    return Spread(*(float(f"{figure:.7g}") for figure in figures))
