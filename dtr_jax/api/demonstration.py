"""`demo`: simulate, train both methods, and set estimates beside true values."""

from dataclasses import replace
from os import PathLike

from dtr_jax.api.catalogue import methods
from dtr_jax.api.console import console
from dtr_jax.api.reporting import report
from dtr_jax.api.simulation import simulate
from dtr_jax.api.training import train
from dtr_jax.ope.results import Evaluation
from dtr_jax.paths import as_path
from dtr_jax.reports.files import Destination

SIMULATOR = "icu-sepsis"
METHODS = ("meddreamer", "metro")
PAGE = "report.html"


def demo(
    out: str | PathLike[str] = "dtr-demo",
    *,
    preset: str = "quick",
    episodes: int = 21_233,
    progress: bool = True,
) -> list[Evaluation]:
    """Evaluations of the clinician, three trivial policies and both methods.

    Their report is written to `report.html` in the folder `out`.
    """
    log, folder = console(progress), as_path(out)
    for method in METHODS:  # A wrong preset is refused before anything is written.
        methods(method, preset=preset)
    Destination.claim(folder / PAGE, None)
    log.print(f"simulating {episodes:,} stays of {SIMULATOR}")
    data, runs = simulate(SIMULATOR, folder / "data", episodes=episodes), []
    for method in METHODS:
        log.print(f"training {method} ({preset})")
        path = folder / f"{method}-{preset}"
        runs.append(train(method, data, path, preset=preset, progress=progress))
    found = report(runs, folder / PAGE, data=data, progress=progress)
    learned = zip(found[-len(runs) :], METHODS, strict=True)
    return [
        replace(found[0], policy="clinician"),
        *found[1 : -len(runs)],
        *(replace(evaluation, policy=method) for evaluation, method in learned),
    ]
