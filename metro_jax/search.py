"""Stage 1: evolve a population of MLPs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from dtr_jax.learning.behaviour import Behaviour, Clone, rules_with_support
from dtr_jax.learning.critic import Casebook, Critic
from dtr_jax.learning.dials import Dial
from dtr_jax.learning.guide import Guide
from dtr_jax.learning.networks import init_params, mlp_head, mlp_like
from dtr_jax.learning.stage import Metrics, Results, Stage
from dtr_jax.learning.training_data import Problem, TrainingData, Transitions
from dtr_jax.policy.policy import Policy
from dtr_jax.policy.tracking import take
from dtr_jax.settings import require
from metro_jax.crossover import MaskedCrossover
from metro_jax.evolution import DEConfig, DEState, Fitness, generation, init
from metro_jax.fitness import MeanMerit, Screen
from metro_jax.niches import Niches
from metro_jax.own_fitness import Judge, OwnFitness, find_judge
from metro_jax.polishing import PolishConfig, polish
from metro_jax.rollout_fitness import ImaginedReturn
from metro_jax.similarity import SimilarityConfig, find_subgroups

POLISH_ROWS = 256
VALIDATION_ROLLOUTS = 4096


@dataclass(frozen=True, kw_only=True)
class SearchConfig:
    generations: int = 200
    population_size: int = 100  # N in METRO-RL, Stage 1.
    states: int = 8192  # At most this many training states judge a candidate.
    start: Literal["random", "clone"] = "clone"
    spread: Dial = 0.3  # Noise around the clone, as a share of random weights.
    masked_crossover: bool = True
    de: DEConfig = DEConfig(strategy="current-to-pbest", rescore=False)

    # The hybrids. Each is off while it is empty, or has no steps.
    polish: PolishConfig = PolishConfig()
    evosax: str = ""  # A strategy in place of DE, by name or as module:attribute.
    step_size: float = 0.02  # In weights, what the strategy takes for a step of 1.
    fitness: str | Judge = ""  # Your own: a function, or module:attribute.
    world: str | Path = ""  # A MedDreamer run, to act on its state and be scored in it.
    rollouts: int = 256  # In that world, for each candidate.
    horizon: int = 12

    def __post_init__(self) -> None:
        require(self, 0, 1e8, "generations")
        require(self, 1, 1e8, "states", "rollouts")
        require(self, 4, 1e5, "population_size")
        require(self, 0, 100, "spread")
        require(self, 1e-9, 100, "step_size")
        require(self, 1, 1000, "horizon")


class Inputs(NamedTuple):
    fitness: Fitness
    validation: Fitness
    niches: Niches | None
    crossover: MaskedCrossover | None
    lesson: tuple[Float[Array, "row input"], Guide]  # What polishing descends on.
    screen: Fitness | None = None


def policy_of(
    params: Any, problem: Problem, results: Results, casebook: Casebook
) -> Policy:
    rules = rules_with_support(problem, results, casebook.support)
    own = problem.tracker(results["scaler"], casebook.history)
    return Policy(
        problem.world.tracker if problem.world else own, mlp_head(params), rules
    )


def clone_of(data: TrainingData, results: Results, history: bool) -> Any:
    """The behaviour model on a head's features. It gives history no weight."""
    clone = results[Clone.name if data.world else Behaviour.name]
    first, inputs = clone["layer0"], data.head_transitions(history)[0].features.shape[1]
    kernel = np.pad(first["kernel"], ((0, inputs - len(first["kernel"])), (0, 0)))
    return {**clone, "layer0": {**first, "kernel": kernel}}


