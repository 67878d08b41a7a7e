"""Episodes from a file, a dataset folder or a DataFrame."""

import dataclasses
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pandas as pd

from dtr_jax.data.assembly import assemble
from dtr_jax.data.columns import policy_layout, training_layout
from dtr_jax.data.decisions import with_actions
from dtr_jax.data.episodes import NO_ACTION, Episodes
from dtr_jax.data.files import read_file
from dtr_jax.data.references import check_references, normalized
from dtr_jax.data.table import Table, from_frame
from dtr_jax.data.task import Task
from dtr_jax.data.task_file import TaskSource, as_task, read_task
from dtr_jax.errors import InputError
from dtr_jax.paths import as_path

STEPS_FILE, TASK_FILE = "steps.parquet", "task.toml"

Source = str | PathLike[str] | pd.DataFrame | Episodes


def read(source: Source, task: TaskSource = None) -> Episodes:
    """Read a table, a dataset folder or a DataFrame. Stays are ordered by id.

    `task` is a Task or a TOML file, and replaces a folder's own.
    """
    task = as_task(task)
    if isinstance(source, Episodes):
        if task is not None and normalized(task) != normalized(source.task):
            raise InputError(
                "these Episodes already have a different task; pass the task when "
                "you first read the table"
            )
        return source
    stored = _folder_task(source)  # Read even if replaced, to check the format.
    task = normalized(task or stored or Task())
    table, path = _open(source, task)
    layout = training_layout(table, task)
    episodes = assemble(table, layout, task, task.num_actions)
    check_references(episodes.task, episodes.features)
    return dataclasses.replace(episodes, source=path)


def read_for_policy(
    source: Source,
    *,
    task: Task,
    features: Sequence[str],
    num_actions: int,
    decisions_open: bool,
    replacement: Task | None = None,
) -> Episodes:
    """Read data for a trained run, which supplies `task`, `features` and `num_actions`.

    Episodes and dataset folders keep their own task, unless there is a `replacement`.
    With `decisions_open`, only ids, times, actions and features are read, and a
    stay's last action may be blank.
    """
    if not isinstance(source, Episodes):
        own = _folder_task(source) or dataclasses.replace(task, simulator=None)
        own = _with_fit(normalized(replacement or own), task)
        _check_same_actions(own, task, num_actions)
        table, path = _open(source, own)
        layout = policy_layout(table, own, features, decisions_open)
        episodes = assemble(table, layout, own, num_actions, decisions_open)
        episodes = dataclasses.replace(episodes, source=path)
    else:
        own = _with_fit(normalized(replacement) if replacement else source.task, task)
        _check_same_actions(own, task, num_actions)
        episodes = dataclasses.replace(source, task=own)
        if own.dosed and source.task.dosed and own.treatments != source.task.treatments:
            episodes = with_actions(episodes)
    return _conform(episodes, tuple(features), num_actions, decisions_open)


def _with_fit(own: Task, trained: Task) -> Task:
    """`own` with the run's categories, and its bins if the doses are of one kind."""
    alike = own.dosed and trained.dosed and _dose_units(own) == _dose_units(trained)
    treatments = {
        name: dataclasses.replace(
            trained.treatments[name], column=each.column, per_kg=each.per_kg
        )
        if alike
        else each
        for name, each in own.treatments.items()
    }
    categories = {
        name: trained.categories[name]
        for name in own.categories
        if name in trained.categories
    }
    return dataclasses.replace(own, treatments=treatments, categories=categories)


def _dose_units(task: Task) -> tuple[object, ...]:
    treatments = task.treatments.items()
    return task.decisions, [(n, t.blank, t.per_kg is None) for n, t in treatments]


def _folder_task(source: object) -> Task | None:
    """The task of a dataset folder, or None for any other source."""
    if not isinstance(source, str | PathLike):
        return None
    folder = as_path(source)
    if not folder.is_dir():
        return None
    task = read_task(folder / TASK_FILE) if (folder / TASK_FILE).exists() else None
    if task is None or not (folder / STEPS_FILE).is_file():
        raise InputError(
            f"{folder} is not a dataset folder, which holds {STEPS_FILE} and "
            f"{TASK_FILE}; give such a folder, or the path of a table"
        )
    return task


def _open(source: object, task: Task) -> tuple[Table, Path | None]:
    if isinstance(source, pd.DataFrame):
        return from_frame(source), None
    if not isinstance(source, str | PathLike):
        raise InputError(
            f"cannot read a {type(source).__name__}; pass a path or a pandas DataFrame"
        )
    path = as_path(source)
    return read_file(path / STEPS_FILE if path.is_dir() else path, task), path.resolve()


def _check_same_actions(own: Task, trained: Task, num_actions: int) -> None:
    """The same index must mean the same doses in the data as in the run."""
    data, run = (
        [(name, tuple(each.levels)) for name, each in task.treatments.items()]
        for task in (own, trained)
    )
    if data and (data != run if run else (own.num_actions or 0) < num_actions):
        raise InputError(
            "the data's treatments have other names, another order or other levels "
            "than the run's, so their actions do not match; use the run's task"
        )


def _conform(
    episodes: Episodes,
    features: tuple[str, ...],
    num_actions: int,
    decisions_open: bool,
) -> Episodes:
    position = {name: index for index, name in enumerate(episodes.features)}
    for name in features:
        if name not in position:
            raise InputError(
                f"the data lacks '{name}', a feature of the run; add that column, "
                "blank if it was never measured"
            )
    action = episodes.action
    bad = (action >= num_actions) | ((action == NO_ACTION) & (not decisions_open))
    if bad.any():
        step = bad.argmax()
        raise InputError(
            f"stay '{episodes.ids[episodes.stay[step]]}' has action {action[step]} at "
            f"time {episodes.time[step]}; the run's actions are 0 to {num_actions - 1}"
        )
    if features != episodes.features:
        columns = [position[name] for name in features]
        episodes = dataclasses.replace(
            episodes,
            values=episodes.values.take(columns, axis=1),
            measured=episodes.measured.take(columns, axis=1),
            features=features,
        )
    return dataclasses.replace(episodes, num_actions=num_actions)
