"""A study on disk. Each result is a file written whole, so shards need not talk."""

import json
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from dtr_jax.data.dataset import write_dataset
from dtr_jax.data.episodes import Episodes
from dtr_jax.data.reading import read
from dtr_jax.data.writing import staged
from dtr_jax.errors import InputError
from dtr_jax.studies.logs import Log
from dtr_jax.studies.plan import Cell, Training, score_key

MARK = ".dtr-study"


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    def check(self) -> None:
        # The mark is made first, so another shard's files never show without it.
        taken = self.path.exists() and (self.path.is_file() or any(self.path.iterdir()))
        if taken and not (self.path / MARK).is_file():
            raise InputError(
                f"{self.path} holds something other than a study; choose a new folder"
            )

    def create(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / MARK).touch()

    def lock(self) -> FileLock:
        return FileLock(self.path / ".lock")

    def run(self, training: Training) -> Path:
        return self.path / "runs" / training.key

    def holds(self, training: Training) -> bool:
        return self.run(training).exists() and bool(self.record(training.key))

    def episodes(self, log: Log) -> Episodes:
        """A simulated log is stored once, so that every shard and run has the same."""
        if log.simulation is None:
            return log.load()
        path = self.path / "data" / log.simulation
        with self.lock():
            if not path.exists():
                write_dataset(log.load(), path)
        return read(path)

    def record(self, key: str) -> Any:
        """None if there is none yet."""
        path = self._file(key, "json")
        if not path.exists():
            return None
        try:
            return dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError):
            raise InputError(f"{path} is damaged; delete it to redo it") from None

    def failure(self, *keys: str) -> str | None:
        """Why one of these has no record, if it was tried."""
        for key in keys:
            if not self._file(key, "json").exists():
                try:
                    text = self._file(key, "txt").read_text(encoding="utf-8")
                except FileNotFoundError:  # A shard may remove it at any moment.
                    continue
                return text.partition("\n")[0]
        return None

    def forget(self, key: str) -> None:
        self._file(key, "json").unlink(missing_ok=True)

    def forget_failure(self, key: str) -> None:
        self._file(key, "txt").unlink(missing_ok=True)

    def attempt(self, key: str, work: Callable[[], Any]) -> None:
        """Record what `work` returns, or else why it failed."""
        try:
            suffix, text = "json", json.dumps(work())
        except Exception as error:  # A user's method may raise anything.
            kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
            suffix, text = (
                "txt",
                f"{kind}{str(error).strip()}\n\n{traceback.format_exc()}",
            )
        with staged(self._file(key, suffix)) as draft:
            draft.write_text(text, encoding="utf-8", errors="replace")

    def run_failure(self, cell: Cell, training: Training) -> str | None:
        return self.failure(training.key, *[training.validation_key] * cell.tuned)

    def winner(self, cell: Cell, fold: int) -> Training | None:
        """The candidate that validates best, once each has ended, if any ended well.

        A tie goes to the one that the file lists first.
        """
        merit = {}
        for one in cell.folds[fold]:
            if found := self.record(one.validation_key if cell.tuned else one.key):
                merit[one] = found.get("low", 0)
            elif not self.run_failure(cell, one):
                return None
        return max(merit, key=merit.__getitem__, default=None)

    def winners(self, cell: Cell) -> list[Training]:
        """Of every fold, or of none."""
        found = [self.winner(cell, fold) for fold in range(len(cell.folds))]
        return [one for one in found if one] if all(found) else []

    def score_key(self, cell: Cell) -> str | None:
        winners = self.winners(cell)
        return score_key(cell.log, winners) if winners else None

    def _file(self, key: str, suffix: str) -> Path:
        return self.path / "records" / f"{key}.{suffix}"
