"""Differential evolution over any pytree of weights (METRO-RL, Stage 1)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from dtr_jax.device import by_device
from dtr_jax.learning.dials import Dial
from dtr_jax.learning.splitting import in_parts
from dtr_jax.policy.tracking import take
from dtr_jax.settings import added, require
from metro_jax.niches import Niches

# One member's weights and a key to a scalar; higher is better. To pass a fitness
# through `jit` along with its data, wrap it in `jax.tree_util.Partial`.
Fitness = Callable[[Any, PRNGKeyArray], Float[Array, ""]]
# One member's parent, mutant and trial, to the trial that is scored.
Repair = Callable[[Any, Any, Any], Any]


@dataclass(frozen=True, kw_only=True)
class DEConfig:
    strategy: Literal["rand", "current-to-pbest"] = "rand"
    mutation_scale: Dial = 0.5  # F
    crossover_rate: Dial = 0.9  # CR
    elite_share: float = 0.1  # The p of current-to-pbest.
    # With `Niches`: how far severity moves F either way, as a share of it, and the
    # chance that a mutant's base is the best member of another cluster.
    severity_gain: Dial = 0.5
    transfer_rate: Dial = 0.1
    # Score the parents again on a new key. False halves the cost of a generation,
    # and suits a fitness that ignores its key.
    rescore: bool = True
    # Members scored at once. None is 1 on a CPU, whose cache holds no more, and the
    # whole population elsewhere.
    members_at_once: int | None = None
    # Given a screen, only this share of the trials is scored in full.
    finalists: float = added(1.0)

    def __post_init__(self) -> None:
        require(self, 0, 2, "mutation_scale")
        require(self, 0, 1, "crossover_rate", "elite_share")
        require(self, 0, 1, "severity_gain", "transfer_rate")
        require(self, 1e-6, 1, "finalists")
        if self.members_at_once is not None:
            require(self, 1, 1e6, "members_at_once")


class DEState(NamedTuple):
    population: Any  # Every leaf has a leading member axis.
    fitness: Float[Array, " member"]
    key_data: Array  # The key that `fitness` was scored on, as plain integers.

    @property
    def best(self) -> Any:
        """The weights of the fittest member."""
        return jax.tree.map(lambda leaf: leaf[self.fitness.argmax()], self.population)

    @property
    @jax.jit
    def diversity(self) -> Float[Array, ""]:
        """The root mean square distance of a weight from its mean over the members."""
        spreads = [x.var(axis=0).ravel() for x in jax.tree.leaves(self.population)]
        return jnp.sqrt(jnp.concatenate(spreads).mean())


class DEMetrics(NamedTuple):
    best_fitness: Float[Array, ""]
    mean_fitness: Float[Array, ""]
    replaced_share: Float[Array, ""]


def init(
    key: PRNGKeyArray, population: Any, fitness: Fitness, config: DEConfig
) -> DEState:
    """Score a population of four or more members."""
    size = len(jax.tree.leaves(population)[0])
    if size < 4:
        raise ValueError(
            f"the population has {size} members; use 4 or more, "
            "since each member needs three others to mutate from"
        )
    scores = score(key, population, fitness, config)
    return DEState(population, scores, jax.random.key_data(key))


def score(
    key: PRNGKeyArray, population: Any, fitness: Fitness, config: DEConfig
) -> Float[Array, " member"]:
    """Every member's fitness on the same key. NaN counts as the worst score."""

    def of(members: Any, shared: Any) -> Array:
        (fitness, key), size = shared, len(jax.tree.leaves(members)[0])
        at_once = config.members_at_once or by_device(cpu=1, accelerator=size)
        return jax.lax.map(
            lambda params: fitness(params, key),
            members,
            batch_size=min(at_once, size) if at_once > 1 else None,
        )

    scores = in_parts(of, population, (fitness, key))
    return jnp.where(jnp.isnan(scores), -jnp.inf, scores)