@dataclass(frozen=True)
class Search(Stage):
    """The candidates have the shape of the behaviour model."""

    config: SearchConfig
    critic: Critic
    similarity: SimilarityConfig
    name = "search"
    gives_policy = True

    @property
    def steps(self) -> int:
        return self.config.generations

    def init(
        self, key: PRNGKeyArray, data: TrainingData, results: Results
    ) -> tuple[Any, Inputs]:
        rows_key, weights_key = jax.random.split(key)
        history = self.critic.casebook.history
        clone = clone_of(data, results, history)
        rows, guides = data.head_transitions(history), self.critic.guides(data, results)
        samples = self._sample(rows_key, rows[0], guides[0]), (rows[1], guides[1])
        train, validation = self._fitnesses(samples, clone, data, results)
        lesson, screen = (rows[0].features, guides[0]), None
        if isinstance(train, MeanMerit) and self.config.de.finalists < 1:
            sample, guide = samples[0]
            screen = jax.jit(Screen.create)(sample.features, guide.merit, guide.allowed)
        inputs = Inputs(train, validation, *self._helps(data), lesson, screen)
        return self._start(weights_key, clone, train), inputs

    def step(
        self, key: PRNGKeyArray, state: Any, inputs: Inputs
    ) -> tuple[Any, Metrics]:
        key, polish_key = jax.random.split(key)
        helps = inputs.niches, inputs.crossover, inputs.screen
        state, metrics = generation(key, state, inputs.fitness, self.config.de, *helps)
        return self._polish(polish_key, state, inputs), metrics._asdict()

    def result(self, state: Any) -> Any:
        return state.best

    def score(self, result: Any, inputs: Inputs) -> Float[Array, ""]:
        return inputs.validation(result, jax.random.key(0))

    def describe(self, state: Any) -> Metrics:
        return {"diversity": state.diversity} if isinstance(state, DEState) else {}

    def _helps(
        self, data: TrainingData
    ) -> tuple[Niches | None, MaskedCrossover | None]:
        groups = data.once(find_subgroups, self.similarity)
        masked = self.config.masked_crossover
        rows, _ = data.head_transitions(self.critic.casebook.history)
        return (
            Niches(groups.severity, groups.affinity)
            if len(groups.severity) > 1
            else None,
            MaskedCrossover.of(rows) if masked else None,
        )

    def _fitnesses(
        self, samples: Any, clone: Any, data: TrainingData, results: Results
    ) -> list[Fitness]:
        """On training and on validation stays."""
        config, support = self.config, self.critic.casebook.support
        if config.fitness:
            policy = policy_of(clone, data.problem, results, self.critic.casebook)
            judge = find_judge(config.fitness)
            return [OwnFitness(judge, policy, *sample) for sample in samples]
        if data.world:
            shared = data.train.task.discount, mlp_head(clone), support
            counts = {data.train: config.rollouts, data.validation: VALIDATION_ROLLOUTS}
            return [
                ImaginedReturn(
                    data.world.simulator(part), *shared, count, config.horizon
                )
                for part, count in counts.items()
            ]
        return [
            jax.jit(MeanMerit.create)(rows.features, guide.merit, guide.allowed)
            for rows, guide in samples
        ]

    @jax.jit
    def _sample(self, key: PRNGKeyArray, rows: Transitions, guide: Guide) -> Any:
        chosen = jax.random.permutation(key, len(rows.action))[: self.config.states]
        return take((rows, guide), chosen)

    @jax.jit
    def _start(self, key: PRNGKeyArray, clone: Any, fitness: Fitness) -> Any:
        config, example = self.config, jnp.zeros(len(clone["layer0"]["kernel"]))
        weights_key, score_key = jax.random.split(key)
        population = jax.vmap(lambda key: init_params(mlp_like(clone), key, example))(
            jax.random.split(weights_key, config.population_size)
        )
        if config.start == "clone":
            population = jax.tree.map(
                lambda centre, noise: centre + config.spread * noise.at[0].set(0),
                clone,
                population,
            )
        return init(score_key, population, fitness, config.de)

    def _polish(self, key: PRNGKeyArray, state: DEState, inputs: Inputs) -> DEState:
        def loss(params: Any, key: PRNGKeyArray) -> Array:
            rows = jax.random.randint(key, (POLISH_ROWS,), 0, len(inputs.lesson[0]))
            features, guide = take(inputs.lesson, rows)
            return guide.anchor_loss(mlp_head(params)(features))

        config = self.config
        return polish(key, state, inputs.fitness, loss, config.polish, config.de)
