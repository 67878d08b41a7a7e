"""A Task to and from `task.toml`."""

import dataclasses
import json
from os import PathLike
from pathlib import Path
from typing import Any

from dtr_jax.data.task import Task
from dtr_jax.errors import InputError
from dtr_jax.paths import as_path
from dtr_jax.settings import build, read_toml

FORMAT = 1  # Of the task file, and of the dataset folder that holds it.

TaskSource = Task | str | PathLike[str] | None


def as_task(given: TaskSource) -> Task | None:
    if given is None or isinstance(given, Task):
        return given
    if not isinstance(given, str | PathLike):
        raise InputError(f"task must be a file or a Task, not {type(given).__name__}")
    return read_task(as_path(given))


def read_task(path: Path) -> Task:
    if not path.is_file():
        raise InputError(f"there is no task file at {path}")
    raw = read_toml(path)
    try:
        return task_of(raw)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def task_of(raw: dict[str, Any]) -> Task:
    _check_format(raw.pop("format", FORMAT))
    return build(Task, raw)


def task_to_dict(task: Task) -> dict[str, Any]:
    """Plain values for TOML or JSON, without the keys that are unset."""
    return dataclasses.asdict(
        task,
        dict_factory=lambda items: {
            key: value for key, value in items if value not in (None, (), {})
        },
    )


def recipe_of(task: Task) -> dict[str, Any]:
    """The parts of `task` that shape a dataset's doses, actions and rewards."""
    raw = json.loads(json.dumps(task_to_dict(task)))
    treatments = raw.get("treatments", {}).items()

    def parts(*keys: str) -> list[Any]:
        return [[name, *map(each.get, keys)] for name, each in treatments]

    return {
        "doses": [raw.get("decisions"), parts("column", "blank", "per_kg")],
        "bins": parts("levels", "edges", "on_edge", "bins"),
        "reward": raw.get("reward"),
    }


def _check_format(version: object) -> None:
    if type(version) is not int or version < 1:
        raise InputError(f"format is {version!r}; use format = {FORMAT}")
    if version > FORMAT:
        raise InputError(
            f"this is format {version}, and this version of dtr-jax reads up to "
            f"format {FORMAT}; upgrade dtr-jax"
        )
