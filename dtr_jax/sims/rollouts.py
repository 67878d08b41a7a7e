"""Play stays out in a simulator, for logs and for true values."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dtr_jax.data.episodes import NO_ACTION, Episodes
from dtr_jax.data.splits import hash_split
from dtr_jax.policy.observation import Observation
from dtr_jax.policy.policy import Policy
from dtr_jax.policy.tracking import take
from dtr_jax.sims.simulator import Clinic, Solved

LANES = 1024
CHUNK = 4
TRUE_EPISODES = 20_000


class Seated(struct.PyTreeNode):
    """A policy in a simulator, shown only the features that it was trained on."""

    policy: Policy
    columns: Int[np.ndarray, " feature"]

    @classmethod
    def at(cls, clinic: Clinic, policy: Policy, features: tuple[str, ...]) -> "Seated":
        return cls(policy, np.array([clinic.features.index(name) for name in features]))

    def step(self, carry: Any, seen: Observation, previous_action: Array) -> Any:
        values, measured = take(seen[:2], self.columns)
        shown = Observation(values, measured, seen.hours)
        carry, advice = self.policy.step(carry, shown, previous_action)
        return carry, advice.probabilities


# A policy, action probabilities that never change, or None for the clinician.
Actor = Seated | np.ndarray | None


class Decision(NamedTuple):
    stay: Int[Array, "*row"]
    position: Int[Array, "*row"]
    observation: Observation
    action: Int[Array, "*row"]
    probability: Float[Array, "*row"]
    reward: Float[Array, "*row"]
    gain: Float[Array, "*row"]  # The reward, or the expected advantage where known.
    ended: Bool[Array, "*row"]
    findings: dict[str, Array]


class _Lane(NamedTuple):
    stay: Int[Array, ""]
    position: Int[Array, ""]
    running: Bool[Array, ""]
    state: Any
    observation: Observation
    previous_action: Int[Array, ""]
    carry: Any


class Played(NamedTuple):
    episodes: Episodes
    returns: Float[np.ndarray, " stay"]  # As from `true_returns`.
    findings: dict[str, np.ndarray]  # For each step, from the state that it led to.


def write_logs(clinic: Clinic, episodes: int, seed: int) -> Episodes:
    """Stays treated by the simulator's clinician."""
    # With the seed in the id, stays of different logs are never taken for each other.
    return _record(clinic, None, jax.random.key(seed), episodes, f"s{seed}").episodes


def true_returns(
    clinic: Clinic, actor: Actor, episodes: int = TRUE_EPISODES
) -> Float[np.ndarray, " stay"]:
    """Independent, unbiased draws of the actor's value.

    Every actor meets the same patients with the same luck. A draw is the stay's
    discounted return, unless the clinic is `Solved`. Then it has far less noise: by
    the performance difference lemma, a policy's value is the clinician's plus the
    expected discounted sum of the clinician's advantages along its own stays.
    """
    return _returns(clinic, _play(clinic, actor, _true_key(), episodes), episodes)


def play(clinic: Clinic, actor: Actor, episodes: int) -> Played:
    """The stays behind `true_returns`, with what only the simulator knows of them."""
    return _record(clinic, actor, _true_key(), episodes, "true")


def _true_key() -> PRNGKeyArray:
    # Folded, so that these are not the stays of any log.
    return jax.random.fold_in(jax.random.key(0), 2**31 - 1)


def _returns(clinic: Clinic, chunks: Iterable[Decision], episodes: int) -> np.ndarray:
    base = float(clinic.clinician_value) if isinstance(clinic, Solved) else 0.0
    returns = np.full(episodes, base)
    for chunk in chunks:
        gains = clinic.task.discount**chunk.position * chunk.gain
        np.add.at(returns, chunk.stay, gains)
    return returns


