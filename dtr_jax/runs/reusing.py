"""Begins a run with the stages that a finished one has already trained alike."""

import json
import re
from collections.abc import Callable
from itertools import takewhile
from os import PathLike
from typing import Any

from dtr_jax.learning.loop import Checkpoint
from dtr_jax.learning.masking import is_masked
from dtr_jax.learning.stage import Stage
from dtr_jax.paths import as_path
from dtr_jax.runs.folder import RunFolder
from dtr_jax.runs.manifest import Manifest
from dtr_jax.runs.methods import find_method
from dtr_jax.runs.run import Run, load
from dtr_jax.runs.snapshots import copy_snapshots
from dtr_jax.settings import plain

Recipe = tuple[str, Any]  # A method's name and its config.


def shared_stages(one: Recipe, other: Recipe) -> list[Stage]:
    """The first stages of both, as far as the same data and seed give the same results.

    A stage is a frozen dataclass that holds all its settings, so equal ones are alike.
    """
    if is_masked(one[1]) != is_masked(other[1]) or not all(
        map(_is_closed, (one, other))
    ):
        return []
    stages = (find_method(name).stages(config) for name, config in (one, other))
    alike = takewhile(lambda pair: pair[0] == pair[1], zip(*stages, strict=False))
    return [stage for stage, _ in alike if stage.steps]


def head_start(
    source: Run | str | PathLike[str],
    wanted: Manifest,
    start: Checkpoint,
    folder: RunFolder | None,
    say: Callable[[str], None],
) -> Checkpoint:
    """`start`, moved past the stages that `source` shares. `folder` gets their logs."""
    if isinstance(source, Run):
        name, stored = source.name, source.manifest
    else:
        name, stored = source, Manifest.read(as_path(source))
    stages = _reusable(stored, wanted)
    if isinstance(stages, str):
        say(f"nothing of {name} is reused: {stages}")
        return start
    donor = load(source)
    results = {stage.name: donor.results[stage.name] for stage in stages}
    at = Checkpoint(sum(stage.steps for stage in stages), start.results | results, [])
    if folder:
        if donor.path:
            folder.copy_metrics(RunFolder(donor.path), at.step)
            copy_snapshots(donor.path, folder.path, at.step)
        folder.save(at)
    say(f"reusing {', '.join(results)} from {donor.name}")
    return at


def _reusable(stored: Manifest, wanted: Manifest) -> list[Stage] | str:
    """The stages, or why there are none."""
    if stored.environments != wanted.environments:
        return "it was trained with other versions or on another kind of device"
    if stored.data_hash != wanted.data_hash:
        return "the data or its task differs"
    if stored.seed != wanted.seed:
        return "the seed differs"
    if any(_names_code(one.method, one.config) for one in (stored, wanted)):
        return "code of your own may have changed"
    return shared_stages(_recipe(stored), _recipe(wanted)) or "the first stage differs"


def _recipe(manifest: Manifest) -> Recipe:
    kind = type(find_method(manifest.method).presets["default"])
    return manifest.method, manifest.settings(kind)


def _is_closed(recipe: Recipe) -> bool:
    """Whether the config alone says what is trained."""
    name, config = recipe
    return not (_names_code(name, plain(config)) or find_method(name).borrows(config))


def _names_code(method: str, config: dict[str, Any]) -> bool:
    return bool(re.search(r'"[\w.]+:[\w.]+"|"<function ', json.dumps([method, config])))
