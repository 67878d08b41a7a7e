"""Many seeds and dials in one compiled loop: `advance` under `vmap`."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from dtr_jax.device import loop_options
from dtr_jax.errors import InputError
from dtr_jax.learning.loop import (
    Progress,
    advance,
    refuse_divergence,
    round_ends,
    stage_keys,
    validate,
    zero_metrics,
)
from dtr_jax.learning.splitting import in_parts, overlaid
from dtr_jax.learning.stage import Results, Stage
from dtr_jax.learning.team import Team
from dtr_jax.learning.training_data import TrainingData
from dtr_jax.policy.tracking import take


def sweep(
    runs: Sequence[tuple[Sequence[Stage], int]],
    data: TrainingData,
    team: Team | None = None,
) -> list[Results]:
    """What `fit(stages, data, seed)` gives for each `(stages, seed)`, to rounding.

    The runs may differ in their seeds and dials alone. They take their steps side by
    side, and a `team` deals them out among its devices.
    """
    if len({jax.tree.structure(list(stages)) for stages, _ in runs}) != 1:
        raise InputError("a sweep takes runs that differ in seeds and dials alone")
    found: list[Results] = [{"scaler": data.scaler} for _ in runs]
    for index, stages in enumerate(zip(*(each for each, _ in runs), strict=True)):
        if stages[0].steps:
            keys = [stage_keys(seed, index) for _, seed in runs]
            best = _run_stages(stages, keys, data, found, team or Team())
            pairs = zip(found, best, strict=True)
            found = [results | {stages[0].name: new} for results, new in pairs]
    return found


def _run_stages(
    stages: Sequence[Stage],
    keys: Sequence[PRNGKeyArray],
    data: TrainingData,
    found: Sequence[Results],
    team: Team,
) -> list[Any]:
    runs, stage = range(len(stages)), stages[0]
    states, inputs = zip(
        *(stages[n].init(keys[n][0], data, found[n]) for n in runs), strict=True
    )

    def checked(n: int, progress: Progress, step: int, totals: Any) -> Progress:
        progress, score = validate(stages[n], progress, inputs[n])
        refuse_divergence(stage, step, totals, (score, progress.best))
        return progress

    kept = [
        checked(n, Progress(state, stage.result(state), np.float32(-np.inf)), 0, {})
        for n, state in enumerate(states)
    ]
    zeros = zero_metrics(stage, keys[0][1], states[0], inputs[0])
    # An input that all runs have, such as the data, is held once.
    own = jax.tree.map(lambda *x: None if _is_one(x) else np.stack(x), *inputs)
    shared = jax.tree.map(lambda *x: x[0] if _is_one(x) else None, *inputs)
    step_keys = jax.numpy.stack([pair[1] for pair in keys])
    state, each, shared = team.place(
        (_stack(states), (_stack(stages), step_keys, own), shared)
    )

    step = 0
    for end in round_ends(stage):
        with team.working():
            state, totals = _compiled()(state, each, shared, (step, end), zeros)
        step, now = end, jax.device_get((state, totals))
        for n in runs:
            own_state, own_totals = take(now, n)
            kept[n] = checked(n, kept[n]._replace(state=own_state), step, own_totals)
    return team.agree([progress.best for progress in kept])


@cache
def _compiled() -> Callable[..., Any]:
    return jax.jit(_advance_all, compiler_options=loop_options())


def _advance_all(state: Any, each: Any, *shared: Any) -> Any:
    def one(run: Any, shared: Any) -> Any:
        (state, (stage, key, own)), (inputs, steps, zeros) = run, shared
        return advance(stage, key, state, overlaid(inputs, own), steps, zeros)

    return in_parts(jax.vmap(one, (0, None)), (state, each), shared)


def _is_one(leaves: Sequence[Any]) -> bool:
    return all(leaf is leaves[0] for leaf in leaves)


def _stack(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)
