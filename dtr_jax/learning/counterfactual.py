"""How logged stays would have gone under another policy.

A replayed patient keeps the stay's first row, its times, its pattern of measurements
and its luck: the noise under which the model of dynamics gives the logged values. So
a policy that acts as logged meets the logged stay, and the model supplies only the
difference that other actions make.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import log_sigmoid
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dtr_jax.data.episodes import NO_ACTION, Episodes
from dtr_jax.learning.dynamics import Cases, Dynamics, fit_dynamics
from dtr_jax.learning.loop import seed_from
from dtr_jax.learning.training_data import TrainingData
from dtr_jax.policy.observation import Observation
from dtr_jax.policy.policy import Advice, Policy
from dtr_jax.policy.tracking import lane_bounds, rows_of, take

MOST_WEIGHT = 20.0
MOST_ROWS, MOST_VALUES = 2**17, 2**23  # Of a split, to bound the time and the memory.


class Script(NamedTuple):
    """Logged stays, laid end to end in lanes that advance side by side."""

    observation: Observation
    first: Bool[Array, "time lane"]
    real: Bool[Array, "time lane"]  # False in padding.
    draw: Float[Array, "time lane"]  # Uniform; picks among the probable actions.
    gap: Float[Array, "time lane"]
    # These three concern the next row's moving features.
    noise: Float[Array, "time lane moving"]
    low: Float[Array, "time lane moving"]
    high: Float[Array, "time lane moving"]
    log_going_on: Float[Array, "time lane"]  # Under the logged care.

    @classmethod
    def of(
        cls, key: PRNGKeyArray, model: Dynamics, stays: Episodes, cases: Cases
    ) -> "Script":
        observation, _, first = rows_of(stays)
        draw, noise, going_on = jax.device_get(_luck(key, model, cases))
        rest = draw, cases.gap, noise, cases.low, cases.high, going_on
        bounds = lane_bounds(first)
        index = bounds[:-1] + np.arange(np.diff(bounds).max())[:, None]
        real = index < bounds[1:]
        laid = take((observation, first, *rest), index * real)
        return cls(*laid[:2], jnp.asarray(real), *laid[2:])


class Replayed(NamedTuple):
    observation: Observation
    advice: Advice
    # The chance of still being there under the policy, over that under the logged care.
    weight: Float[Array, "time lane"]
    action: Int[Array, "time lane"]


class _Lane(NamedTuple):
    memory: Any
    past: Any
    previous_action: Int[Array, ""]
    values: Float[Array, " moving"]
    as_logged: Bool[Array, " moving"]
    log_weight: Float[Array, ""]


def stage_replays(
    key: PRNGKeyArray, data: TrainingData
) -> tuple[TrainingData, Dynamics, Script]:
    """The part of `data` to replay, a model fitted to it, and its training stays."""
    seed_key, luck_key = jax.random.split(key)
    few = TrainingData(_some(data.train), _some(data.validation), data.scaler)
    model, cases = fit_dynamics(few, seed_from(seed_key))
    return few, model, Script.of(luck_key, model, few.train, cases)


# Rounded products would push a patient who is treated as logged off the logged values.
@jax.default_matmul_precision("highest")
def replay(model: Dynamics, policy: Policy, script: Script) -> Replayed:
    trends, grid = model.trends, model.grid
    moving = trends.moving
    fresh = _Lane(
        policy.start(),
        trends.start(),
        jnp.int32(NO_ACTION),
        jnp.zeros(len(moving)),
        jnp.ones(len(moving), bool),
        jnp.float32(0),
    )

    def decide(lane: _Lane, row: Script) -> tuple[_Lane, Replayed]:
        lane = jax.tree.map(lambda a, b: jnp.where(row.first, a, b), fresh, lane)
        logged, measured, hours = row.observation
        kept = lane.as_logged | ~measured[moving]
        values = model.nearest_state(jnp.where(kept, logged[moving], lane.values))
        seen = Observation(logged.at[moving].set(values), measured, hours)
        memory, advice = policy.step(lane.memory, seen, lane.previous_action)
        running = advice.probabilities.cumsum()
        action = (running > row.draw * running[-1]).argmax()

        past, situation = trends.step(lane.past, seen, lane.previous_action)
        centre, scale = model.next_values(situation, action, row.gap)
        scores = centre + scale * row.noise
        going_on = log_sigmoid(-model.ending_logit(situation, action))
        after = _Lane(
            memory,
            past,
            action,
            grid.levels[np.arange(len(moving)), grid.cell(scores)],
            (row.low <= scores) & (scores <= row.high),
            lane.log_weight + going_on - row.log_going_on,
        )
        weight = jnp.exp(lane.log_weight).clip(max=MOST_WEIGHT)
        return after, Replayed(seen, advice, row.real * weight, action)

    lanes = jax.vmap(lambda: fresh, axis_size=script.first.shape[1])()
    return jax.lax.scan(jax.vmap(decide), lanes, script)[1]


@jax.jit
@jax.default_matmul_precision("highest")
def _luck(key: PRNGKeyArray, model: Dynamics, cases: Cases) -> tuple[Array, ...]:
    """Each row's draw, its noise within the bounds that the logs set, and its log
    chance of being followed by another."""
    key, draw_key = jax.random.split(key)
    low, high = model.noise_bounds(cases)
    share = jax.random.uniform(key, low.shape, minval=1e-4, maxval=1 - 1e-4)
    # logit(u), for u between sigmoid(low) and sigmoid(high), exact far into the tails.
    below, above = (
        jnp.logaddexp(
            jnp.log1p(-share) + log_sigmoid(sign * low),
            jnp.log(share) + log_sigmoid(sign * high),
        )
        for sign in (1, -1)
    )
    any_action = jnp.full_like(cases.action, NO_ACTION)
    going_on = log_sigmoid(-model.ending_logit(cases.situation, any_action))
    return jax.random.uniform(draw_key, going_on.shape), below - above, going_on


def most_rows(stays: Episodes) -> int:
    return min(MOST_ROWS, MOST_VALUES // len(stays.features))


def _some(stays: Episodes) -> Episodes:
    """The first stays, which are in random order."""
    return stays.take(stays.offsets[:-1] < most_rows(stays))
