"""Rollouts of an actor inside the world model."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from dtr_jax.learning.splitting import as_rows, from_rows
from dtr_jax.policy.rules import Ruling
from dtr_jax.policy.tracking import take
from meddreamer_jax import recall, twohot
from meddreamer_jax.guard import Guard
from meddreamer_jax.latent import Latent, draw
from meddreamer_jax.rssm import WorldModel


class Dream(NamedTuple):
    """Entry t belongs to the decision made in `states[t]`, which has one entry more."""

    states: Latent
    logits: Float[Array, "horizon *batch action"]
    action: Int[Array, "horizon *batch"]
    reward: Float[Array, "horizon *batch"]  # Expected; in the scaler's reward unit.
    goes_on: Float[Array, "horizon *batch"]  # The chance that the stay continues.
    ruling: Ruling | None = None  # If there were rules.


def imagine(
    key: PRNGKeyArray,
    model: WorldModel,
    actor: Callable[[Latent], Float[Array, " action"]],
    starts: Latent,
    horizon: int = 15,
    rules: tuple[Guard, Ruling] | None = None,
) -> Dream:
    """Follow the actor and the prior from every start (MedDreamer, Section 3.2.2).

    `actor` maps one state to logits. `starts` may have any batch axes, such as the
    [time, batch] that `observe` returns: they are flattened into one `vmap`.
    Gradients reach the actor through `logits`, and never through the states.
    `rules` is a guard, and the real ruling at each start. With it, `logits` are
    masked by the hard rules and charged for the soft ones.
    """
    guard, rulings = rules or (None, None)

    def restrain(logits: Array, ruling: Any) -> Array:
        return guard.restrain(logits, ruling) if guard else logits

    def decide(state: Latent, sums: Any, ruling: Any) -> Array:
        return restrain(recall.replay(actor, state, sums), ruling)

    def step(carry: tuple[Latent, Any], key: PRNGKeyArray) -> tuple[Any, tuple]:
        (state, watch), (action_key, state_key) = carry, jax.random.split(key)
        ruling = watch and watch.ruling
        logits, sums = recall.record(actor, state)
        logits, sums = jax.lax.stop_gradient((restrain(logits, ruling), sums))
        action = draw(action_key, jax.nn.softmax(logits))
        if ruling:  # A draw can fall past the rounded total, onto the last action.
            action = jnp.where(ruling.allowed[action], action, logits.argmax())
        after = transition(state_key, model, state, action)
        watch = guard and guard.follow(model, watch, action, after)
        return (after, watch), (after, action, sums, ruling)

    def rollout(start: Latent, ruling: Any, key: PRNGKeyArray) -> tuple:
        carry = start, guard and guard.open(model, start, ruling)
        return jax.lax.scan(step, carry, jax.random.split(key, horizon))[1]

    batch = starts.recurrent.shape[:-1]
    count = math.prod(batch)
    first, rulings = _merge_axes(
        jax.lax.stop_gradient((starts._replace(chances=None), rulings)), len(batch)
    )
    after, action, sums, ruling = jax.vmap(rollout, out_axes=1)(
        first, rulings, jax.random.split(key, count)
    )
    states = jax.tree.map(lambda a, b: jnp.concatenate([a[None], b]), first, after)
    # Only the recurrence is inside the scan. The heads take all its steps at once.
    steps = horizon, count
    logits = jax.vmap(decide)(*as_rows((take(states, slice(-1)), sums, ruling), steps))
    foreseen = foresee(model, as_rows(after, steps))
    logits, reward, goes_on = from_rows((logits, *foreseen), steps)
    dream = Dream(states, logits, action, reward, goes_on, ruling)
    return jax.tree.map(lambda x: x.reshape(len(x), *batch, *x.shape[2:]), dream)


def _merge_axes(tree: Any, axes: int) -> Any:
    """Make the leading `axes` axes of every array into one. Unlike `as_rows`, it gives
    a start the same place, and so the same key, on any number of devices."""
    return jax.tree.map(
        lambda x: x.reshape(math.prod(x.shape[:axes]), *x.shape[axes:]), tree
    )


def transition(
    key: PRNGKeyArray, model: WorldModel, state: Latent, action: Int[Array, ""]
) -> Latent:
    """One step of the prior."""
    recurrent = model.part("sequence")(state, action)
    after = Latent(recurrent, model.family.draw(key, model.part("prior")(recurrent)))
    if not (state.notes and (scribe := model.scribe)):
        return after._replace(notes=state.notes)
    moves = model.forecast(after, scribe.gain) - model.forecast(state, scribe.gain)
    return after._replace(notes=scribe.follow(state.notes, action, moves))


def foresee(model: WorldModel, state: Latent) -> tuple[Array, Array]:
    """The expected reward on arriving in `state`, and the chance of going on."""
    goes_on = jax.nn.sigmoid(model.part("continue")(state)[..., 0])
    return twohot.mean(model.part("reward")(state)), goes_on
