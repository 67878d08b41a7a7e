"""A run on disk: its manifest, its checkpoints, its metrics and its lock."""

import json
import re
import shutil
from collections.abc import Generator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from dtr_jax.data.writing import SCRATCH, staged, write_errors
from dtr_jax.errors import InputError
from dtr_jax.learning.loop import Checkpoint
from dtr_jax.runs.checkpoints import Checkpoints
from dtr_jax.runs.events import Events
from dtr_jax.runs.manifest import FILE, Manifest

LOCK = f"{SCRATCH}lock"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoints = Checkpoints(path)
        self._metrics = path / "metrics.jsonl"
        self._fingerprints = path / "fingerprints.npy"
        self._events: Events | None = None
        self._ends: list[int] = []

    def held(self) -> Manifest | None:
        """The run that is here, or None if there is room for one."""
        names = [p.name for p in self.path.iterdir()] if self.path.is_dir() else []
        if FILE in names:
            return Manifest.read(self.path)
        if self.path.is_file() or not all(name.startswith(SCRATCH) for name in names):
            raise InputError(
                f"{self.path} already holds something else; choose a new folder"
            )
        return None

    @contextmanager
    def locked(self) -> Generator[None]:
        """Be the only writer. The system frees the lock when its process ends."""
        with ExitStack() as stack:
            with write_errors(self.path):
                self.path.resolve().mkdir(parents=True, exist_ok=True)
                try:
                    stack.enter_context(FileLock(self.path / LOCK, blocking=False))
                except Timeout:
                    raise InputError(
                        f"another process is training {self.path}; wait for it, stop "
                        "it, or choose a new folder"
                    ) from None
            yield

    def record(self, manifest: Manifest) -> None:
        with staged(self.path / FILE) as draft:
            draft.write_text(manifest.to_json(), encoding="utf-8")

    def begin(self, manifest: Manifest, fingerprints: np.ndarray, step: int) -> None:
        """Put the locked folder as it was at `step`, from which training goes on."""
        for place in ("", "checkpoints", "snapshots"):
            for draft in (self.path / place).glob(f"{SCRATCH}*/"):  # Of a killed run.
                shutil.rmtree(draft, ignore_errors=True)
        self._ends = list(manifest.ends.values())
        self.record(manifest)  # First, as it marks the folder as a run.
        self._write_fingerprints(fingerprints)
        self.checkpoints.set_aside_after(step)
        if self._metrics.is_file():
            text = self._metrics.read_text(encoding="utf-8", errors="replace")
            records = re.finditer(r'^\{"step": (\d+).*\}\n', text, re.MULTILINE)
            kept = [record[0] for record in records if int(record[1]) <= step]
            with staged(self._metrics) as draft:
                draft.write_text("".join(kept), encoding="utf-8")

    def fingerprints(self) -> np.ndarray:
        with suppress(OSError, ValueError, EOFError):
            found = np.load(self._fingerprints, allow_pickle=False)
            if isinstance(found, np.ndarray) and found.dtype == np.uint64:
                return found
        raise InputError(
            f"{self._fingerprints} is missing or damaged; restore it from a copy, or "
            "repeat the run's train command to make it again"
        )

    def mend(self, fingerprints: np.ndarray) -> None:
        """Write a finished run's fingerprints again if they are lost."""
        try:
            self.fingerprints()
        except InputError:
            self._write_fingerprints(fingerprints)

    def save(self, checkpoint: Checkpoint) -> None:
        self.checkpoints.save(checkpoint, self._ends)

    def log(self, step: int, metrics: dict[str, float]) -> None:
        record: dict[str, Any] = {"step": step, **metrics}
        with write_errors(self._metrics), self._metrics.open("ab") as file:
            file.write(json.dumps(record).encode() + b"\n")
        if self._events:
            self._events.add(step, metrics)

    def copy_metrics(self, source: "RunFolder", until: int) -> None:
        for step, metrics in source._records():
            if step <= until:
                self.log(step, metrics)

    def metrics(self) -> dict[str, tuple[list[int], list[float]]]:
        """Each metric's steps and values."""
        series: dict[str, tuple[list[int], list[float]]] = {}
        for step, metrics in self._records():
            for name, value in metrics.items():
                steps, values = series.setdefault(name, ([], []))
                steps.append(step)
                values.append(value)
        return series

    @contextmanager
    def tensorboard(self) -> Generator[None]:
        """Write the metrics so far as events, and then those that `log` is given."""
        with closing(Events(self.path)) as self._events:
            for record in self._records():
                self._events.add(*record)
            yield
        self._events = None

    def _write_fingerprints(self, fingerprints: np.ndarray) -> None:
        with staged(self._fingerprints) as draft:
            np.save(draft, fingerprints)

    def _records(self) -> list[tuple[int, dict[str, float]]]:
        lines = self._metrics.read_bytes() if self._metrics.is_file() else b""
        try:
            return [
                (int(record.pop("step")), {k: float(x) for k, x in record.items()})
                for record in map(json.loads, lines.splitlines())
            ]
        except (ValueError, TypeError, KeyError, AttributeError):
            raise InputError(
                f"{self._metrics} is damaged; restore it, or delete it"
            ) from None
