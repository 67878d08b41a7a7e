"""A run's Orbax checkpoints. Orbax restores a flipped bit, so each file is hashed."""

import hashlib
import re
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from dtr_jax.backend import first_device
from dtr_jax.data.writing import SCRATCH, staged
from dtr_jax.errors import InputError
from dtr_jax.learning.loop import Checkpoint

SPARE = 2**20  # Bytes, for what Orbax writes beside the arrays.
HASHES = "SHA256SUMS"  # In the form of `sha256sum`. Format 1 has none.


class Damaged(InputError):
    """A checkpoint is not as it was written."""


class Checkpoints:
    def __init__(self, run: Path) -> None:
        self._path = run.resolve() / "checkpoints"

    def steps(self) -> list[int]:
        """Oldest first."""
        names = (path.name for path in self._path.glob("*"))
        return sorted(int(name) for name in names if name.isdecimal())

    def save(self, checkpoint: Checkpoint, ends: Sequence[int]) -> None:
        """Write it whole or not at all, and only then drop older ones.

        `ends` are the steps at which stages end. A finished run keeps the last two of
        those, since a stage's state is large and may follow single patients.
        """
        tree = {"results": checkpoint.results, "progress": checkpoint.progress}
        finished = checkpoint.step == ends[-1]
        with staged(self._path / str(checkpoint.step)) as draft:
            # As NumPy arrays, which open on any device.
            _undisturbed(_write, jax.tree.map(np.asarray, tree), draft)
            (draft / HASHES).write_text(_hashes(draft), encoding="utf-8")
            if finished:  # Before the run counts as such, or a kill could leave these.
                self._drop_states(ends)
        steps = self.steps()
        ended = [step for step in steps if step in ends]
        kept = ended[-2:] if finished else ended[-1:] + steps[-2:]
        for step in sorted(set(steps) - set(kept)):
            self._drop(str(step))

    def restore(self, step: int) -> Checkpoint:
        folder = self._path / str(step)
        damaged = Damaged(f"the checkpoint {folder} is damaged")
        if (folder / HASHES).is_file():
            listed = (folder / HASHES).read_text(encoding="utf-8", errors="replace")
            if listed != _hashes(folder):
                raise damaged
        first_device()  # Orbax needs it, and its failure would pass for damage.
        try:
            handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=_alone())
            with ocp.Checkpointer(handler, multiprocessing_options=_alone()) as reader:
                tree = _undisturbed(reader.restore, folder / "default")
            return Checkpoint(step, tree["results"], list(tree["progress"]))
        except Exception as error:  # Orbax raises many kinds, and bare ones too.
            raise damaged from error

    def latest(self, say: Callable[[str], None]) -> Checkpoint | None:
        """The newest sound checkpoint. Damaged ones on the way are named."""
        for step in reversed(self.steps()):
            try:
                return self.restore(step)
            except Damaged as error:
                say(str(error))
        return None

    def set_aside_after(self, step: int) -> None:
        """Make room for the checkpoints that follow `step`, and delete nothing."""
        for later in (n for n in self.steps() if n > step):
            aside = self._path / f"{later}.damaged"
            while aside.exists():
                aside = aside.with_name(f"{aside.name}.again")
            (self._path / str(later)).rename(aside)

    def _drop_states(self, ends: Sequence[int]) -> None:
        """Every checkpoint from within a stage, those that were set aside included."""
        for name in sorted(path.name for path in self._path.iterdir()):
            found = re.fullmatch(r"(\d+)(\.damaged(\.again)*)?", name)
            if found and int(found[1]) not in ends:
                self._drop(name)

    def _drop(self, name: str) -> None:
        # Renamed first, so that no kill can leave half a checkpoint.
        shutil.rmtree((self._path / name).rename(self._path / f"{SCRATCH}{name}"))


def _undisturbed(work: Callable[..., Any], *arguments: Any) -> Any:
    """Make Ctrl-C wait, or each of Orbax's threads would print a traceback."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


def _alone() -> ocp.options.MultiprocessingOptions:
    """Or Orbax would wait for every process that trains the run."""
    here = jax.process_index()
    return ocp.options.MultiprocessingOptions(here, active_processes={here})


def _write(tree: Any, folder: Path) -> None:
    # Orbax meets a full disk with a traceback from each of its threads. Trying the
    # space first also finds a quota, which the disk's free space does not show.
    folder.write_bytes(bytes(sum(x.nbytes for x in jax.tree.leaves(tree)) + SPARE))
    folder.unlink()
    options = ocp.CheckpointManagerOptions(
        enable_async_checkpointing=False, create=False, multiprocessing_options=_alone()
    )
    try:
        with ocp.CheckpointManager(folder.parent, options=options) as manager:
            manager.save(int(folder.name), args=ocp.args.StandardSave(tree))
    except ValueError as error:  # TensorStore's kind for every failure.
        raise OSError(str(error).partition(" [source locations")[0]) from error
    for marker in folder.rglob("commit_success.txt"):
        marker.write_bytes(b"")  # It held this machine's path.


def _hashes(folder: Path) -> str:
    lines = []
    # Hidden files are a file manager's, and none of Orbax's.
    for name in sorted(p.relative_to(folder).as_posix() for p in folder.rglob("[!.]*")):
        if name != HASHES and (folder / name).is_file():
            with (folder / name).open("rb") as file:
                lines.append(
                    f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {name}\n"
                )
    return "".join(lines)
