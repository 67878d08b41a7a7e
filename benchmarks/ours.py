"""Time our side of a job: the stages that `train` runs, through its own loop."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from benchmarks import jobs, timing
from benchmarks.flops import product_flops
from dtr_jax.data.reading import read
from dtr_jax.learning.critic import Casebook, Critic, CriticConfig
from dtr_jax.learning.guide import Guide
from dtr_jax.learning.loop import compiled_advance, zero_metrics
from dtr_jax.learning.networks import MLP, Fitting, init_params
from dtr_jax.learning.stage import Stage
from dtr_jax.learning.td import TDState
from dtr_jax.learning.training_data import TrainingData
from meddreamer_jax.method import PRESETS as MEDDREAMER
from meddreamer_jax.phases import Exploration
from meddreamer_jax.rssm import WorldModel
from meddreamer_jax.world_stage import WorldStage
from metro_jax import evolution, refinement
from metro_jax.fitness import MeanMerit, Screen
from metro_jax.method import PRESETS as METRO
from metro_jax.niches import Niches
from metro_jax.replay import replay_pools
from metro_jax.search import Inputs as SearchInputs
from metro_jax.search import Search

KEY = jax.random.key(0)
# The stages name it, but no timed step calls it.
CRITIC = Critic(CriticConfig(), Casebook(0))
Prepared = tuple[Stage, Any, Any]


def training_data(stays: jobs.Stays) -> TrainingData:
    count, length, features = stays.values.shape
    values = np.where(stays.measured, stays.values, np.nan).reshape(-1, features)
    frame = pd.DataFrame(values).add_prefix("x")
    frame["episode_id"] = np.repeat(np.arange(count), length)
    frame["action"], frame["reward"] = stays.actions.ravel(), stays.rewards.ravel()
    return TrainingData.of(read(frame))


def world_model(sizes: jobs.WorldModelSizes, dtype: str) -> Prepared:
    paper = MEDDREAMER["paper"]
    stage = WorldStage(
        replace(paper.world, batch_size=sizes.batch, length=sizes.length),
        replace(paper.network, pairs="all" if sizes.afi else "none", dtype=dtype),
    )
    data = training_data(jobs.world_model_batch(replace(sizes, batch=256)))
    return stage, *stage.init(KEY, data, {})


def imagination(sizes: jobs.ImaginationSizes, dtype: str) -> Prepared:
    paper, network = MEDDREAMER["paper"], sizes.network
    length = paper.phase2.length
    config = replace(
        paper.phase2, batch_size=sizes.starts // length, horizon=sizes.horizon
    )
    stage = Exploration(config, replace(paper.network, dtype=dtype), CRITIC)
    stays = jobs.world_model_batch(jobs.WorldModelSizes(batch=256, length=length))
    data = training_data(stays)
    model = WorldModel.create(KEY, network.features, network.actions, paper.network)
    return stage, *stage.init(KEY, data, {"scaler": data.scaler, "world": model.params})


def search(sizes: jobs.EvolutionSizes, _: str) -> Prepared:
    preset = METRO["default" if sizes.goal else "paper"]
    stage = Search(preset.search, CRITIC, preset.similarity)
    table = jax.device_put(jobs.fitness_table(sizes))
    fitness, screen = MeanMerit.create(*table), Screen.create(*table)
    population = {
        f"layer{index}": {"kernel": layer.weights, "bias": layer.bias}
        for index, layer in enumerate(jobs.initial_population(sizes))
    }
    state = evolution.init(KEY, jax.device_put(population), fitness, stage.config.de)
    clusters = stage.similarity.clusters
    niches = Niches(jnp.linspace(0, 1, clusters), jnp.ones((clusters, clusters)))
    return stage, state, SearchInputs(fitness, None, niches, None, None, screen)


def q_learning(sizes: jobs.QLearningSizes, _: str) -> Prepared:
    config = replace(METRO["paper"].refinement, batch_size=sizes.batch)
    stays = jobs.replay_buffer(sizes)
    data = training_data(stays._replace(measured=stays.measured | True))
    train, similarity = data.transitions[0], METRO["paper"].similarity
    closeness = np.random.default_rng(0).random((len(data.train), similarity.clusters))
    pools = replay_pools(closeness, data.train.stay, config.replay_focus)
    # The peer does not read the previous action.
    train = train._replace(features=train.features[:, : sizes.features])
    evolved = init_params(MLP(sizes.hidden, sizes.actions), KEY, train.features)
    params = refinement.hand_over(KEY, evolved, config.advantage_scale).params
    unused = np.zeros(train.allowed.shape, np.float32)
    guide = Guide(*jax.device_put((unused, unused)), train.allowed)
    return (
        refinement.Refinement(config, CRITIC, similarity),
        refinement.RefinementState(
            TDState(Fitting.start(params), params), data.problem.free_prices()
        ),
        refinement.Inputs(train, guide, train.features, guide, pools),
    )


# The set-up, and the steps in one call. `train` makes calls of about half a second.
SET_UPS = {
    "world_model": (world_model, 2),
    "world_model_afi": (world_model, 2),
    "imagination": (imagination, 1),
    "evolution": (search, 4),
    "generation": (search, 4),
    "q_learning": (q_learning, 200),
}
GPU_STEPS = 5  # Times as many.


def build(job: jobs.Job, steps: int, goal: float | None) -> timing.Step:
    set_up, _ = SET_UPS[job.name]
    stage, state, inputs = set_up(job.sizes, job.dtype)
    state, inputs = jax.device_put((jax.tree.map(np.array, state), inputs))
    zeros, done = zero_metrics(stage, KEY, state, inputs), 0

    def call() -> float | None:
        nonlocal state, done
        span = (done, done + steps)
        state, _ = jax.block_until_ready(
            compiled_advance()(stage, KEY, state, inputs, span, zeros)
        )
        done += steps
        return float(state.fitness.max()) if goal else None

    return timing.Counted(
        call, product_flops(type(stage).step, stage, KEY, state, inputs)
    )


def forms(job: jobs.Job, device: str) -> list[timing.Form]:
    goal, large = getattr(job.sizes, "goal", None), job.name.startswith("world_model")
    memory = timing.KEEP_LARGE_BLOCKS if large else timing.KEEP_FREED_MEMORY
    # A search looks at its fitness as often as the peer's does.
    steps = SET_UPS[job.name][1] * (1 if device == "cpu" or goal else GPU_STEPS)
    step = partial(build, job, steps, goal)
    return [timing.Form("train", step, steps, memory, goal)]


if __name__ == "__main__":
    timing.main(forms)
