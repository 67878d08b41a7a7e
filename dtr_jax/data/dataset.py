"""Episodes back to a table, and to a dataset folder."""

import json
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import tomli_w

from dtr_jax.data.digest import digest
from dtr_jax.data.episodes import NO_ACTION, SPLITS, Episodes
from dtr_jax.data.reading import STEPS_FILE, TASK_FILE, read
from dtr_jax.data.table import NOTE_KEY
from dtr_jax.data.task_file import FORMAT, recipe_of, task_to_dict
from dtr_jax.data.writing import staged, write_table
from dtr_jax.errors import InputError
from dtr_jax.paths import as_path

FLOW_FILE = "flow.csv"


def to_frame(episodes: Episodes) -> pd.DataFrame:
    """The table, with the standard column names. Row `i` is step `i`."""
    return _to_arrow(episodes).to_pandas()


def write_dataset(episodes: Episodes, folder: str | PathLike[str]) -> Episodes:
    """Write `steps.parquet` and `task.toml`, whole or not at all.

    Nothing is overwritten: `folder` must be new, empty or this same dataset.
    Returns `episodes` with that folder as their source.
    """
    folder = as_path(folder)
    task = episodes.task
    note = {
        "num_actions": int(episodes.num_actions),
        "columns": task.columns,
        "ignore": task.ignore,
        "carry": list(episodes.carried),
        "recipe": recipe_of(task),
        "flow": episodes.flow,
    }
    steps = _to_arrow(episodes).take(np.argsort(episodes.row, kind="stable"))
    steps = steps.replace_schema_metadata({NOTE_KEY: json.dumps(note)})
    settings = tomli_w.dumps({"format": FORMAT} | task_to_dict(task))

    stored = replace(episodes, source=folder.resolve())
    if _occupied(folder):
        if not _holds(folder, episodes):
            raise _taken(folder)
        return stored
    with staged(folder) as draft:
        draft.mkdir()
        pq.write_table(steps, draft / STEPS_FILE, write_page_checksum=True)
        (draft / TASK_FILE).write_text(settings, encoding="utf-8")
        if episodes.flow:
            write_table(pd.DataFrame(episodes.flow), draft / FLOW_FILE)
    return stored


def check_destination(folder: str | PathLike[str]) -> None:
    """Refuse, before any work, a folder that `write_dataset` is sure to refuse."""
    folder = as_path(folder)
    if folder.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet"):
        raise InputError(f"a dataset is a folder; leave the suffix off {folder}")
    if _occupied(folder) and not (folder / STEPS_FILE).is_file():
        raise _taken(folder)


def _occupied(folder: Path) -> bool:
    return folder.exists() and not (folder.is_dir() and not any(folder.iterdir()))


def _taken(folder: Path) -> InputError:
    return InputError(
        f"{folder} already holds something else; choose a new folder, or delete that "
        "one first"
    )


def _holds(folder: Path, episodes: Episodes) -> bool:
    try:
        stored = read(folder) if folder.is_dir() else None
    except InputError:
        return False
    if stored is None or sorted(stored.ids) != sorted(episodes.ids):
        return False
    stored = stored.take(pd.Index(stored.ids).get_indexer(episodes.ids))
    same_times = np.array_equal(stored.time, episodes.time)
    return same_times and digest(stored) == digest(episodes)


def _to_arrow(episodes: Episodes) -> pa.Table:
    stay = episodes.stay

    def per_stay(values: np.ndarray | None) -> pa.Array | None:
        return None if values is None else pa.array(values).take(stay)

    columns = {
        "episode_id": per_stay(episodes.ids),
        "patient_id": per_stay(episodes.patient),
        "time": episodes.time if episodes.timed else None,
        "action": pa.array(episodes.action, mask=episodes.action == NO_ACTION),
        "reward": episodes.reward,
        "terminal": (episodes.terminal[stay] & episodes.last).astype(np.int8),
        "behavior_prob": episodes.behavior_prob,
        "outcome": per_stay(episodes.outcome),
        "split": pa.array(SPLITS).take(episodes.split[stay]),
    }
    features = {
        name: pa.array(episodes.values[:, index], mask=~episodes.measured[:, index])
        for index, name in enumerate(episodes.features)
    }
    present = {name: cells for name, cells in columns.items() if cells is not None}
    carried = {
        name: pa.array(column, from_pandas=True)
        for name, column in episodes.carried.items()
    }
    return pa.table(present | features | carried)
