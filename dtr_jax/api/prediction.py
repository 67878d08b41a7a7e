"""`predict`: a run's advice for each row of a table."""

from os import PathLike
from pathlib import Path

import pandas as pd

from dtr_jax.data.files import read_file
from dtr_jax.data.reading import Source
from dtr_jax.data.task import Task
from dtr_jax.data.task_file import TaskSource
from dtr_jax.data.writing import write_table
from dtr_jax.errors import InputError
from dtr_jax.paths import as_path
from dtr_jax.runs.run import Run, load


def predict(
    run: Run | str | PathLike[str],
    table: Source,
    out: str | PathLike[str] | None = None,
    *,
    task: TaskSource = None,
    method: str | None = None,
) -> pd.DataFrame:
    """The advice as a DataFrame, also written to the file `out` if that is given."""
    if out is not None and not _replaceable(as_path(out)):
        raise InputError(
            f"{out} holds something other than advice; choose another file"
        )
    advice = load(run, method).predict(table, task)
    if out is not None:
        write_table(advice, out)
    return advice


def _replaceable(path: Path) -> bool:
    """Earlier advice may be overwritten; patient records must never be."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return True
    try:
        names = read_file(path, Task()).names
    except InputError:
        return False
    return list(names[:4]) == ["episode_id", "time", "action", "p_0"]
