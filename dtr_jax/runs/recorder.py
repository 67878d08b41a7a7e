"""What watches training: progress bars, the metrics file, snapshots and checkpoints."""

import time
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from rich.progress import Progress, TaskID

from dtr_jax.learning.loop import Checkpoint, Observer
from dtr_jax.learning.stage import Stage
from dtr_jax.runs.folder import RunFolder
from dtr_jax.runs.profiling import Profiler
from dtr_jax.runs.snapshots import keep_snapshot

CHECKPOINT_SECONDS = 10.0  # The least time between checkpoints within a stage.


class Recorder(Observer):
    def __init__(
        self,
        stages: Sequence[Stage],
        bars: Progress,
        folder: RunFolder | None,
        profiler: Profiler | None = None,
    ) -> None:
        begins = accumulate((stage.steps for stage in stages), initial=0)
        self._begins = dict(zip(stages, begins, strict=False))
        self._ending = {
            at + x.steps: x.name for x, at in self._begins.items() if x.steps
        }
        self._bars, self._folder, self._profiler = bars, folder, profiler
        self._tasks: dict[Stage, TaskID] = {}
        self._saved_at = self._ended_at = time.monotonic()
        self.seconds: dict[str, float] = {}  # Of each stage that has ended.

    def advanced(self, stage: Stage, step: int) -> None:
        if stage not in self._tasks:
            self._tasks[stage] = self._bars.add_task(stage.name, total=stage.steps)
        self._bars.update(self._tasks[stage], completed=step)
        if self._profiler:
            self._profiler.advanced(stage, step)

    def measured(self, stage: Stage, step: int, metrics: dict[str, float]) -> None:
        if self._folder:
            named = {f"{stage.name}/{name}": value for name, value in metrics.items()}
            self._folder.log(self._begins[stage] + step, named)
        # Bars are drawn only on a terminal; a log file gets a line now and then.
        console = self._bars.console
        if not console.is_terminal and (step == stage.steps or self._is_due()):
            console.print(f"{stage.name}: step {step} of {stage.steps}")

    def learned(self, stage: Stage, step: int, result: Any) -> None:
        if self._folder:
            keep_snapshot(self._folder.path, stage, self._begins[stage], step, result)

    def reached(self, checkpoint: Checkpoint) -> None:
        if self._is_due() or not checkpoint.progress:
            if self._folder:
                self._folder.save(checkpoint)
            self._saved_at = time.monotonic()
        if not checkpoint.progress:
            self.seconds[self._ending[checkpoint.step]] = (
                self._saved_at - self._ended_at
            )
            self._ended_at = self._saved_at

    def _is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS
