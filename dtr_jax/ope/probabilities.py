"""A policy from anywhere else, as a table of its action probabilities."""

import re
from os import PathLike

import numpy as np
import pandas as pd

from dtr_jax.data.columns import policy_layout
from dtr_jax.data.episodes import Episodes
from dtr_jax.data.files import read_file
from dtr_jax.data.names import normalize, squash
from dtr_jax.data.numbers import Numbers
from dtr_jax.data.stays import group
from dtr_jax.data.table import Table, from_frame
from dtr_jax.data.task import MAX_ACTIONS, Task
from dtr_jax.data.times import parse_time
from dtr_jax.errors import InputError
from dtr_jax.paths import as_path
from dtr_jax.policy.conduct import Chances, certain

ROUNDING = 0.02  # How far from 1 a row's sum may be.

ProbabilitySource = str | PathLike[str] | pd.DataFrame


def read_probabilities(source: ProbabilitySource, stays: Episodes) -> Chances:
    """A row for each step of `stays`, from a table in the format of `predict`.

    It may hold other stays too, and more actions than the data's task fixes. With no
    `p_` columns, its `action` is certain.
    """
    if isinstance(source, pd.DataFrame):
        table = from_frame(source)
    elif isinstance(source, str | PathLike):
        table = read_file(as_path(source), stays.task)
    else:
        raise InputError(
            f"cannot read probabilities from a {type(source).__name__}; pass a path or "
            "a DataFrame with the columns episode_id, time, p_0, p_1, ..."
        )
    names = _probability_columns(table, stays)
    layout = policy_layout(
        table, Task(columns=stays.task.columns), names, decisions_open=True
    )
    roles, columns = layout.roles, list(layout.features.values())
    table = table.keep(table.filled(roles["episode_id"]))
    if not len(table.rows):
        raise InputError(f"{table.origin} has no rows; add one row per decision")
    if not columns and ("action" not in roles or "reward" in map(squash, table.names)):
        raise InputError(
            f"{table.origin} holds no advice; give it the columns p_0 to "
            f"p_{stays.num_actions - 1}, or the policy's 'action' and no 'reward'"
        )
    numeric = [roles[role] for role in ("time", "action") if role in roles]
    numbers = Numbers(table, [*numeric, *columns])
    time = parse_time(table, roles["time"], numbers) if "time" in roles else None
    rows = _rows_of(stays, table, roles, time)
    if columns:
        return _chances(table, columns, numbers)[rows]
    fix = f"use 0 to {stays.num_actions - 1}"
    action = numbers.parse(roles["action"], fix)
    known = np.isin(action, np.arange(stays.num_actions))
    table.refuse(roles["action"], ~known, f"is not one of the data's actions; {fix}")
    return certain(action[rows], stays.num_actions)


def _probability_columns(table: Table, stays: Episodes) -> list[str]:
    matches = (re.fullmatch(r"p(\d{1,9})", squash(name)) for name in table.names)
    found = {
        int(match[1]): normalize(name)
        for match, name in zip(matches, table.names, strict=True)
        if match
    }
    if not found:
        return []
    count, most = max(max(found) + 1, stays.num_actions), stays.task.num_actions
    if count > (most := most or MAX_ACTIONS):
        raise InputError(
            f"{table.origin} has the column '{found[count - 1]}', but the actions are "
            f"0 to {most - 1}; number the columns from p_0"
        )
    for action in range(count):
        if action not in found:
            raise InputError(
                f"{table.origin} has no column 'p_{action}'; give one for each action "
                f"from 0 to {count - 1}"
            )
    return [found[action] for action in range(count)]


def _chances(table: Table, columns: list[int], numbers: Numbers) -> Chances:
    fix = "write a probability from 0 to 1"
    chances = np.empty((len(table.rows), len(columns)))
    for action, column in enumerate(columns):
        chances[:, action] = chance = numbers.parse(column, fix)
        inside = (chance >= 0) & (chance <= 1 + 1e-6)
        table.refuse(column, ~inside, f"is not a probability; {fix}")
    total = chances.sum(axis=1)
    for row in np.flatnonzero(np.abs(total - 1) > ROUNDING + 1e-9)[:1]:
        raise InputError(
            f"{table.origin}, {table.row_name(row)}: the probabilities add up to "
            f"{total[row]:.4g}, not 1; divide each by the sum, and round less"
        )
    return chances / total[:, None]


def _rows_of(
    stays: Episodes, table: Table, roles: dict[str, int], time: np.ndarray | None
) -> np.ndarray:
    """The table's row for each step. A stay's rows go by time or, with none, follow
    the order of the data's rows."""
    given = group(table, roles["episode_id"], time)
    index = pd.Index(given.ids).get_indexer(stays.ids)
    lengths = np.append(np.diff(given.offsets), 0)[index]
    for stay in np.flatnonzero(lengths != stays.lengths)[:1]:
        raise InputError(
            f"{table.origin} has {lengths[stay]} rows for stay '{stays.ids[stay]}', "
            f"and the data has {stays.lengths[stay]}; give one row for each decision "
            "of every stay in the split (--split), with its id as the data writes it"
        )
    rows = given.order[given.offsets[index][stays.stay] + stays.position]
    if time is None:
        rows[np.lexsort((stays.row, stays.stay))] = rows.copy()
    elif stays.timed:
        for step in np.flatnonzero(~_same_times(time[rows], stays.time))[:1]:
            raise table.error(
                roles["time"],
                rows[step],
                f"is not the data's time for that decision, {stays.time[step]}; copy "
                "episode_id and time from the data",
            )
    return rows


def _same_times(given: np.ndarray, own: np.ndarray) -> np.ndarray:
    """But for what saving a table rounds away."""
    dated = [time.dtype.kind == "M" for time in (given, own)]
    if all(dated):
        return np.abs(given - own) < np.timedelta64(1, "m")
    if any(dated):
        return np.zeros(len(own), bool)
    return np.isclose(given, own, rtol=1e-6, atol=0.01)
