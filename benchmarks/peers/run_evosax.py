"""Time evosax's differential evolution on the `evolution` and `generation` jobs."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from evosax.algorithms import DifferentialEvolution

from benchmarks import jobs, timing

Policy = tuple[jobs.Layer, ...]

# How many members to score at once. Each divides the population.
BATCH_SIZES = {"cpu": (2, 4, 10, 20), "cuda": (10,)}
LARGE_BLOCK_ROWS = 100_000  # Whose hidden layers take about 64 MiB.
GENERATIONS_PER_CALL = 4  # So that the host can run ahead of the device.


def fitness(policy: Policy, table: jobs.FitnessTable) -> jax.Array:
    """The mean advantage of the allowed action that one MLP scores highest."""
    *hidden, output = policy
    activations = table.features
    for layer in hidden:
        activations = jax.nn.relu(activations @ layer.weights + layer.bias)
    scores = activations @ output.weights + output.bias
    chosen = jnp.where(table.allowed, scores, -jnp.inf).argmax(axis=1, keepdims=True)
    return jnp.take_along_axis(table.advantage, chosen, axis=1).mean()


def evolution(
    sizes: jobs.EvolutionSizes,
    batch_size: int | None,
    generations: int = GENERATIONS_PER_CALL,
    from_best: bool = False,
) -> timing.Step:
    """`batch_size` members are scored at once; `None` is one, without a batch axis.
    The base vector is a random member, or as evosax's default has it, the best."""
    table = jax.device_put(jobs.fitness_table(sizes))
    population = jax.device_put(jobs.initial_population(sizes))
    member = jax.tree.map(lambda leaf: leaf[0], population)
    search = DifferentialEvolution(sizes.population, member)
    params = search.default_params.replace(
        elitism=from_best,
        differential_weight=sizes.mutation_scale,
        crossover_rate=sizes.crossover_rate,
    )

    def cost(population: Policy, table: jobs.FitnessTable) -> jax.Array:
        """evosax minimises."""
        score = partial(fitness, table=table)
        if batch_size == sizes.population:
            return -jax.vmap(score)(population)
        return -jax.lax.map(score, population, batch_size=batch_size)

    @partial(jax.jit, donate_argnames="state")
    def generation(
        key: jax.Array, state: Any, table: jobs.FitnessTable
    ) -> tuple[jax.Array, Any]:
        key, ask_key, tell_key = jax.random.split(key, 3)
        trials, state = search.ask(ask_key, state, params)
        state, _ = search.tell(tell_key, trials, cost(trials, table), state, params)
        return key, state

    key, init_key = jax.random.split(jax.random.key(0))
    costs = jax.jit(cost)(population, table)
    state = jax.block_until_ready(search.init(init_key, population, costs, params))

    def step() -> Any:
        nonlocal key, state
        for _ in range(generations):
            key, state = generation(key, state, table)
        return -float(jax.block_until_ready(state).best_fitness)

    return step


def forms(job: jobs.Job, device: str) -> list[timing.Form]:
    sizes = job.sizes
    if sizes.goal:  # With the batch size that is fastest in the `generation` job.
        batch_size = {"cpu": None, "cuda": sizes.population}[device]
        return [
            timing.Form(
                strategy,
                partial(
                    evolution, sizes, batch_size, from_best=strategy == "best/1/bin"
                ),
                goal=sizes.goal,
            )
            for strategy in ("rand/1/bin", "best/1/bin")
        ]
    # On a CPU a large generation lasts so long that running ahead gains nothing.
    generations = GENERATIONS_PER_CALL if job.small or device != "cpu" else 1
    batch_sizes = {
        "map": None,
        **{f"map_{batch_size}": batch_size for batch_size in BATCH_SIZES[device]},
        "vmap": sizes.population,
    }
    return [
        timing.Form(
            form,
            partial(evolution, sizes, batch_size, generations),
            steps_per_call=generations,
            environment=timing.KEEP_LARGE_BLOCKS
            if (batch_size or 1) * sizes.states > LARGE_BLOCK_ROWS
            else timing.KEEP_FREED_MEMORY,
        )
        for form, batch_size in batch_sizes.items()
    ]


if __name__ == "__main__":
    timing.main(forms)
