"""The benchmark jobs: their sizes, and seeded inputs that both sides share.

Every peer's environment imports this module, so it needs only NumPy. Real-valued
inputs are float32 and actions are int32.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Integers = NDArray[np.int32]
Flags = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True)
class Network:
    """A DreamerV3 agent, with LayerNorm and SiLU after each hidden layer."""

    features: int = 40
    actions: int = 25
    recurrent_units: int = 256  # The GRU's state.
    hidden_units: int = 256  # Before the GRU, and in the prior and the posterior.
    categoricals: int = 32
    classes: int = 32
    mlp_layers: int = 2  # In the encoder, decoder, heads, actor and critic.
    mlp_units: int = 512
    bins: int = 255  # Of the reward head and the critic.


@dataclass(frozen=True, kw_only=True)
class WorldModelSizes:
    """One world-model update: forward, backward, clipping and Adam."""

    batch: int
    length: int
    afi: bool = False
    network: Network = Network()


@dataclass(frozen=True, kw_only=True)
class ImaginationSizes:
    """One rollout, and the updates of the actor, the critic and the slow critic."""

    starts: int
    horizon: int
    network: Network = Network()


@dataclass(frozen=True, kw_only=True)
class EvolutionSizes:
    """Differential evolution over ReLU MLPs: one generation of rand/1/bin, or with a
    `goal`, each side's own search until a member is that fit."""

    states: int
    goal: float | None = None
    population: int = 100
    features: int = 46
    hidden: tuple[int, ...] = (64, 64)
    actions: int = 25
    mutation_scale: float = 0.5
    crossover_rate: float = 0.9


@dataclass(frozen=True, kw_only=True)
class QLearningSizes:
    """One discrete CQL update of one critic, with the sampling of its batch."""

    hidden: tuple[int, ...]
    batch: int = 256
    features: int = 46
    actions: int = 25
    episodes: int = 10_000
    length: int = 10


@dataclass(frozen=True, kw_only=True)
class WarpingSizes:
    """The DTW distance from each of `stays` series to each of as many others."""

    stays: int
    length: int = 12
    features: int = 8


@dataclass(frozen=True, kw_only=True)
class EstimationSizes:
    """The doubly robust estimate and its interval, from 1,000 resamples."""

    stays: int
    length: int
    actions: int
    discount: float = 0.95


Sizes = (
    WorldModelSizes
    | ImaginationSizes
    | EvolutionSizes
    | QLearningSizes
    | WarpingSizes
    | EstimationSizes
)


@dataclass(frozen=True)
class Job:
    """One row of the benchmark table."""

    name: str
    size: str
    peer: str
    sizes: Sizes | None
    target: float = 2  # Times as fast as the peer.
    small: bool = False
    stand_in: str | None = None  # The job to compare with, if the peer lacks this one.
    dtype: str = "float32"
    peer_dtype: str = "float32"
    module: str = "benchmarks.ours"  # The script that times our side.
    devices: tuple[str, ...] = ("cpu", "cuda")

    @property
    def key(self) -> tuple[str, str, str]:
        return self.name, self.size, self.dtype

    @property
    def peer_job(self) -> "Job":
        """The job that the peer runs for this row."""
        return find(self.stand_in or self.name, self.size, self.dtype)


def _jobs(name: str, peer: str, sizes: dict[str, Sizes], **options: Any) -> list[Job]:
    """The small size, then the large one."""
    return [
        Job(name, size, peer, sizes[size], small=small, **options)
        for size, small in zip(sizes, (True, False), strict=True)
    ]


_WORLDS = {
    "16x10": WorldModelSizes(batch=16, length=10),
    "64x50": WorldModelSizes(batch=64, length=50),
}
_DREAMS: dict[str, Sizes] = {
    "200x5": ImaginationSizes(starts=200, horizon=5),
    "3200x15": ImaginationSizes(starts=3200, horizon=15),
}
_SEARCHES = {f"100x{n}": EvolutionSizes(states=n) for n in (4096, 44_400)}
GOAL = 0.5  # What evosax's better strategy reaches in METRO-RL's 200 generations.
JOBS = (
    *_jobs("world_model", "sheeprl", {**_WORLDS}),
    *_jobs(
        "world_model_afi",
        "sheeprl",
        {size: replace(sizes, afi=True) for size, sizes in _WORLDS.items()},
        stand_in="world_model",
        target=1.5,
    ),
    *_jobs("imagination", "sheeprl", _DREAMS, target=3),
    *_jobs(
        "imagination",
        "sheeprl",
        _DREAMS,
        dtype="bfloat16",
        peer_dtype="bfloat16",
        devices=("cuda",),
    ),
    *_jobs(
        "evolution",
        "evosax",
        {size: replace(sizes, goal=GOAL) for size, sizes in _SEARCHES.items()},
    ),
    *_jobs("generation", "evosax", {**_SEARCHES}, target=1),
    Job("q_learning", "256x2x64", "d3rlpy", QLearningSizes(hidden=(64, 64)), 12, True),
    Job("q_learning", "256x2x256", "d3rlpy", QLearningSizes(hidden=(256, 256)), 5),
    *_jobs(
        "dtw",
        "dtaidistance",
        {f"{stays}x{stays}": WarpingSizes(stays=stays) for stays in (100, 1000)},
        peer_dtype="float64",
        module="benchmarks.our_dtw",
        target=4,
    ),
    *_jobs(
        "ope",
        "scope_rl",
        {
            f"{stays}x18x25": EstimationSizes(stays=stays, length=18, actions=25)
            for stays in (1000, 20_000)
        },
        dtype="float64",
        peer_dtype="float64",
        module="benchmarks.our_ope",
        devices=("cpu",),  # The estimators run on the host.
    ),
)
PEAKS = {
    job.dtype: Job(
        "peak", "square", "", None, dtype=job.dtype, module="benchmarks.peak"
    )
    for job in JOBS
}