def generation(
    key: PRNGKeyArray,
    state: DEState,
    fitness: Fitness,
    config: DEConfig,
    niches: Niches | None = None,
    repair: Repair | None = None,
    screen: Fitness | None = None,
) -> tuple[DEState, DEMetrics]:
    """Ask for one trial per member, score the trials, and keep the fitter of each pair.

        rand:              mutant = x_a + F (x_b - x_c)
        current-to-pbest:  mutant = x + F (x_elite - x) + F (x_b - x_c)

    A trial takes each weight from the mutant with probability CR, and at least
    one. Parent and trial are always scored on the same key.

    With `niches`, F grows with the severity of a member's home cluster, and a
    transfer puts another cluster's best member in place of all but the last term.

    A `screen` is a cheap, rough fitness. The `finalists` are the trials that it puts
    furthest above their parents, and the others lose without being scored.
    """
    ask_key, score_key = jax.random.split(key)
    if config.rescore:
        state = init(score_key, state.population, fitness, config)
    else:
        score_key = jax.random.wrap_key_data(state.key_data)
    trials = ask(ask_key, state, config, niches, repair)
    if screen is None or config.finalists == 1:
        found = score(score_key, trials, fitness, config)
    else:
        screen_key, size = jax.random.fold_in(ask_key, 1), len(state.fitness)
        new, old = (score(screen_key, x, screen, config) for x in (trials, state[0]))
        _, lead = jax.lax.top_k(new - old, math.ceil(config.finalists * size))
        finals = score(score_key, take(trials, lead), fitness, config)
        found = jnp.full(size, -jnp.inf).at[lead].set(finals)

    wins = (found >= state.fitness) & (found > -jnp.inf)
    population, scores = jax.tree.map(
        lambda trial, parent: jax.vmap(jnp.where)(wins, trial, parent),
        (trials, found),
        state[:2],
    )
    metrics = DEMetrics(scores.max(), scores.mean(where=scores > -jnp.inf), wins.mean())
    return DEState(population, scores, state.key_data), metrics


def ask(
    key: PRNGKeyArray,
    state: DEState,
    config: DEConfig,
    niches: Niches | None = None,
    repair: Repair | None = None,
) -> Any:
    """One trial for each member, by mutation and binomial crossover."""
    partner_key, elite_key, forced_key, cross_key, donor_key = jax.random.split(key, 5)
    leaves, structure = jax.tree.flatten(state.population)
    size, scale = len(state.fitness), config.mutation_scale
    a, b, c = partners(partner_key, size)
    anchor = jnp.arange(size)
    if config.strategy == "current-to-pbest":
        _, elite = jax.lax.top_k(
            state.fitness, math.ceil(config.elite_share * size) or 1
        )
        a = jax.random.choice(elite_key, elite, (size,))
    if niches is not None:
        scale = scale * niches.mutation_factor(size, config.severity_gain)[:, None]
        receives, donor = niches.donors(donor_key, state.fitness, config.transfer_rate)
        a, anchor = jnp.where(receives, donor, jnp.stack([a, anchor]))

    weights = sum(leaf[0].size for leaf in leaves)
    forced = jax.random.randint(forced_key, (size, 1), 0, weights)
    seeds = jax.random.bits(cross_key, (size, 1))
    mutants, trials, offset = [], [], 0
    for leaf in leaves:
        x = leaf.reshape(size, -1)
        base = x[a]
        if config.strategy == "current-to-pbest":
            base = x[anchor] + scale * (base - x[anchor])
        mutant = base + scale * (x[b] - x[c])
        index = offset + jnp.arange(x.shape[1])
        crossed = coin_flips(seeds, index, config.crossover_rate) | (index == forced)
        mutants.append(mutant.reshape(leaf.shape))
        trials.append(jnp.where(crossed, mutant, x).reshape(leaf.shape))
        offset += x.shape[1]
    mutants, trials = (jax.tree.unflatten(structure, x) for x in (mutants, trials))
    if repair is None:
        return trials
    return jax.vmap(repair)(state.population, mutants, trials)


def partners(key: PRNGKeyArray, size: int) -> list[Int[Array, " member"]]:
    """For each member, three others, distinct and uniformly drawn."""
    taken = [jnp.arange(size)]
    for draw in jax.random.randint(key, (3, size), 0, size - jnp.arange(1, 4)[:, None]):
        # A draw among the members left becomes an index by stepping over those taken.
        for skipped in jnp.sort(jnp.stack(taken), axis=0):
            draw += draw >= skipped
        taken.append(draw)
    return taken[1:]


def coin_flips(seeds: Array, index: Array, chance: float) -> Bool[Array, "..."]:
    """Bernoulli draws from an integer hash (MurmurHash3's finaliser) of seed and index.

    Unlike `jax.random.bernoulli`, this fuses into the loop that uses the draws.
    """
    bits = seeds + index.astype(jnp.uint32) * jnp.uint32(0x9E3779B9)
    bits = (bits ^ bits >> 16) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ bits >> 13) * jnp.uint32(0xC2B2AE35)
    return (bits >> 8).astype(jnp.float32) < chance * 2**24
