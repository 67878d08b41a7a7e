"""Claims a folder: a new run begins, and only the same run goes on or is returned."""

import json
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dtr_jax.errors import InputError
from dtr_jax.learning.critic.kernel import KernelCritic
from dtr_jax.learning.loop import Checkpoint
from dtr_jax.runs.checkpoints import Damaged
from dtr_jax.runs.folder import RunFolder
from dtr_jax.runs.manifest import Manifest
from dtr_jax.settings import flatten, holds_function, merge, plain


class Request(NamedTuple):
    """The run that a command asks for."""

    manifest: Manifest
    settings: Any
    preset: Any  # The settings before the command's own changes.


@contextmanager
def claim(
    folder: RunFolder,
    request: Request,
    start: Checkpoint,
    fingerprints: np.ndarray,
    say: Callable[[str], None],
) -> Generator[tuple[Manifest, Checkpoint]]:
    """The run's manifest and how far it has come. An unfinished run is locked."""
    wanted, stored, last = request.manifest, folder.held(), None
    if not wanted.steps:
        raise InputError(f"no stage of '{wanted.method}' has a step; a run needs one")
    if stored and stored.steps in folder.checkpoints.steps():
        with suppress(Damaged):
            last = folder.checkpoints.restore(stored.steps)
    if stored and last:  # Not locked, as it may be read-only or asked for by several.
        _require_same(folder.path, stored, request, finished=True)
        if wanted.data_path not in (None, stored.data_path):
            folder.record(stored := replace(stored, data_path=wanted.data_path))
        folder.mend(fingerprints)
        say(f"{folder.path} is already finished")
        yield stored, last
        return
    with folder.locked():
        at = start
        if stored := folder.held():  # Again: another process may have come first.
            latest = folder.checkpoints.latest(say)
            # Format 1 has one neural critic, where later stages now read two.
            if stored.format == 1 and latest and KernelCritic.name in latest.results:
                raise _other_version(folder.path, stored)
            _require_same(folder.path, stored, request, finished=False)
            if latest:
                _require_fit(folder.path, stored, wanted, latest, start)
                at, wanted = latest, _continued(stored, wanted)
                say(f"resuming from step {at.step}")
        folder.begin(wanted, fingerprints, at.step)
        yield wanted, at


def _require_same(
    run: Path, stored: Manifest, request: Request, *, finished: bool
) -> None:
    """Refuse, by name, whatever differs. Where the data lies does not count.

    A key that is newer than the stored run counts as having its default. For a
    finished run, the preset's value passes too: the command did not ask for it.
    """
    wanted, settings, preset = request
    if stored.method != wanted.method:
        found = [f"the method is {stored.method}, not {wanted.method}"]
    else:
        changed = _changes(plain(stored.settings(type(settings))), wanted.config)
        if finished:
            chosen = _changes(merge(plain(preset), stored.config), wanted.config)
            changed = {key: changed[key] for key in changed if key in chosen}
        changed |= _changes({"seed": stored.seed}, {"seed": wanted.seed})
        found = [f"{key} is {was}, not {now}" for key, (was, now) in changed.items()]
        if stored.lender != wanted.lender:
            found.append("the world model differs")
        if stored.data_hash != wanted.data_hash:
            found.append("the data or its task differs")
    if found:
        more = f"; and {len(found) - 3} more" if len(found) > 3 else ""
        raise InputError(
            f"{run} holds another run ({'; '.join(found[:3])}{more}); "
            "choose a new folder, or repeat that run's settings"
        )
    if holds_function(settings):
        raise InputError(
            f"{run} holds a run, and a function cannot be compared with "
            "the one that it used; choose a new folder, or open it with load"
        )


def _require_fit(
    run: Path, stored: Manifest, wanted: Manifest, at: Checkpoint, start: Checkpoint
) -> None:
    """Refuse a checkpoint that this version's stages would not have written."""
    done = {name for name, end in wanted.ends.items() if end <= at.step}
    then, now = at.results["scaler"], start.results["scaler"]
    if not (
        stored.steps == wanted.steps
        and list(stored.stages.items()) in ([], list(wanted.stages.items()))
        and set(at.results) == done | set(start.results)
        and bool(at.progress) != (at.step in wanted.ends.values())
        and all(np.allclose(then[key], now[key], atol=0) for key in then.keys() & now)
    ):
        raise _other_version(run, stored)


def _other_version(run: Path, stored: Manifest) -> InputError:
    return InputError(
        f"{run} was begun by a version of '{stored.method}' with other stages or "
        "scaling; finish it with that version, or train in a new folder"
    )


def _continued(stored: Manifest, wanted: Manifest) -> Manifest:
    new = tuple(one for one in wanted.environments if one not in stored.environments)
    return replace(
        wanted,
        data_path=wanted.data_path or stored.data_path,
        environments=stored.environments + new,
    )


def _changes(old: dict[str, Any], new: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Both values under each dotted key that differs, as JSON has them."""
    old, new = (dict(flatten(json.loads(json.dumps(one)))) for one in (old, new))
    pairs = {key: (old.get(key), new.get(key)) for key in old | new}
    return {key: (was, now) for key, (was, now) in pairs.items() if was != now}
