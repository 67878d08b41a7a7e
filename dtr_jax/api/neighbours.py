"""`nearest`: the patients most like a given one, what they got and how they did."""

import math
import os
import re
from dataclasses import replace
from difflib import get_close_matches
from numbers import Integral
from os import PathLike

import numpy as np
import pandas as pd

from dtr_jax.data.episodes import Episodes
from dtr_jax.data.reading import Source, read, read_for_policy
from dtr_jax.data.task_file import TaskSource
from dtr_jax.errors import InputError
from metro_jax.similarity import SimilarityConfig
from metro_jax.similarity.kernel import fit_kernel
from metro_jax.similarity.profiles import PARTS, part_columns, read_profiles


def nearest(
    stay: Source | int,
    data: Source,
    k: int = 10,
    *,
    task: TaskSource = None,
    steps: int | None = None,
    weights: tuple[float, float, float] | None = None,
) -> pd.DataFrame:
    """The `k` stays in `data` most like `stay`, the most similar first.

    `stay` is an episode id in `data`, or a table of one stay, which may still be under
    way. Its rows, or the first `steps` of them, are compared with as many from the
    start of every other patient's stays. The `weights` of demographics, trajectories
    and comorbidities are learned from `data` unless given.
    """
    _require_count("k", k)
    if steps is not None:
        _require_count("steps", steps)
    episodes = read(data, task)
    query = _find(stay, episodes)
    others = episodes.take(_other_patients(query, episodes))
    rows = int(min(query.lengths[0], steps or math.inf))
    config = SimilarityConfig(steps=rows)
    if weights is not None:
        config = replace(config, weights=tuple(weights), learn_weights=False)
    columns = part_columns(others)
    if not query.measured[:rows, [each for part in columns for each in part]].any():
        raise InputError(
            f"stay '{query.ids[0]}' has no measured value to compare in its first "
            f"{rows} row(s); fill in at least one of the features of similarity"
        )

    profiles = read_profiles(others, rows)
    kernel = fit_kernel(others, profiles, config)
    parts = kernel.parts(profiles, read_profiles(query, rows, others))[..., 0]
    similarity = (kernel.weights @ parts).clip(0, 1)
    best = np.argsort(-similarity, kind="stable")[:k]
    present = {name: part for part, name in enumerate(PARTS) if columns[part]}
    table = pd.DataFrame(
        {
            "episode_id": others.ids[best],
            "similarity": similarity[best],
            **{name: parts[part, best] for name, part in present.items()},
            **_care_and_results(others.take(best), rows),
        }
    )
    table.attrs["weights"] = {
        name: float(kernel.weights[part]) for name, part in present.items()
    }
    return table


def _require_count(name: str, value: object) -> None:
    if not isinstance(value, Integral) or int(value) < 1:
        raise InputError(f"{name} is {value!r}; use a whole number from 1")


def _find(stay: Source | int, episodes: Episodes) -> Episodes:
    """The one stay that `stay` names or holds, with the features of `episodes`."""
    if not isinstance(stay, str | Integral | PathLike | pd.DataFrame | Episodes):
        raise InputError(
            f"stay is a {type(stay).__name__}; pass an episode id, as text or a whole "
            "number, or a table of one stay"
        )
    if isinstance(stay, str | int | Integral):
        stay = str(stay)
        if (match := episodes.ids == stay).any():
            return episodes.take(match)
        if not os.path.exists(os.path.expanduser(stay)):
            (near,) = get_close_matches(stay, episodes.ids, n=1, cutoff=0)
            raise InputError(
                f"the data has no episode_id '{stay}', and no file has that name; "
                f"the nearest id is '{near}'"
            )
    try:
        query = read_for_policy(
            stay,
            task=episodes.task,
            features=episodes.features,
            num_actions=episodes.num_actions,
            decisions_open=True,
        )
    except InputError as error:  # The reader speaks of a run, and here there is none.
        message = re.sub(r"\bthe run\b", "the dataset", str(error))
        raise InputError(f"in the stay to compare: {message}") from None
    if len(query) > 1:
        raise InputError(
            f"the stay to compare holds {len(query):,} stays, such as "
            f"'{query.ids[0]}' and '{query.ids[1]}'; pass one stay's rows, or its id"
        )
    return query


def _other_patients(query: Episodes, episodes: Episodes) -> np.ndarray:
    patients = list(episodes.patient[episodes.ids == query.ids[0]])
    # Where a table names no patient, the stay's id stands in, and may be anyone's.
    if query.patient[0] != query.ids[0] or not patients:
        patients.append(query.patient[0])
    others = ~np.isin(episodes.patient, patients)
    if not others.any():
        raise InputError(
            f"the data holds only the patient of stay '{query.ids[0]}'; pass data "
            "with other patients to compare with"
        )
    return others


def _care_and_results(stays: Episodes, rows: int) -> dict[str, object]:
    actions = np.split(stays.action, stays.offsets[1:-1])
    at_last_row = [each[rows - 1] if len(each) >= rows else None for each in actions]
    return {
        "action": pd.array(at_last_row, dtype="Int32"),
        "actions": [each.tolist() for each in actions],
        **{
            f"{name}_doses": [doses[each].tolist() for each in actions]
            for name, doses in stays.task.doses().items()
        },
        "return": stays.returns,
        "length": stays.lengths,
        "terminal": stays.terminal,
        **({} if stays.outcome is None else {"outcome": stays.outcome}),
    }
