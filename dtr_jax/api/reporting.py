"""`report`: one HTML page for one or more policies."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike

import numpy as np

from dtr_jax.api.console import console
from dtr_jax.api.controls import controls
from dtr_jax.api.evaluation import Runs, Tables, listed, score_all
from dtr_jax.api.scoring import Scorer
from dtr_jax.data.episodes import SPLITS
from dtr_jax.data.reading import Source
from dtr_jax.data.task_file import TaskSource
from dtr_jax.errors import InputError
from dtr_jax.learning.training_data import TrainingData
from dtr_jax.ope.evaluation import Evidence
from dtr_jax.ope.results import Evaluation
from dtr_jax.reports.contents import Contents
from dtr_jax.reports.files import Destination
from dtr_jax.reports.page import charts_of, page
from dtr_jax.runs.methods import BUILT_IN, find_method
from dtr_jax.runs.scoring import Progress, Scored, score_snapshots

CURVE_ROWS = 5000  # Of the validation stays; each point of a curve refits the critic.


def report(
    runs: Runs = (),
    out: str | PathLike[str] = "report.html",
    *,
    data: Source | None = None,
    probabilities: Tables = (),
    split: str = "test",
    outcome: str | Sequence[str] = (),
    band: float | Sequence[float] = (),
    figures: str | PathLike[str] | None = None,
    stay: str | Sequence[str] = (),
    task: TaskSource = None,
    method: str | None = None,
    progress: bool = True,
) -> list[Evaluation]:
    """Write the page to `out`. Returns the controls' evaluations, then the policies'.

    The folder `figures` gets every figure as PNG, PDF and CSV. No single patient's
    data is shown, but for the ids in `stay`. The other options are those of `evaluate`.
    """
    destination, log = Destination.claim(out, figures), console(progress)
    scorer = Scorer(data, task, split, listed(outcome), listed(band), log)
    scored = score_all(scorer, runs, probabilities, method)
    contents = Contents(scored, split, tuple(map(str, listed(stay))))
    log.print("evaluating the controls and the validation curves")
    validation: dict[Evidence, Evidence] = {}
    contents = replace(
        contents,
        controls=controls(scored[0].evidence),
        progress=[_progress(one, scorer, method, validation) for one in scored],
    )
    log.print("drawing the figures")
    charts = charts_of(contents)
    destination.write(page(contents, charts), [c for cs in charts.values() for c in cs])
    return [*contents.controls, *(one.evaluation for one in scored)]


def _progress(
    scored: Scored, scorer: Scorer, method: str | None, found: dict[Evidence, Evidence]
) -> Progress:
    """Empty if the run has no folder, or the data no stays to validate on."""
    run = scored.run
    if run is None or run.path is None:
        return []
    if scored.evidence not in found:
        episodes = scorer.episodes_of(run)
        try:
            held_out = TrainingData.of(episodes).validation
        except InputError:
            return []
        chosen = np.isin(episodes.ids, held_out.ids[held_out.offsets[:-1] < CURVE_ROWS])
        marked = replace(episodes, split=chosen * SPLITS.index("validation"))
        found[scored.evidence] = Evidence.of(marked, "validation").overall()
    name = run.manifest.method
    learner = find_method(name if name in BUILT_IN or method is None else method)
    return list(score_snapshots(run, learner, found[scored.evidence]))
