"""The one training loop. It serves every stage of every method."""

import math
import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from dtr_jax.device import loop_options
from dtr_jax.errors import InputError
from dtr_jax.learning.splitting import whole
from dtr_jax.learning.stage import Metrics, Results, Stage
from dtr_jax.learning.team import Team
from dtr_jax.learning.training_data import TrainingData

ROUNDS = 16  # How often a stage logs and validates.
CALL_SECONDS = 0.5  # A call to the device lasts about this long, so Ctrl-C answers.


class Progress(NamedTuple):
    """A stage part-way through."""

    state: Any
    best: Any
    best_score: Any


class Checkpoint(NamedTuple):
    step: int  # Counted over all stages.
    results: Results
    # The leaves of a `Progress`, less the empty ones, which Orbax cannot store.
    progress: list[Any]  # None of them between stages.


class Observer:
    """Hooks for what lies outside the computation: bars, logs and files."""

    def advanced(self, stage: Stage, step: int) -> None:
        """`step` steps of `stage` are done."""

    def measured(self, stage: Stage, step: int, metrics: dict[str, float]) -> None:
        """A round ended, with these means."""

    def learned(self, stage: Stage, step: int, result: Any) -> None:
        """A round ended, with this result. Its arrays last only during this call."""

    def reached(self, checkpoint: Checkpoint) -> None:
        """Training could resume from here. The arrays last only during this call."""


def fit(
    stages: Sequence[Stage],
    data: TrainingData,
    seed: int = 0,
    observer: Observer | None = None,
    resume: Checkpoint | None = None,
    team: Team | None = None,
) -> Results:
    """Run the stages in turn, each seeing the results of those before it.

    Keys come from the seed, the stage and the step number, so a resumed run ends
    exactly as an unbroken one does. A `team` divides each step among its devices.
    """
    observer, team = observer or Observer(), team or Team()
    at = resume or Checkpoint(0, {"scaler": data.scaler}, [])
    begins = 0
    for index, stage in enumerate(stages):
        if at.step < begins + stage.steps:
            keys = stage_keys(seed, index)
            result = _run_stage(stage, keys, data, observer, at, begins, team)
            results = {**at.results, stage.name: result}
            at = Checkpoint(begins + stage.steps, results, [])
            observer.reached(at)
        begins += stage.steps
    return at.results


@cache
def compiled_advance() -> Callable[..., tuple[Any, Metrics]]:
    """`advance` under `jit`, which is put off until the device is known."""
    return jax.jit(advance, donate_argnums=2, compiler_options=loop_options())


def advance(
    stage: Stage,
    key: PRNGKeyArray,
    state: Any,
    inputs: Any,
    steps: tuple[int, int],
    totals: Metrics,
) -> tuple[Any, Metrics]:
    """Run `range(*steps)` on the device, adding each step's metrics to `totals`.

    The range is data, so calls of any length share one compilation.
    """

    def body(step: Array, carry: tuple[Any, Metrics]) -> tuple[Any, Metrics]:
        state, metrics = _step(stage, jax.random.fold_in(key, step), carry[0], inputs)
        return whole((state, jax.tree.map(jnp.add, carry[1], metrics)))

    return whole(jax.lax.fori_loop(*steps, body, (state, totals)))


def zero_metrics(stage: Stage, key: PRNGKeyArray, state: Any, inputs: Any) -> Any:
    _, metrics = _step.eval_shape(stage, key, state, inputs)
    return dict.fromkeys(metrics, np.float32(0))


def stage_keys(seed: int, index: int) -> PRNGKeyArray:
    """For the `init` and for the steps of the stage at `index`."""
    return jax.random.split(jax.random.fold_in(jax.random.key(seed), index))


def seed_from(key: PRNGKeyArray) -> int:
    """For a `fit` within a stage's `init`."""
    return int(jax.random.bits(key, (), "uint16"))


