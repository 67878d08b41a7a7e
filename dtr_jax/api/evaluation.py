"""`evaluate`: from runs, or tables of probabilities, to estimates of their value."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import pandas as pd

from dtr_jax.api.console import console
from dtr_jax.api.scoring import Scorer
from dtr_jax.data.reading import Source
from dtr_jax.data.task_file import TaskSource
from dtr_jax.errors import InputError
from dtr_jax.ope.probabilities import ProbabilitySource
from dtr_jax.ope.results import Evaluation
from dtr_jax.runs.run import Run, load
from dtr_jax.runs.scoring import Scored

RunSource = Run | str | PathLike[str]
Runs = RunSource | Sequence[RunSource]
Tables = ProbabilitySource | Sequence[ProbabilitySource]


def evaluate(
    runs: Runs = (),
    data: Source | None = None,
    *,
    probabilities: Tables = (),
    split: str = "test",
    outcome: str | Sequence[str] = (),
    band: float | Sequence[float] = (),
    task: TaskSource = None,
    method: str | None = None,
    progress: bool = True,
) -> Evaluation | list[Evaluation]:
    """Estimate the value of one policy, or of each in a list.

    A policy is a run, or a table of `probabilities` in the format of `predict`.
    `data` defaults to what each run was trained on, and `split` picks its stays.
    `outcome` adds logged quantities to the usual ones, and `band` gives the edges
    between the subgroups of severity.
    """
    scorer = Scorer(data, task, split, listed(outcome), listed(band), console(progress))
    found = [one.evaluation for one in score_all(scorer, runs, probabilities, method)]
    in_lists = [x for x in (runs, probabilities) if isinstance(x, list | tuple) and x]
    return found if in_lists or len(found) > 1 else found[0]


def score_all(
    scorer: Scorer, runs: Runs, probabilities: Tables, method: str | None
) -> list[Scored]:
    opened, tables = open_runs(runs, method), listed(probabilities)
    if not opened and not tables:
        raise InputError("give a run, or a table of probabilities (--probabilities)")
    names = [
        f"probabilities {number}" if isinstance(table, pd.DataFrame) else str(table)
        for number, table in enumerate(tables, start=1)
    ]
    outside = list(map(scorer.of_table, names, tables))  # Its mistakes show early.
    return [*map(scorer.of_run, opened), *outside]


def open_runs(runs: Runs, method: str | None) -> list[Run]:
    return [load(run, method) for run in listed(runs)]


def listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]