def find(name: str, size: str, dtype: str) -> Job:
    known = {job.key: job for job in (*JOBS, *PEAKS.values())}
    if (name, size, dtype) not in known:
        raise SystemExit(f"use one of: {', '.join(map(' '.join, known))}")
    return known[name, size, dtype]


class Stays(NamedTuple):
    """Stays of equal length. Each ends for good at its last step."""

    values: Floats  # [stay, time, feature]
    measured: Flags  # [stay, time, feature]; peers read every value.
    hours: Floats  # [stay, time]
    actions: Integers  # [stay, time]
    rewards: Floats  # [stay, time]
    terminal: Flags  # [stay, time]


class Starts(NamedTuple):
    """The latent states from which imagination sets out."""

    recurrent: Floats  # [start, recurrent unit]
    stochastic: Floats  # [start, categorical, class], one-hot.


class FitnessTable(NamedTuple):
    """A policy's fitness is the mean advantage of its best allowed action."""

    features: Floats  # [state, feature]
    advantage: Floats  # [state, action]
    allowed: Flags  # [state, action]; every state allows an action.


class Logged(NamedTuple):
    """Equal stays laid end to end, in float64, with a policy and its Q."""

    action: Integers  # [step]
    reward: NDArray[np.float64]  # [step]
    propensity: NDArray[np.float64]  # [step]
    policy: NDArray[np.float64]  # [step, action]
    q: NDArray[np.float64]  # [step, action]


class Layer(NamedTuple):
    """One dense layer of every member of a population."""

    weights: Floats  # [member, input, output]
    bias: Floats  # [member, output]


def _stays(stays: int, length: int, features: int, actions: int, seed: int) -> Stays:
    rng = np.random.default_rng(seed)
    shape = (stays, length)
    return Stays(
        values=rng.standard_normal((*shape, features), np.float32),
        measured=rng.random((*shape, features)) < 0.5,
        hours=np.tile(np.arange(length, dtype=np.float32), (stays, 1)),
        actions=rng.integers(actions, size=shape, dtype=np.int32),
        rewards=rng.standard_normal(shape, np.float32),
        terminal=np.tile(np.arange(length) == length - 1, (stays, 1)),
    )


def world_model_batch(sizes: WorldModelSizes, seed: int = 0) -> Stays:
    """One training batch, without padding."""
    network = sizes.network
    return _stays(sizes.batch, sizes.length, network.features, network.actions, seed)


def replay_buffer(sizes: QLearningSizes, seed: int = 0) -> Stays:
    """The stays from which Q-learning samples its transitions."""
    return _stays(sizes.episodes, sizes.length, sizes.features, sizes.actions, seed)


def imagination_starts(sizes: ImaginationSizes, seed: int = 0) -> Starts:
    """Latent states, none of them terminal."""
    rng = np.random.default_rng(seed)
    network = sizes.network
    recurrent = rng.standard_normal((sizes.starts, network.recurrent_units), np.float32)
    classes = rng.integers(network.classes, size=(sizes.starts, network.categoricals))
    one_hot = np.eye(network.classes, dtype=np.float32)
    return Starts(np.tanh(recurrent), one_hot[classes])


def fitness_table(sizes: EvolutionSizes, seed: int = 0) -> FitnessTable:
    """States whose advantages are linear in the features, so search can improve."""
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((sizes.states, sizes.features), np.float32)
    effects = rng.standard_normal((sizes.features, sizes.actions), np.float32)
    allowed = rng.random((sizes.states, sizes.actions)) < 0.5
    always = rng.integers(sizes.actions, size=sizes.states)
    allowed[np.arange(sizes.states), always] = True
    return FitnessTable(features, features @ effects / sizes.features**0.5, allowed)


def warping_series(sizes: WarpingSizes, seed: int = 0) -> Floats:
    """Both sets of complete series, as [set, stay, time, feature]."""
    shape = (2, sizes.stays, sizes.length, sizes.features)
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def logged_stays(sizes: EstimationSizes, seed: int = 0) -> Logged:
    rng = np.random.default_rng(seed)
    steps, actions = sizes.stays * sizes.length, sizes.actions
    policy = 1 + rng.random((steps, actions))
    return Logged(
        rng.integers(actions, size=steps, dtype=np.int32),
        rng.random(steps),
        rng.uniform(0.8, 1.2, steps) / actions,
        policy / policy.sum(axis=1, keepdims=True),
        rng.random((steps, actions)),
    )


def initial_population(sizes: EvolutionSizes, seed: int = 1) -> tuple[Layer, ...]:
    """He-initialised MLPs, from the first layer to the last."""
    rng = np.random.default_rng(seed)
    return tuple(
        Layer(
            rng.standard_normal((sizes.population, inputs, outputs), np.float32)
            * (2 / inputs) ** 0.5,
            np.zeros((sizes.population, outputs), np.float32),
        )
        for inputs, outputs in pairwise((sizes.features, *sizes.hidden, sizes.actions))
    )
