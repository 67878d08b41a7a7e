"""`extract`: from raw records to a dataset."""

from collections.abc import Generator
from contextlib import contextmanager
from os import PathLike, fspath
from time import monotonic

from dtr_jax.api.console import bars, console
from dtr_jax.cohorts import meds, sepsis, ventilation
from dtr_jax.cohorts.database import Report, database
from dtr_jax.cohorts.extraction import episodes_of
from dtr_jax.data.dataset import check_destination, write_dataset
from dtr_jax.data.episodes import Episodes
from dtr_jax.data.reading import read
from dtr_jax.errors import InputError, unknown
from dtr_jax.paths import as_path

_LOG_SECONDS = 5
_COHORTS = {
    "mimic-iv-sepsis": sepsis.prepare,
    "eicu-ventilation": ventilation.prepare,
    "meds": meds.prepare,
}


def extract(
    cohort: str,
    source: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    recipe: str | PathLike[str] | None = None,
    split: str | None = None,
    progress: bool = True,
) -> Episodes:
    """The cohort's stays, also stored in the folder `out`. Their `flow` says who left.

    `recipe` is `meddreamer` or `metro` for sepsis, a recipe file for `meds`, and a task
    file for `table`. `split="hash"` overrides a split by year, or MEDS's own.
    """
    if cohort not in (*_COHORTS, "table"):
        raise unknown("cohort", cohort, [*_COHORTS, "table"])
    if split not in (None, "hash"):
        raise unknown("split", str(split), ["hash"])
    if out is not None:
        check_destination(out)
    if cohort == "table":
        if split:
            raise InputError("to split a table by hash, list 'split' under `ignore`")
        episodes = read(source, recipe)
    else:
        path = as_path(source)
        name = None if recipe is None else fspath(recipe)
        with database() as db, _reporter(progress) as report:
            prepared = _COHORTS[cohort](db, path, name, split == "hash", report)
            episodes = episodes_of(db, prepared, report)
    return episodes if out is None else write_dataset(episodes, out)


@contextmanager
def _reporter(progress: bool) -> Generator[Report]:
    """A bar for each step; or in a log, a line as it starts and every few seconds."""
    log, steps, printed = console(progress), {}, {}
    with bars(log) as shown:

        def report(step: str, share: float) -> None:
            if step not in steps:
                steps[step] = shown.add_task(step, total=100)
            shown.update(steps[step], completed=100 * share)
            due = step not in printed or monotonic() - printed[step] > _LOG_SECONDS
            if due and not log.is_terminal:
                log.print(f"{step}: {share:.0%}")
                printed[step] = monotonic()

        yield report