def _record(
    clinic: Clinic, actor: Actor, key: PRNGKeyArray, episodes: int, prefix: str
) -> Played:
    chunks = list(_play(clinic, actor, key, episodes))
    log = jax.tree.map(lambda *parts: np.concatenate(parts), *chunks)
    log = take(log, np.lexsort((log.position, log.stay)))
    offsets = np.searchsorted(log.stay, np.arange(episodes + 1))
    last = offsets[1:] - 1
    ids = np.array([f"{prefix}-{stay:07}" for stay in range(episodes)], object)
    died = log.findings.get("died")
    stays = Episodes(
        **log.observation._asdict(),
        action=log.action,
        reward=log.reward,
        behavior_prob=log.probability,
        time=log.observation.hours,
        row=np.arange(len(log.action)),
        offsets=offsets,
        ids=ids,
        patient=ids,
        terminal=log.ended[last],
        split=hash_split(ids, clinic.held_out_percent),
        outcome=None if died is None else died[last].astype(np.float32),
        features=clinic.features,
        num_actions=clinic.task.num_actions or 0,
        task=clinic.task,
    )
    return Played(stays, _returns(clinic, chunks, episodes), log.findings)


def _play(
    clinic: Clinic, actor: Actor, key: PRNGKeyArray, episodes: int
) -> Iterator[Decision]:
    """Yield all decisions, in no set order. Each depends on its stay and step alone.

    Between chunks, every lane whose stay has ended takes the next one, so a few
    long stays do not hold up the rest.
    """
    lanes, started = None, 0
    vacant = np.ones(LANES, bool)
    while started < episodes or not vacant.all():
        stays = started + np.cumsum(vacant, dtype=np.int32) - 1
        started += int(vacant.sum())
        fresh = _admit(clinic, actor, key, stays, stays < episodes)
        lanes, (decisions, real) = _advance(
            clinic, actor, key, fresh if lanes is None else lanes, fresh, vacant
        )
        vacant = ~np.asarray(lanes.running)
        yield take(jax.device_get(decisions), np.asarray(real))


@jax.jit
def _admit(
    clinic: Clinic, actor: Actor, key: PRNGKeyArray, stays: Array, wanted: Array
) -> _Lane:
    def admit(stay: Array, wanted: Array) -> _Lane:
        state, observation = clinic.reset(_key_at(key, stay, 0))
        carry = actor.policy.start() if isinstance(actor, Seated) else None
        before = jnp.int32(NO_ACTION)
        return _Lane(stay, jnp.int32(0), wanted, state, observation, before, carry)

    return jax.vmap(admit)(stays, wanted)


@jax.jit
def _advance(
    clinic: Clinic,
    actor: Actor,
    key: PRNGKeyArray,
    lanes: _Lane,
    fresh: _Lane,
    vacant: Array,
) -> tuple[_Lane, tuple[Decision, Array]]:
    def decide(lane: _Lane, _: None) -> tuple[_Lane, tuple[Decision, Array]]:
        stay, position, running, state, observation, previous_action, carry = lane
        if isinstance(actor, Seated):
            carry, probabilities = actor.step(carry, observation, previous_action)
        else:
            probabilities = clinic.clinician(state) if actor is None else actor
        action_key, step_key = jax.random.split(_key_at(key, stay, position + 1))
        action = jax.random.categorical(action_key, jnp.log(probabilities))
        after = clinic.step(step_key, state, action)
        gain = after.reward
        if isinstance(clinic, Solved):
            gain = (probabilities * clinic.advantage(state)).sum()
        decision = Decision(
            stay,
            position,
            observation,
            action,
            probabilities[action],
            after.reward,
            gain,
            after.ended,
            clinic.findings(after.state),
        )
        goes_on = running & ~after.ended & (position + 1 < clinic.max_steps)
        lane = _Lane(
            stay, position + 1, goes_on, after.state, after.observation, action, carry
        )
        return lane, (decision, running)

    lanes = jax.tree.map(lambda *ab: jax.vmap(jnp.where)(vacant, *ab), fresh, lanes)
    return jax.lax.scan(jax.vmap(decide), lanes, length=CHUNK)


def _key_at(key: PRNGKeyArray, stay: Array, step: Array | int) -> PRNGKeyArray:
    return jax.random.fold_in(jax.random.fold_in(key, stay), step)
