"""`study`: train, choose, score and tabulate all that a study file asks for."""

import gc
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import jax
from jax.extend.backend import get_backend
from rich.console import Console

from dtr_jax.api.console import console
from dtr_jax.api.training import train as train_run
from dtr_jax.errors import InputError
from dtr_jax.paths import as_path
from dtr_jax.runs.folder import RunFolder
from dtr_jax.runs.reusing import shared_stages
from dtr_jax.runs.run import Run, load
from dtr_jax.studies.folder import StudyFolder
from dtr_jax.studies.judge import Judge
from dtr_jax.studies.logs import Log
from dtr_jax.studies.plan import Cell, Plan, Training, score_key, shard_of
from dtr_jax.studies.results import Study, collect
from dtr_jax.studies.writing import write_tables

# Compiled ones that are kept from run to run. On a CPU each takes a few MiB and up to
# 100 memory maps, of which Linux allows a process 65,530.
MOST_PROGRAMS = 250

Uses = Sequence[tuple[Cell, Training]]


def study(
    file: str | PathLike[str],
    out: str | PathLike[str],
    *,
    shard: str | None = None,
    train: bool = True,
    progress: bool = True,
) -> Study:
    """Do the study in `file`, and keep its runs and tables in the folder `out`.

    The same call resumes. A run that fails does not stop the others: it is listed in
    the result's `failures`, and the next call tries it again. `shard="2/4"` does the
    second of four parts. With `train=False`, the file is checked and the tables are
    written from what is finished.
    """
    path, part, log = as_path(file), shard_of(shard), console(progress)
    folder = StudyFolder(as_path(out))
    folder.check()
    with _importing_from(path.parent):
        log.print(f"checking {path} and its data")
        plan = Plan.of(path)
        jobs = list(plan.jobs())[part]
        folder.create()
        if train:
            _Worker(plan, folder, log).do(jobs)
    # So that a slow shard cannot replace newer tables with older ones.
    with folder.lock():
        found = collect(plan, folder, jobs)
        write_tables(found)
    return found


class _Worker:
    def __init__(self, plan: Plan, folder: StudyFolder, console: Console) -> None:
        self._plan, self._folder, self._console = plan, folder, console
        self._judge: Judge | None = None
        self._known: dict[str, dict[str, Any]] = defaultdict(dict)
        self._tried: set[str] = set()
        self._place = ""

    def do(self, jobs: Sequence[tuple[Log, Uses]]) -> None:
        # Or a grid would be decided without a run that is about to be tried again.
        for _, training in (use for _, uses in jobs for use in uses):
            self._folder.forget_failure(training.key)
            self._folder.forget_failure(training.validation_key)
        for number, (log, uses) in enumerate(jobs, start=1):
            self._place = f"[{number}/{len(jobs)}]"
            if not uses:
                what = f"scoring the controls on {log.name}"
                self._ensure(score_key(log, []), what, log, Judge.controls)
            for cell, training in uses:
                self._advance(cell, training)
            if len(get_backend().live_executables()) > MOST_PROGRAMS:
                jax.clear_caches()
                gc.collect()

    def _advance(self, cell: Cell, training: Training) -> None:
        """Whoever ends a cell's last run scores it, in whichever shard."""
        folder, log, name = self._folder, cell.log, cell.describe(training)
        scored = (key := folder.score_key(cell)) and folder.record(key)
        if not (scored or folder.holds(training)):
            folder.forget(training.key)  # It was deleted, and is needed again.
        work = partial(self._train, training)
        self._ensure(training.key, f"training {name}", log, work)
        if cell.tuned and folder.record(training.key):
            self._ensure(
                training.validation_key,
                f"validating {name}",
                log,
                lambda judge: judge.validate(self._open(training), training.fold),
            )
        winners = folder.winners(cell)
        if winners and all(map(folder.holds, winners)):
            self._ensure(
                score_key(log, winners),
                f"scoring {cell}",
                log,
                lambda judge: judge.score(list(map(self._open, winners))),
            )

    def _ensure(
        self, key: str, what: str, log: Log, work: Callable[[Judge], Any]
    ) -> None:
        if key in self._tried or self._folder.record(key):
            return
        self._tried.add(key)
        self._console.print(f"{self._place} {what}")
        self._folder.attempt(key, lambda: work(self._judge_of(log)))
        if failure := self._folder.failure(key):
            self._console.print(f"  failed: {failure}")

    def _judge_of(self, log: Log) -> Judge:
        """Only the present log's is kept."""
        if self._judge is None or self._judge.log is not log:
            self._judge = Judge(log, self._folder.episodes(log), self._known[log.name])
        return self._judge

    def _train(self, training: Training, judge: Judge) -> dict[str, Any]:
        """A reused stage counts with the time that it took where it was trained."""
        setting, out = training.setting, self._folder.run(training)
        (donor, lent), resumed = self._donor(training, judge.log), out.exists()
        start = time.perf_counter()
        run = train_run(
            setting.method,
            judge.folds[training.fold],
            out,
            preset=setting.preset,
            seed=training.seed,
            set=setting.changes,
            reuse=donor,
            progress=not self._console.quiet,
        )
        own = time.perf_counter() - start
        reused = [name for name in run.manifest.stages if name not in run.seconds]
        if resumed or not set(reused) <= set(lent):
            return {"seconds": None}
        earlier = {name: lent[name] for name in reused}
        return {"seconds": own + sum(earlier.values()), "stages": earlier | run.seconds}

    def _donor(
        self, training: Training, log: Log
    ) -> tuple[Run | None, dict[str, float]]:
        """The sound run that shares the most stages with it, and their times."""
        offers = [
            (len(shared), self._folder.record(other.key).get("stages", {}), other)
            for cell in self._plan.cells[log]
            if cell.seed == training.seed
            for other in cell.folds[training.fold]
            if self._folder.holds(other)
            and (shared := shared_stages(training.setting.recipe, other.setting.recipe))
        ]
        for _, times, other in sorted(offers, key=lambda x: (-x[0], not x[1])):
            with suppress(InputError):
                RunFolder(self._folder.run(other)).metrics()
                return self._open(other), times
        return None, {}

    def _open(self, training: Training) -> Run:
        return load(self._folder.run(training), training.setting.method)


@contextmanager
def _importing_from(home: Path) -> Generator[None]:
    """So that `module:attribute` finds a file beside the study; last, so that no file
    there can stand in for a library."""
    sys.path.append(entry := str(home.resolve()))
    try:
        yield
    finally:
        sys.path.remove(entry)