def round_end(stage: Stage, number: int) -> int:
    """Early rounds are short: on a small cohort the best model comes early."""
    return math.ceil(stage.steps * (number / ROUNDS) ** 2)


def round_ends(stage: Stage, after: int = 0) -> list[int]:
    ends = {round_end(stage, number) for number in range(1, ROUNDS + 1)}
    return sorted(end for end in ends if end > after)


def _run_stage(
    stage: Stage,
    keys: PRNGKeyArray,
    data: TrainingData,
    observer: Observer,
    at: Checkpoint,
    begins: int,
    team: Team,
) -> Any:
    step = at.step - begins
    observer.advanced(stage, step)
    init_key, key = keys
    state, inputs = team.place(stage.init(init_key, data, at.results))
    progress = Progress(state, stage.result(state), np.float32(-np.inf))
    if at.progress:
        shapes = [np.shape(x) for x in jax.tree.leaves(progress) if np.size(x)]
        if shapes != [np.shape(x) for x in at.progress]:
            raise InputError(
                f"the checkpoint was written by another version of stage '{stage.name}'"
                "; finish the run with that version, or train in a new folder"
            )
        stored = iter(at.progress)
        progress = jax.tree.map(lambda x: next(stored) if np.size(x) else x, progress)
    else:
        progress, _ = validate(stage, progress, inputs)
    # A call overwrites its state, which must share memory with nothing else.
    progress = team.place(team.agree(jax.tree.map(np.array, progress)))
    with team.working():
        zeros = zero_metrics(stage, key, progress.state, inputs)

    run, stride = compiled_advance(), 1
    for end in round_ends(stage, after=step):
        state, totals, first = progress.state, zeros, step
        while step < end:
            stop, clock = min(end, step + stride), time.perf_counter()
            with team.working():
                state, totals = run(stage, key, state, inputs, (step, stop), totals)
            totals = jax.device_get(totals)
            pace = (stop - step) / (time.perf_counter() - clock)
            step, stride = stop, team.agree(math.ceil(pace * CALL_SECONDS))
            observer.advanced(stage, step)

        metrics = {name: float(total) / (end - first) for name, total in totals.items()}
        progress, score = validate(stage, progress._replace(state=state), inputs)
        refuse_divergence(stage, step, metrics, (score, progress.best))
        described = {name: float(x) for name, x in stage.describe(state).items()}
        observer.measured(stage, step, metrics | described | score)
        if stage.gives_policy:
            observer.learned(stage, step, stage.result(state))
        if step < stage.steps:
            leaves = [leaf for leaf in jax.tree.leaves(progress) if np.size(leaf)]
            observer.reached(Checkpoint(begins + step, at.results, leaves))
    # Processes round differently, and so might keep different rounds.
    return team.agree(jax.device_get(progress.best))


def refuse_divergence(
    stage: Stage, step: int, metrics: dict[str, Any], kept: Any
) -> None:
    """`kept` is checked too, since no loss has seen a round's last update."""
    spoilt = any(np.isnan(x).any() for x in jax.tree.leaves(kept))
    if spoilt or not all(map(math.isfinite, metrics.values())):
        raise InputError(
            f"stage '{stage.name}' diverged before step {step}; "
            "lower its learning rate, or look for extreme rewards"
        )


def validate(
    stage: Stage, progress: Progress, inputs: Any
) -> tuple[Progress, dict[str, float]]:
    """Score the present result, and keep it if it is the best so far."""
    result = stage.result(progress.state)
    score = _score(stage, result, inputs)
    if score is None or score >= progress.best_score:
        best_score = progress.best_score if score is None else score
        progress = Progress(progress.state, jax.tree.map(np.array, result), best_score)
    return progress, {} if score is None else {"validation": float(score)}


@jax.jit
def _step(stage: Stage, key: PRNGKeyArray, state: Any, inputs: Any) -> Any:
    return stage.step(key, state, inputs)


@jax.jit
def _score(stage: Stage, result: Any, inputs: Any) -> Array | None:
    return stage.score(result, inputs)
