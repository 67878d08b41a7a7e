"""A stage's weights along the way, from which a report draws its validation curves.

Nothing is estimated while a run trains, so the curves can neither slow it nor pick
its checkpoints.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import jax
import numpy as np

from dtr_jax.data.writing import staged
from dtr_jax.errors import InputError
from dtr_jax.learning.loop import ROUNDS, round_end
from dtr_jax.learning.pricing import Pricing
from dtr_jax.learning.stage import Results, Stage

FOLDER = "snapshots"
MOST = 4  # For one stage, as are the bytes.
MOST_BYTES = 2**25


class Snapshot(NamedTuple):
    step: int  # Counted over all stages.
    stage: str
    results: Results  # As if training had stopped there.


def keep_snapshot(run: Path, stage: Stage, begins: int, step: int, result: Any) -> None:
    """At evenly spaced rounds, the last among them."""
    leaves = jax.tree.leaves(result)
    room = min(MOST, MOST_BYTES // max(sum(leaf.nbytes for leaf in leaves), 1))
    rounds = np.arange(1, room + 1) * ROUNDS // max(room, 1)
    if step in {round_end(stage, n) for n in rounds}:
        with staged(_file(run, begins + step, stage.name)) as draft:
            np.savez(draft, *leaves)


def copy_snapshots(source: Path, run: Path, until: int) -> None:
    for step, stage in _kept(source):
        if step <= until:
            with staged(_file(run, step, stage)) as draft:
                shutil.copyfile(_file(source, step, stage), draft)


def snapshots(run: Path, final: Results) -> Iterator[Snapshot]:
    kept = _kept(run)
    for step, stage in kept:
        path = _file(run, step, stage)
        try:
            with np.load(path, allow_pickle=False) as file:
                result = jax.tree.unflatten(
                    jax.tree.structure(final[stage]), file.values()
                )
        except (OSError, ValueError, KeyError, EOFError, BadZipFile):
            raise InputError(f"{path} is damaged; restore it, or delete it") from None
        later = {Pricing.name, *(name for at, name in kept if at > step)}
        earlier = {name: final[name] for name in final if name not in later}
        yield Snapshot(step, stage, earlier | {stage: result})


def _kept(run: Path) -> list[tuple[int, str]]:
    parts = (path.stem.partition("-") for path in (run / FOLDER).glob("*-*.npz"))
    return sorted((int(n), name) for n, _, name in parts if n.isdecimal())


def _file(run: Path, step: int, stage: str) -> Path:
    return run / FOLDER / f"{step}-{stage}.npz"
